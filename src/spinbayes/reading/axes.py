"""Which axes of an array run over the states, and which over the sites."""

import math
from dataclasses import dataclass, field

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.layout import Layout
from spinbayes.reading.words import sides

_ORDER = ("control", "state", "spin", "z", "y", "x")
_OF_STATES = _ORDER[:2]


def root(n_sites: int, power: int) -> int | None:
    """The side of a square or a cube of so many sites."""
    side = round(n_sites ** (1 / power))
    return side if side > 1 and side**power == n_sites else None


def _long(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side for side in shape if side > 1)


@dataclass(frozen=True)
class Evidence:
    """What is known of an array besides its shape."""

    values: dict[str, np.ndarray] = field(default_factory=dict)  # that go with its states
    is_column_major: bool = False  # as from MATLAB or Julia, whose users put the states last
    has_header: bool = False
    is_one_of_many: bool = False  # files
    has_shared_values: bool = False  # in a file for all the files, whose length is checked later
    n_states: int | None = None  # if that file is shared out evenly

    @property
    def lengths(self) -> set[int]:
        """The numbers of states that the values suggest. One-hot labels have two columns."""
        lengths = {
            len(own) if kind == "labels" and own.shape[1:] == (2,) else own.size for kind, own in self.values.items()
        }
        return lengths - {1} | ({self.n_states} if self.n_states else set())

    @property
    def n_scanned(self) -> int | None:
        """The number of control values, if they all differ and nothing else is given for each."""
        scans = [own for kind, own in self.values.items() if kind in ("temperatures", "control") and own.size > 1]
        others = [own for kind, own in self.values.items() if kind not in ("temperatures", "control")]
        if len(scans) != 1 or len(np.unique(scans[0])) < scans[0].size:
            return None
        return None if any(own.size == scans[0].size for own in others) else scans[0].size


@dataclass(frozen=True)
class Arrangement:
    """A meaning for each axis of an array, once it has the shape `stored`."""

    stored: tuple[int, ...]
    axes: tuple[str, ...]
    is_known: bool = True  # from more than the convention that the states come first
    note: str = ""

    @property
    def _order(self) -> list[int]:
        return sorted(range(len(self.axes)), key=lambda k: _ORDER.index(self.axes[k]))

    @property
    def n_states(self) -> int:
        return math.prod(n for n, axis in zip(self.stored, self.axes, strict=True) if axis in _OF_STATES)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one state."""
        shape = _long(tuple(self.stored[k] for k in self._order if self.axes[k] not in _OF_STATES))
        return (math.prod(shape),) if "spin" in self.axes or not shape else shape

    @property
    def n_controls(self) -> int | None:
        return self.stored[self.axes.index("control")] if "control" in self.axes else None

    def rows(self, array: np.ndarray) -> np.ndarray:
        """[state, site], by control value and then in the stored order."""
        return array.reshape(self.stored).transpose(self._order).reshape(self.n_states, -1)

    def flat_index(self, state: int, site: int) -> int:
        """In the array as it is stored."""
        order = self._order
        index = np.unravel_index(state * math.prod(self.shape) + site, [self.stored[k] for k in order])
        return int(np.ravel_multi_index([index[order.index(k)] for k in range(len(order))], self.stored))

    def for_each_state(self, values: np.ndarray) -> np.ndarray | None:
        """From one value, one for each control value, or one for each state. None if they fit none of those."""
        lead = [k for k, axis in enumerate(self.axes) if axis in _OF_STATES]
        stored, given = tuple(self.stored[k] for k in lead), _long(values.shape)
        if given == _long(stored):
            return values.reshape(stored).transpose([lead.index(k) for k in self._order[: len(lead)]]).ravel()
        if given in ((), (self.n_controls,)):
            return np.repeat(values.ravel(), self.n_states // values.size)
        is_in_order = self._order[: len(lead)] == lead
        return values.ravel() if given == (self.n_states,) and is_in_order else None


def arrange(shape: tuple[int, ...], layout: Layout, evidence: Evidence, source: str) -> Arrangement:
    """As the user says; else as the values that go with the states show; else by convention, if that is plausible."""
    if layout.axes:
        arrangement = _as_named(shape, layout.axes, source)
    elif layout.state_shape:
        arrangement = _around_shape(_long(shape), layout.state_shape, evidence, source)
    else:
        return _inferred((shape[0], *_long(shape[1:])), layout, evidence, source)
    own, asked = arrangement.shape, _long(layout.state_shape or arrangement.shape)
    if math.prod(own) != math.prod(asked) or (len(own) > 1 and len(asked) > 1 and own != asked):
        raise UserError(f"{source} has states of {sides(own)} spins, which is not the {sides(asked)} asked for")
    return arrangement


def _as_named(shape: tuple[int, ...], axes: tuple[str, ...], source: str) -> Arrangement:
    for stored in (shape, _long(shape)):
        if len(stored) == len(axes):
            return Arrangement(stored, axes)
    raise UserError(f"data.axes names {len(axes)} axes, and {source} has {len(shape)}: {sides(shape)}")


def _lattice(n_axes: int) -> tuple[str, ...]:
    return _ORDER[-n_axes:] if 1 < n_axes < 4 else ("spin",) * n_axes


def _around_shape(stored: tuple[int, ...], shape: tuple[int, ...], evidence: Evidence, source: str) -> Arrangement:
    n_sites, size = math.prod(shape), math.prod(stored)
    last = next((k for k in range(len(stored)) if math.prod(stored[k:]) == n_sites), None)
    first = next((k for k in range(1, len(stored)) if math.prod(stored[:k]) == n_sites), None)
    if first and (last is None or (evidence.is_column_major and stored[:first] != stored[last:])):
        axes = (*_lattice(first)[:: -1 if evidence.is_column_major else 1], *["state"] * (len(stored) - first))
        if evidence.is_column_major and first > 1 and stored[:first] == shape != shape[::-1]:
            axes = (*_lattice(first), *axes[first:])
        return Arrangement(stored, axes, note=_assumed(axes))
    if last is not None:
        lead = ["state"] * last
        if last > 1 and evidence.n_scanned in stored[:last]:
            lead[stored.index(evidence.n_scanned)] = "control"
        return Arrangement(stored, (*lead, *_lattice(len(stored) - last)))
    if not size % n_sites and (len(stored) == 1 or stored[1:] == shape[-1:]):  # one state after another
        return Arrangement((size // n_sites, n_sites), ("state", "spin"))
    raise UserError(f"{source} has {sides(stored)} values, which do not make whole states of {sides(shape)} spins")


def _assumed(axes: tuple[str, ...]) -> str:
    return f"Assumed data.axes=[{','.join(axes)}]."


def _inferred(stored: tuple[int, ...], layout: Layout, evidence: Evidence, source: str) -> Arrangement:
    n_first, rest = stored[0], stored[1:]
    if not rest:
        return Arrangement(stored, ("spin",), note="Took a single list of values as one state.")
    if len(rest) == 1:
        return _of_matrix(stored, layout, evidence, source)
    first = ("state", *_lattice(len(rest)))
    last = (*_lattice(len(rest))[:: -1 if evidence.is_column_major else 1], "state")
    ends_evenly, starts_evenly = len(set(rest)) == 1, len(set(stored[:-1])) == 1
    if len(rest) > 2 and len(set(rest[1:])) == 1 and not ends_evenly:
        lead = [("control" if evidence.n_scanned == n else "state") for n in stored[:2]]
        if lead.count("control") == 1 or n_first * rest[0] in evidence.lengths:
            axes = ("control", "state") if "control" not in lead or lead[0] == lead[1] else tuple(lead)
            axes = (*(axes if "control" in lead else ("state", "state")), *_lattice(len(rest) - 1))
            return Arrangement(stored, axes, note=_assumed(axes))
    is_scan = evidence.n_scanned == n_first and not (ends_evenly and (len(rest) == 2 or n_first > 100))
    if len(rest) < 4 and not is_scan:
        if n_first in evidence.lengths or n_first == 1 or (layout.row_width == math.prod(rest) and not starts_evenly):
            return Arrangement(stored, first)
        if stored[-1] in evidence.lengths or (evidence.is_column_major and starts_evenly and not ends_evenly):
            return Arrangement(stored, last, note=_assumed(last))
        if ends_evenly:
            return Arrangement(stored, first, is_known=not starts_evenly, note=_assumed(first) * starts_evenly)
        if len(rest) == 2 and n_first > max(rest) and not starts_evenly:
            return Arrangement(stored, first, is_known=False, note=_assumed(first))
    examples = [first, last] if len(rest) < 4 else []
    examples += [("control", "state", *_lattice(len(rest) - 1)), ("state", "spin", "state")][: 2 - (len(rest) > 2)]
    raise UserError(
        f"{source} has {sides(stored)} values, and which axes run over the states is not clear. Name each axis with "
        f"data.axes: for example {' or '.join(f'[{",".join(axes)}]' for axes in examples)}."
    )


def _of_matrix(stored: tuple[int, ...], layout: Layout, evidence: Evidence, source: str) -> Arrangement:
    (height, width), by_row, by_column = stored, ("state", "spin"), ("spin", "state")
    is_lattice_row = root(width, 2) or root(width, 3)
    if height in evidence.lengths or layout.row_width in (-1, width) or height == 1:
        return Arrangement(stored, by_row)
    if evidence.has_header and (height != width or not layout.wants_lattice):
        return Arrangement(stored, by_row)
    if width in evidence.lengths or (evidence.is_column_major and width >= 50 * height and not is_lattice_row):
        return Arrangement(stored, by_column, note=_assumed(by_column))
    if (
        1 in evidence.lengths
        or layout.row_width == height * width
        or (height == width and layout.wants_lattice and not root(width, 2))
    ):
        return Arrangement(stored, ("y", "x"), note=f"Took the {sides(stored)} values as one state.")
    if height == width:
        side = root(width, 2)
        by_size = f" For a lattice, data.size={width} or data.size={side} does so too." if side else ""
        raise UserError(
            f"{source} may be one {sides(stored)} state, or {height} states of {width} spins. Say which: "
            f"data.axes=[y,x], [state,spin] for a state in each row, or [spin,state] for one in each column.{by_size}"
        )
    is_too_wide = width > height * (4 if evidence.is_one_of_many else 1) and not evidence.has_shared_values
    if is_too_wide and not is_lattice_row and not evidence.lengths:
        raise swapped(source, height, width)
    return Arrangement(stored, by_row, is_known=evidence.has_shared_values)


def swapped(source: str, n_states: int, n_spins: int) -> UserError:
    return UserError(
        f"{source} would be only {n_states:,} states of {n_spins:,} spins, so the two may be swapped. Set "
        "data.axes=[spin,state] if each column is a state, or data.axes=[state,spin] if each row is. For a lattice, "
        "name its axes, as in [y,x,state]."
    )
