"""What the Markov chain methods share: stored draws, and whether they can be believed."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from arviz_stats.base import array_stats
from scipy import stats
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.data.base import Split
from spinbayes.intervals import Marginals
from spinbayes.methods.base import OnePass

MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 100


class Convergence(NamedTuple):
    """The worst rank-normalised split R-hat, and the smallest bulk effective sample size (Vehtari et al., 2021)."""

    r_hat: float
    ess: float


def judge_chains(series: np.ndarray) -> Convergence:
    """Of [chain, draw, quantity], one quantity at a time."""
    r_hats, sizes, half = [], [series[..., 0].size], series.shape[1] // 2
    for draws in np.moveaxis(series, -1, 0):
        draws = np.ascontiguousarray(draws, float)
        if draws.min() == draws.max():  # a weight that is always 0 has neither
            continue
        # ArviZ wants two chains before it splits them.
        several = draws if len(draws) > 1 else draws[0, : 2 * half].reshape(2, half)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hats.append(np.nan_to_num(array_stats.rhat(several), nan=math.inf, posinf=math.inf))
            sizes.append(np.nan_to_num(array_stats.ess(draws)))
    return Convergence(float(max(r_hats, default=1)), float(min(sizes)))


def _carry_on(done: int, total: int) -> None:
    """At a pause that nobody watches."""


class Chains(OnePass):
    """A sampler that pauses often. A checkpoint made in a pause holds its `progress`, from which it can go on."""

    chains: Tensor  # [chain, draw, weight]

    def __init__(self, model: BayesianModel, chains: int, draws: int) -> None:
        super().__init__(model)
        self.register_buffer("chains", model.prior_scale.new_zeros(chains, draws, model.network.size))
        self.progress: dict[str, Any] | None = None  # tensors and plain values, while it is under way
        self.on_pause: Callable[[int, int], None] = _carry_on
        self._convergence: Convergence | None = None

    def sample(self, train: Split) -> Iterator[tuple[int, int]]:
        """Fills `chains`, going on from `progress`. At each pause it updates that, and yields steps done and in all."""
        raise NotImplementedError

    def solve(self, train: Split) -> None:
        for done, total in self.sample(train):
            self._convergence = None
            self.on_pause(done, total)
        self.progress = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.progress is not None:
            checkpoint["progress"] = self.progress

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        """Evenly spaced through every chain."""
        pooled = self.chains.flatten(0, 1)
        return (pooled[row] for row in torch.linspace(0, len(pooled) - 1, min(n_draws, len(pooled))).round().long())

    def chain_draws(self, n_draws: int) -> Tensor:
        return self.chains

    def marginals(self) -> Marginals:
        return Marginals.of_draws(self.chains.flatten(0, 1).cpu().numpy())

    def marginal_density(self, index: int, grid: np.ndarray) -> np.ndarray:
        """Of the draws that are not exactly zero, so it may hold less than all the mass."""
        draws = self.chains[..., index].flatten().cpu().numpy()
        spread = draws[draws != 0]
        if len(np.unique(spread)) < 3:
            return np.zeros_like(grid)
        return stats.gaussian_kde(spread)(grid) * len(spread) / len(draws)

    def monitored(self) -> list[Tensor]:
        """The quantities whose chains must agree, each [chain, draw, quantity]."""
        return [self.chains]

    def convergence(self) -> Convergence:
        if self._convergence is None:
            r_hats, sizes = zip(*(judge_chains(series.cpu().numpy()) for series in self.monitored()), strict=True)
            self._convergence = Convergence(max(r_hats), min(sizes))
        return self._convergence

    def diagnostics(self, train: Split) -> dict[str, float]:
        r_hat, size = self.convergence()
        return {"mcmc/r_hat": r_hat, "mcmc/ess": size, "mcmc/converged": float(not self.convergence_warnings())}

    def convergence_warnings(self) -> list[str]:
        r_hat, size = self.convergence()
        if r_hat <= MAX_R_HAT and size >= MIN_EFFECTIVE_DRAWS:
            return []
        return [
            f"The chains have not converged: R-hat reaches {r_hat:.3g} (at most {MAX_R_HAT} is sound) and the "
            f"effective sample size falls to {size:.0f} (at least {MIN_EFFECTIVE_DRAWS}). "
            "Raise method.warm_up and method.draws."
        ]
