"""Gibbs sampling of couplings under a sparse prior."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from spinbayes.bayes.linear.gibbs import sample_chains
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Ard, Normal, SpikeSlab
from spinbayes.data.base import Batch
from spinbayes.memory import require_memory
from spinbayes.methods.chains import Chains
from spinbayes.methods.regression import Regression, seeded_generator
from spinbayes.validation import checked


class Gibbs(Chains):
    """Each chain keeps `draws` draws after `warm_up` more, with `thin` sweeps over the weights between them.

    Chains that have not converged are run afresh for four times as long, up to `retries` times.
    """

    tasks = ("energies",)
    priors = (SpikeSlab, Ard, Normal)
    noise_chains: Tensor  # variances, [chain, draw]

    @checked
    def __init__(
        self,
        model: BayesianModel,
        chains: PositiveInt = 4,
        draws: Annotated[int, Field(ge=4)] = 500,
        warm_up: Annotated[int, Field(ge=20)] = 250,
        thin: PositiveInt = 1,
        retries: Annotated[int, Field(ge=0, le=5)] = 2,
    ) -> None:
        size = model.network.size
        needed = 12 * size**2 + 32 * chains * (draws + warm_up) * size
        require_memory(needed, f"Gibbs sampling of {size:,} weights", "Use fewer spins or fewer draws.")
        super().__init__(model, chains, draws)
        self.regression, self.warm_up, self.thin = Regression(model), warm_up, thin
        self.retries = retries
        self.register_buffer("noise_chains", self.chains.new_zeros(chains, draws))

    def training_step(self, batch: Batch) -> None:
        self.regression.add(*batch)

    def solve(self) -> None:
        regression, (chains, draws, _) = self.regression, self.chains.shape
        sums, levels = regression.statistics.centred(), np.square(regression.scale * self.model.prior.levels())
        known = regression.likelihood.known_variance
        for attempt in range(1 + self.retries):
            thin = self.thin * 4**attempt
            weights, noise = sample_chains(sums, levels, known, (chains, draws), self.warm_up, thin, seeded_generator())
            self.chains.copy_(torch.from_numpy(regression.prior_mean + weights))
            self.noise_chains.copy_(torch.from_numpy(noise))
            if not self.doubts():
                break
        regression.finish(noise.mean())

    def inclusion(self) -> np.ndarray:
        """The posterior probability that each weight is not zero, [weight]."""
        return (self.chains != 0).double().mean(dim=(0, 1)).cpu().numpy()

    def monitored(self) -> Tensor:
        if self.regression.likelihood.known_variance:
            return self.chains
        return torch.cat([self.chains, self.noise_chains.unsqueeze(-1)], dim=-1)
