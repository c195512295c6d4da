"""Closed-form Bayesian linear regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Normal
from spinbayes.capabilities import Capability
from spinbayes.couplings.gaussian import GaussianPosterior, fit_gaussian
from spinbayes.data.base import Batch, Split
from spinbayes.intervals import Marginals
from spinbayes.limits import require_memory
from spinbayes.methods.base import OnePass, blocks
from spinbayes.methods.regression import Regression
from spinbayes.methods.seeding import seeded_generator
from spinbayes.validation import checked


class Exact(OnePass):
    """Sums the sufficient statistics over one epoch, and then solves.

    `tune_scale` takes the prior scale of greatest evidence. For sparse couplings that scale is overconfident.
    """

    tasks = ("energies",)
    priors = (Normal,)
    requires = (Capability.ISING_NET, Capability.NORMAL_NOISE, Capability.NORMAL_PRIOR)
    provides = (Capability.WEIGHT_INTERVALS,)
    posterior: GaussianPosterior  # of the weights minus the prior mean

    @checked
    def __init__(self, model: BayesianModel, tune_scale: bool = False) -> None:
        super().__init__(model)
        size = model.network.size
        rank = min(size, model.n_data)
        what = f"a regression of {size:,} weights on {model.n_data:,} states"
        require_memory(8 * rank * (3 * size + 2 * rank), what, "Use fewer spins.")
        self.regression, self.tune_scale = Regression(self.model), tune_scale

    def training_step(self, batch: Batch) -> None:
        self.regression.add(*batch)

    def solve(self, train: Split) -> None:
        regression = self.regression
        self.posterior = fit_gaussian(
            regression.statistics, regression.scale, regression.likelihood.known_variance, self.tune_scale
        )
        regression.finish(self.posterior.noise_variance)

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        generator = seeded_generator()
        for count in blocks(n_draws):
            draws = self.regression.prior_mean + self.posterior.sample(count, generator)
            yield from torch.from_numpy(draws).to(self.device)

    def marginals(self) -> Marginals:
        mean, sd, low, high = self.posterior.marginals()
        centre = self.regression.prior_mean
        return Marginals(centre + mean, sd, centre + low, centre + high)

    def marginal_density(self, index: int, grid: np.ndarray) -> np.ndarray:
        return self.posterior.density(index, grid - self.regression.prior_mean[index])

    def energy_moments(self, spins: Tensor, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
        """In closed form, whatever `n_draws` is."""
        net, parts = self.regression.net, []
        for chunk in spins.to(self.device).split(max(1, 2**23 // len(net.mean_features))):
            features = (net.features(chunk) - net.mean_features).cpu().numpy()
            mean, sd = self.posterior.moments(*self.posterior.components(features))
            parts.append([mean + features @ self.regression.prior_mean + net.mean_energy.item(), sd])
        mean, sd = np.concatenate(parts, axis=1)
        return mean, sd

    def diagnostics(self, train: Split) -> dict[str, float]:
        return {"train/log_evidence": self.posterior.log_evidence, "prior/scale": self.posterior.scale}

    def convergence_warnings(self) -> list[str]:
        tuned = "A scale tuned by evidence shrinks strong couplings, and their intervals often miss. If few of them "
        return [tuned + "are strong, use prior=spike_slab."] if self.tune_scale else []

    def get_extra_state(self) -> dict[str, Any]:
        fields = vars(self.posterior).items() if hasattr(self, "posterior") else ()
        return {name: torch.from_numpy(v) if isinstance(v, np.ndarray) else float(v) for name, v in fields}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        fields: Any = {name: own.numpy() if isinstance(own, Tensor) else float(own) for name, own in state.items()}
        self.posterior = GaussianPosterior(**fields)
