"""States of a known Hamiltonian, from which to recover it."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import Data, Problem, Split
from spinbayes.limits import require_memory
from spinbayes.physics.hamiltonians import Hamiltonian, ModelName, make_hamiltonian
from spinbayes.validation import checked

Count = Annotated[int, Field(ge=3)]


class _Energies:
    """Uniformly random states. Only the training energies have noise."""

    is_slow = False

    def __init__(self, hamiltonian: Hamiltonian, noise_variance: float, temperature: float) -> None:
        self.truth, self.noise_sd = hamiltonian, np.sqrt(noise_variance)

    def simulate(self, name: str, count: int, generator: np.random.Generator) -> Split:
        spins = generator.integers(2, size=(count, len(self.truth.fields)), dtype=np.int8)
        spins *= 2
        spins -= 1
        energies = self.truth.energies(spins)
        if name == "train":
            energies += generator.normal(0, self.noise_sd, len(energies))
        return Split(torch.from_numpy(spins), torch.from_numpy(energies))


class _Snapshots:
    """Equilibrium states, which are their own targets."""

    is_slow = True

    def __init__(self, hamiltonian: Hamiltonian, noise_variance: float, temperature: float) -> None:
        self.truth = hamiltonian.in_units_of(temperature)

    def simulate(self, name: str, count: int, generator: np.random.Generator) -> Split:
        states = torch.from_numpy(self.truth.sample(count, generator))
        return Split(states, states)


_SOURCES: dict[str, type[_Energies | _Snapshots]] = {"energies": _Energies, "snapshots": _Snapshots}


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
        hamiltonian = make_hamiltonian(model, size, coupling, field, np.random.default_rng(seed))
        self.source = _SOURCES[task](hamiltonian, noise_variance, temperature)
        self.truth = self.source.truth

    @cached_property
    def problem(self) -> Problem:
        """Where states are slow to sample, whatever is too large is refused first."""
        if self.source.is_slow:
            return Problem(self.task, self.source.truth.fields.shape, self.sizes["train"], has_fields=self.has_fields)
        return super().problem

    @property
    def has_validation(self) -> bool:
        return False

    def load(self, name: str) -> Split:
        return self.source.simulate(name, self.sizes[name], np.random.default_rng([self.seed, *name.encode()]))
