"""Closed-form Bayesian linear regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.capabilities import Capability
from spinbayes.couplings.gaussian import TUNED_SCALE_WARNING, GaussianPosterior
from spinbayes.couplings.posteriors import ClosedForm
from spinbayes.couplings.requirements import require_room_for_closed_form
from spinbayes.data.base import Batch, Split
from spinbayes.data.encoding import Spins
from spinbayes.intervals import Marginals
from spinbayes.methods.base import OnePass, blocks
from spinbayes.methods.regression import Regression, baseline
from spinbayes.methods.seeding import seeded_generator
from spinbayes.validation import checked


class Exact(OnePass):
    """The closed-form posterior of couplings from energies. It sums statistics over one epoch, and then solves.

    Fit it to spins of ±1, [state, spin], and energies, [state]. `fit_couplings` runs the same solver without torch.

    Args:
        model: of a `LinearIsing`, a `Normal` prior and a `Gaussian` likelihood. Unknown noise is integrated out.
        tune_scale: takes the prior scale of greatest evidence. For sparse couplings that scale is overconfident.

    >>> spins = np.random.default_rng(0).choice([-1, 1], (200, 3))
    >>> model = BayesianModel(LinearIsing((3,), fields=False), Normal(1.0), Gaussian(1e-4), (3,), n_data=200)
    >>> Exact(model).fit(spins, -2.0 * spins[:, 0] * spins[:, 1]).marginals().mean[0].round(2).item()
    2.0
    """

    requires = (Capability.ISING_NET, Capability.NORMAL_NOISE, Capability.NORMAL_PRIOR)
    provides = (Capability.WEIGHT_INTERVALS,)
    posterior: GaussianPosterior  # of the weights minus the prior mean

    @checked
    def __init__(self, model: BayesianModel, tune_scale: bool = False) -> None:
        super().__init__(model)
        require_room_for_closed_form(model.network.size, model.n_data)
        self.regression, self.tune_scale = Regression(self.model), tune_scale
        self.encoding = Spins(shape=model.input_shape)

    @property
    def closed_form(self) -> ClosedForm:
        return ClosedForm(self.posterior, self.regression.prior_mean)

    def training_step(self, batch: Batch) -> None:
        self.regression.add(*batch)

    def solve(self, train: Split) -> None:
        self.posterior = self.regression.closed_form(self.tune_scale)
        self.regression.finish(self.posterior.noise_variance)

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        generator = seeded_generator()
        for count in blocks(n_draws):
            yield from torch.from_numpy(self.closed_form.chains(count, generator)[0]).to(self.device)

    def marginals(self) -> Marginals:
        return self.closed_form.marginals()

    def marginal_density(self, index: int, grid: np.ndarray) -> np.ndarray:
        return self.posterior.density(index, grid - self.regression.prior_mean[index])

    def energy_moments(self, spins: Tensor, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
        """In closed form, whatever `n_draws` is."""
        return baseline(self.model).moments(self.closed_form, spins.cpu().numpy(), self.regression.fields)

    def diagnostics(self, train: Split) -> dict[str, float]:
        return self.closed_form.metrics()

    def convergence_warnings(self) -> list[str]:
        return [TUNED_SCALE_WARNING] if self.tune_scale else []

    def get_extra_state(self) -> dict[str, Any]:
        fields = vars(self.posterior).items() if hasattr(self, "posterior") else ()
        return {name: torch.from_numpy(v) if isinstance(v, np.ndarray) else float(v) for name, v in fields}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        fields: Any = {name: own.numpy() if isinstance(own, Tensor) else float(own) for name, own in state.items()}
        self.posterior = GaussianPosterior(**fields)
