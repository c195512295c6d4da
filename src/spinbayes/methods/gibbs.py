"""Gibbs sampling of couplings under a sparse prior."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Ard, Normal, SpikeSlab
from spinbayes.capabilities import Capability
from spinbayes.couplings.gibbs import ChainStates, run_chains
from spinbayes.data.base import Batch, Split
from spinbayes.limits import require_memory
from spinbayes.methods.chains import Chains
from spinbayes.methods.regression import Regression
from spinbayes.methods.seeding import seeded_generator
from spinbayes.validation import checked

_ARRAYS = ("weights", "pulls", "shares", "noises")


def _saved(states: ChainStates) -> dict[str, Any]:
    arrays = {name: torch.from_numpy(getattr(states, name)) for name in _ARRAYS}
    generators = [json.dumps(generator.bit_generator.state) for generator in states.generators]
    return arrays | {"sweeps": states.sweeps, "generators": generators}


def _restore(states: ChainStates, saved: dict[str, Any]) -> None:
    """Copies into arrays of the right shapes, since the compiled sampler checks no index."""
    states.sweeps = max(int(saved["sweeps"]), 0)
    for name in _ARRAYS:
        getattr(states, name)[:] = saved[name].numpy()
    for generator, state in zip(states.generators, saved["generators"], strict=True):
        generator.bit_generator.state = json.loads(state)


class Gibbs(Chains):
    """Each chain keeps `draws` draws after `warm_up` more, with `thin` sweeps over the weights between them.

    Chains that have not converged are run afresh for four times as long, up to `retries` times.
    """

    tasks = ("energies",)
    priors = (SpikeSlab, Ard, Normal)
    requires = (Capability.ISING_NET, Capability.NORMAL_NOISE, Capability.NORMAL_MIXTURE)
    provides = (Capability.WEIGHT_INTERVALS,)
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
        needed = 12 * size**2 + 16 * chains * draws * size
        require_memory(needed, f"Gibbs sampling of {size:,} weights", "Use fewer spins or fewer draws.")
        super().__init__(model, chains, draws)
        self.regression, self.warm_up, self.thin = Regression(self.model), warm_up, thin
        self.retries = retries
        self.register_buffer("noise_chains", self.chains.new_zeros(chains, draws))

    def training_step(self, batch: Batch) -> None:
        self.regression.add(*batch)

    def sample(self, train: Split) -> Iterator[tuple[int, int]]:
        regression, (n_chains, n_draws, _) = self.regression, self.chains.shape
        sums, levels = regression.statistics.centred(), np.square(regression.scale * self.model.prior.levels())
        known, earlier = regression.likelihood.known_variance, self.progress
        weights, noise = self.chains.cpu(), self.noise_chains.cpu()  # on a CPU, the buffers themselves
        for attempt in range(1 + self.retries):
            states, thin = ChainStates.at_start(sums, len(levels), n_chains, seeded_generator()), self.thin * 4**attempt
            if earlier and attempt < min(earlier["attempt"], self.retries):
                continue
            if earlier and attempt == earlier["attempt"]:
                _restore(states, earlier)
            for _ in run_chains(states, sums, levels, known, self.warm_up, thin, weights.numpy(), noise.numpy()):
                self.chains.copy_(weights)
                self.noise_chains.copy_(noise)
                self.progress = {"attempt": attempt} | _saved(states)
                yield states.sweeps, thin * (self.warm_up + n_draws)
            self.chains += torch.from_numpy(regression.prior_mean).to(self.chains)
            if not self.convergence_warnings():
                break
        regression.finish(noise.numpy().mean())

    def inclusion(self) -> np.ndarray:
        """The posterior probability that each weight is not zero, [weight]."""
        return np.count_nonzero(self.chains.cpu().numpy(), axis=(0, 1)) / self.noise_chains.numel()

    def monitored(self) -> list[Tensor]:
        return [self.chains, self.noise_chains.unsqueeze(-1)]
