"""A phase data set's snapshots as they were stored, before any splitting, for audits and scaling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spinbayes.errors import UserError
from spinbayes.physics.lattices import Lattice
from spinbayes.physics.models import SpinModel
from spinbayes.reading.states import States, rows_by_value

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
        return SpinModel(lattice, coupling).energies(self.spins)


def _group(states: States, temperature: float | None, rows: np.ndarray, is_mixed: bool = False) -> Group:
    return Group(
        temperature, states.spins(rows), states.column("labels", rows), states.column("energies", rows), is_mixed
    )


def groups_of(states: States) -> Iterator[Group]:
    """By rising temperature."""
    return (_group(states, *own) for own in rows_by_value(states.values["temperatures"]))


def audited_groups(states: States) -> Iterator[Group]:
    """By temperature; in bins, where those are many or have few states; or by label, where they are unknown."""
    if "temperatures" not in states.values:
        for _, rows in rows_by_value(states.values.get("labels", np.zeros(len(states)))):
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
