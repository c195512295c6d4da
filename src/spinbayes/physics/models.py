"""Models of spins that are coupled to their nearest neighbours."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from spinbayes.compiling import compiled
from spinbayes.errors import UserError
from spinbayes.physics.lattices import Lattice, bond_list, dimension_of, neighbour_table

_bonds = lru_cache(maxsize=8)(bond_list)


def _not_zero(coupling: float) -> float:
    if not coupling:
        raise ValueError("a coupling must be positive, for a ferromagnet, or negative")
    return coupling


Coupling = Annotated[float, AfterValidator(_not_zero)]


@dataclass(frozen=True)
class SpinModel:
    """Ising's E = −J Σ s s', with spins ±1; or, given `q`, Potts's E = −J Σ δ(s, s'), with states from 0."""

    lattice: Lattice = "square"
    coupling: float = 1.0
    q: int | None = None

    @property
    def n_states(self) -> int:
        return self.q or 2

    @property
    def bond_gap(self) -> float:
        """The energy that it takes to break a bond."""
        return abs(self.coupling) * (1 if self.q else 2)

    @property
    def dimension(self) -> int:
        return dimension_of(self.lattice)

    def shape(self, size: int) -> tuple[int, ...]:
        return (size,) * self.dimension

    def neighbours(self, size: int) -> np.ndarray:
        """[site, neighbour] of a periodic lattice on which the model can be simulated."""
        if self.coupling < 0 and self.lattice == "triangular" and self.n_states == 2:
            raise UserError("the triangular antiferromagnet is frustrated, and cluster moves cannot equilibrate it")
        if self.coupling < 0 and size % 2 and self.lattice != "triangular":
            raise UserError(f"an antiferromagnet needs an even size, since the lattice is periodic, and got {size}")
        return neighbour_table(self.lattice, size)

    def energies(self, states: np.ndarray, is_periodic: bool = True) -> np.ndarray:
        """Of the whole lattice: [snapshot, *shape], in any coding, → [snapshot]."""
        bonds = _bonds(self.lattice, states.shape[1:], is_periodic)
        equal = _count_equal(states.reshape(len(states), -1).view(np.int8), bonds)
        return -self.coupling * (equal if self.q else 2 * equal - len(bonds))


@compiled(nogil=True)
def _count_equal(states: np.ndarray, bonds: np.ndarray) -> np.ndarray:
    counts = np.empty(len(states))
    for row in range(len(states)):
        own, count = states[row], 0
        for bond in range(len(bonds)):
            count += own[bonds[bond, 0]] == own[bonds[bond, 1]]
        counts[row] = count
    return counts
