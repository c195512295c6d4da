"""A phase data set's snapshots as they were stored, before any splitting, for audits and scaling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spinbayes.physics.lattices import Lattice, neighbour_table
from spinbayes.physics.observables import energy_per_site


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
