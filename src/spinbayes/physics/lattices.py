"""Periodic 2D lattices, each laid out on an L × L grid so that a snapshot is an image."""

from typing import Literal

import numpy as np

from spinbayes.errors import UserError

Lattice = Literal["square", "triangular", "honeycomb"]


def neighbour_table(lattice: Lattice, size: int) -> np.ndarray:
    """The neighbours of each site, [site, neighbour], with sites numbered row by row."""
    if size < 3:
        raise UserError(f"a periodic lattice needs a size of at least 3, not {size}")
    row, column = np.divmod(np.arange(size * size), size)
    steps: list[tuple[int | np.ndarray, int]] = [(0, 1), (0, -1)]
    if lattice == "honeycomb":
        if size % 2:
            raise UserError(f"the honeycomb lattice closes only at an even size, not {size}")
        steps.append((1 - 2 * ((row + column) % 2), 0))  # a brick wall: down and up in turn
    else:
        steps += [(1, 0), (-1, 0)]
    if lattice == "triangular":
        steps += [(1, 1), (-1, -1)]
    sites = [(row + down) % size * size + (column + right) % size for down, right in steps]
    return np.stack(sites, axis=1).astype(np.uint32)


def slots_of(neighbours: np.ndarray) -> tuple[int, ...]:
    """A tuple with an entry for each neighbour. numba knows a tuple's length as it compiles, and unrolls the loop."""
    return tuple(range(neighbours.shape[1]))
