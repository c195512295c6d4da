"""A phase data set's snapshots as they were stored, before any splitting, for audits and scaling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spinbayes.errors import UserError
from spinbayes.physics.lattices import Lattice, neighbour_table
from spinbayes.physics.observables import energy_per_site
from spinbayes.reading.states import States

STATES_PER_BIN, MAX_BINS, MAX_TEMPERATURES = 25, 40, 500


class Group(NamedTuple):
    """The snapshots of one size at one temperature, in their own order."""

    temperature: float | None
    spins: np.ndarray  # [snapshot, L, L]
    labels: np.ndarray | None = None
    energies: np.ndarray | None = None  # of the whole lattice, as the user gave them
    is_mixed: bool = False  # whether their temperatures differ or are unknown

    def energy(self, lattice: Lattice | None, coupling: float | None) -> np.ndarray | None:
        """Of the whole lattice, [snapshot], where it was given or the model is known."""
        if self.energies is not None or not (lattice and coupling):
            return self.energies
        if len(set(self.spins.shape[1:])) > 1:
            raise UserError("data.lattice gives energies only for L × L states. Give data.energies in its place.")
        neighbours = neighbour_table(lattice, self.spins.shape[-1])
        return coupling * len(neighbours) * energy_per_site(self.spins, neighbours)


def by_temperature(temperatures: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Each temperature with its rows."""
    order = np.argsort(temperatures, kind="stable")
    values, starts = np.unique(temperatures[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=True)


def _group(states: States, temperature: float | None, rows: np.ndarray, is_mixed: bool = False) -> Group:
    return Group(
        temperature, states.spins(rows), states.column("labels", rows), states.column("energies", rows), is_mixed
    )


def groups_of(states: States) -> Iterator[Group]:
    """By rising temperature."""
    return (_group(states, *own) for own in by_temperature(states.values["temperatures"]))


def audited_groups(states: States) -> Iterator[Group]:
    """By temperature; in bins, where those are many or have few states; or by label, where they are unknown."""
    if "temperatures" not in states.values:
        for _, rows in by_temperature(states.values.get("labels", np.zeros(len(states)))):
            yield _group(states, None, rows, is_mixed=True)
        return
    temperatures = states.values["temperatures"]
    grid, counts = np.unique(temperatures, return_counts=True)
    if len(grid) == 1 or (len(grid) <= MAX_TEMPERATURES and np.median(counts) >= 5):
        yield from groups_of(states)
        return
    n_bins = np.clip(len(states) // STATES_PER_BIN, 1, MAX_BINS)
    for rows in np.array_split(np.argsort(temperatures, kind="stable"), n_bins):
        yield _group(states, float(temperatures[rows].mean()), np.sort(rows), is_mixed=True)


def require_whole_model(lattice: Lattice | None, coupling: float | None) -> None:
    if (lattice is None) != (coupling is None):
        raise UserError("give both data.lattice and data.coupling, or neither")
