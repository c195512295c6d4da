"""States of a known Hamiltonian, from which to recover it."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import Data, Problem, Split
from spinbayes.limits import require_memory
from spinbayes.physics.hamiltonians import ModelName, make_hamiltonian
from spinbayes.validation import checked

Count = Annotated[int, Field(ge=3)]


class Ising1D(Data):
    """For `energies`, uniformly random states with noisy energies; the test energies have no noise.

    For `snapshots`, equilibrium states at `temperature` and nothing else.
    """

    @checked
    def __init__(
        self,
        task: Literal["energies", "snapshots"] = "energies",
        model: ModelName = "ring",
        size: Count = 40,
        coupling: float = 1.0,
        field: NonNegativeFloat = 0.0,
        noise_variance: NonNegativeFloat = 2.5,
        temperature: PositiveFloat = 2.5,
        n_train: Count = 1_400,
        n_test: Count = 1_000,
        batch_size: PositiveInt = 4_096,
        seed: NonNegativeInt = 0,
    ) -> None:
        super().__init__(batch_size, seed)
        n_spins = size**2 if model == "square" else size
        what = f"{n_train + n_test:,} states of {n_spins:,} spins and their couplings"
        require_memory(40 * n_spins**2 + (n_train + n_test) * (n_spins + 32), what, "Lower data.size or data.n_train.")
        self.task, self.noise_variance, self.has_fields = task, noise_variance, field > 0
        self.sizes = {"train": n_train, "test": n_test}
        truth = make_hamiltonian(model, size, coupling, field, np.random.default_rng(seed))
        self.truth = truth if task == "energies" else truth.in_units_of(temperature)

    @cached_property
    def problem(self) -> Problem:
        """Snapshots are slow to sample, so whatever is too large is refused first."""
        assert self.truth is not None
        if self.task == "energies":
            return super().problem
        return Problem(self.task, self.truth.fields.shape, self.sizes["train"], has_fields=self.has_fields)

    def load(self, name: str) -> Split:
        assert self.truth is not None
        generator = np.random.default_rng([self.seed, *name.encode()])
        if self.task == "snapshots":
            states = torch.from_numpy(self.truth.sample(self.sizes[name], generator))
            return Split(states, states)
        spins = generator.integers(2, size=(self.sizes[name], len(self.truth.fields)), dtype=np.int8)
        spins *= 2
        spins -= 1
        energies = self.truth.energies(spins)
        if name == "train":
            energies += generator.normal(0, np.sqrt(self.noise_variance), len(energies))
        return Split(torch.from_numpy(spins), torch.from_numpy(energies))
