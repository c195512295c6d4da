"""What the Markov chain methods share: stored draws, and whether they can be believed."""

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from scipy import stats
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.data.base import Split
from spinbayes.methods.base import OnePass
from spinbayes.metrics.intervals import Marginals

MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 100


class Chains(OnePass):
    chains: Tensor  # [chain, draw, weight]

    def __init__(self, model: BayesianModel, chains: int, draws: int) -> None:
        super().__init__(model)
        self.register_buffer("chains", model.prior_scale.new_zeros(chains, draws, model.network.size))

    def sample_weights(self, n_draws: int) -> Tensor:
        """Evenly spaced through every chain."""
        pooled = self.chains.flatten(0, 1)
        return pooled[torch.linspace(0, len(pooled) - 1, min(n_draws, len(pooled))).round().long()]

    def marginals(self) -> Marginals:
        return Marginals.of_draws(self.chains.flatten(0, 1).cpu().numpy())

    def marginal_density(self, index: int, grid: np.ndarray) -> np.ndarray:
        """Of the draws that are not exactly zero, so it may hold less than all the mass."""
        draws = self.chains[..., index].flatten().cpu().numpy()
        spread = draws[draws != 0]
        if len(np.unique(spread)) < 3:
            return np.zeros_like(grid)
        return stats.gaussian_kde(spread)(grid) * len(spread) / len(draws)

    def monitored(self) -> Tensor:
        """The quantities whose chains must agree, [chain, draw, quantity]."""
        return self.chains

    def convergence(self) -> tuple[float, float]:
        """The worst split R-hat and the smallest effective sample size."""
        series = self.monitored().cpu().double()
        series = series[..., series.flatten(0, 1).std(dim=0) > 0]  # a weight that is always 0 has neither
        if not series.numel():
            return 1.0, float(self.chains[..., 0].numel())
        parts = series.split(256, dim=-1)
        r_hat = torch.cat([split_gelman_rubin(part) for part in parts]).nan_to_num(torch.inf).max().item()
        # Anticorrelated draws can give any size at all, even a negative one.
        sizes = torch.cat([effective_sample_size(part) for part in parts]).nan_to_num(0.0)
        return r_hat, sizes.where(sizes >= 0, torch.inf).min().clamp(max=series[..., 0].numel()).item()

    def diagnostics(self, train: Split) -> dict[str, float]:
        r_hat, size = self.convergence()
        return {"mcmc/r_hat": r_hat, "mcmc/ess": size, "mcmc/converged": float(not self.doubts())}

    def doubts(self) -> list[str]:
        r_hat, size = self.convergence()
        if r_hat <= MAX_R_HAT and size >= MIN_EFFECTIVE_DRAWS:
            return []
        return [
            f"The chains have not converged: R-hat reaches {r_hat:.3g} (at most {MAX_R_HAT} is sound) and the "
            f"effective sample size falls to {size:.0f} (at least {MIN_EFFECTIVE_DRAWS}). "
            "Raise method.warm_up and method.draws."
        ]
