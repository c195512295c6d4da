"""Lattices, each laid out on a grid so that a snapshot is an array."""

from typing import Literal

import numpy as np

from spinbayes.errors import UserError

PlaneLattice = Literal["square", "triangular", "honeycomb"]
Lattice = Literal[PlaneLattice, "cubic"]


def dimension_of(lattice: Lattice) -> int:
    return 3 if lattice == "cubic" else 2


def _neighbour_positions(lattice: Lattice, shape: tuple[int, ...]) -> np.ndarray:
    """Before they are wrapped around: [axis, site, neighbour], with sites numbered row by row."""
    positions = np.indices(shape).reshape(len(shape), -1, 1)
    steps = [sign * step for step in np.eye(len(shape), dtype=int)[::-1] for sign in (1, -1)]
    if lattice == "triangular":
        steps += [np.array([1, 1]), np.array([-1, -1])]
    found = positions + np.array(steps).T[:, None]
    if lattice == "honeycomb":  # a brick wall: down and up in turn
        return np.where(positions.sum(axis=0) % 2, found[..., [0, 1, 3]], found[..., :3])
    return found


def _require_closed(lattice: Lattice, shape: tuple[int, ...]) -> None:
    if min(shape) < 3:
        raise UserError(f"a periodic lattice needs a size of at least 3, not {min(shape)}")
    if lattice == "honeycomb" and (odd := [side for side in shape if side % 2]):
        raise UserError(f"the honeycomb lattice closes only at an even size, not {odd[0]}")


def neighbour_table(lattice: Lattice, size: int) -> np.ndarray:
    """The neighbours of each site of the periodic lattice, [site, neighbour]."""
    _require_closed(lattice, shape := (size,) * dimension_of(lattice))
    return np.ravel_multi_index(tuple(_neighbour_positions(lattice, shape)), shape, mode="wrap").astype(np.uint32)


def bond_list(lattice: Lattice, shape: tuple[int, ...], is_periodic: bool = True) -> np.ndarray:
    """Each pair of neighbours once, [bond, 2]."""
    if len(shape) != dimension_of(lattice):
        raise UserError(f"the {lattice} lattice has {dimension_of(lattice)} axes, and these states have {len(shape)}")
    if is_periodic:
        _require_closed(lattice, shape)
    positions = _neighbour_positions(lattice, shape)
    others = np.ravel_multi_index(tuple(positions), shape, mode="wrap")
    is_inside = (np.array(np.unravel_index(others, shape)) == positions).all(axis=0)
    sites, slots = np.nonzero((np.arange(len(others))[:, None] < others) & (is_inside | is_periodic))
    return np.stack([sites, others[sites, slots]], axis=1).astype(np.uint32)
