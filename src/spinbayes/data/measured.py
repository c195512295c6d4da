"""A phase data set's snapshots as they were stored, before any splitting, for audits and scaling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spinbayes.errors import UserError
from spinbayes.physics.lattices import Lattice, neighbour_table
from spinbayes.physics.observables import energy_per_site
from spinbayes.reading.states import States

STATES_PER_GROUP = 10_000  # where no temperatures divide them


class Group(NamedTuple):
    """The snapshots of one size at one temperature, in their own order."""

    temperature: float | None
    spins: np.ndarray  # [snapshot, L, L]
    labels: np.ndarray | None = None
    energies: np.ndarray | None = None  # of the whole lattice, as the user gave them

    def energy(self, lattice: Lattice | None, coupling: float | None) -> np.ndarray | None:
        """Of the whole lattice, [snapshot], where it was given or the model is known."""
        if self.energies is not None or not (lattice and coupling):
            return self.energies
        neighbours = neighbour_table(lattice, self.spins.shape[-1])
        return coupling * len(neighbours) * energy_per_site(self.spins, neighbours)


def by_temperature(temperatures: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Each temperature with its rows."""
    order = np.argsort(temperatures, kind="stable")
    values, starts = np.unique(temperatures[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=True)


def groups_of(states: States) -> Iterator[Group]:
    """By rising temperature."""
    parts: Iterator[tuple[float | None, np.ndarray]]
    if "temperatures" in states.values:
        parts = by_temperature(states.values["temperatures"])
    else:
        parts = ((None, rows) for rows in np.array_split(np.arange(len(states)), 1 + len(states) // STATES_PER_GROUP))
    for temperature, rows in parts:
        yield Group(temperature, states.spins(rows), states.column("labels", rows), states.column("energies", rows))


def require_whole_model(lattice: Lattice | None, coupling: float | None) -> None:
    if (lattice is None) != (coupling is None):
        raise UserError("give both data.lattice and data.coupling, or neither")
