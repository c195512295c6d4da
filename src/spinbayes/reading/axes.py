"""Which axes of an array run over the states, and which over the sites."""

import math
from dataclasses import dataclass, field, replace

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
    n_sources: int = 1  # files or datasets
    has_shared_values: bool = False  # in a file for all the files, whose length is checked later
    n_states: int | None = None  # if that file is shared out evenly

    @property
    def lengths(self) -> set[int]:
        """The numbers of states that the values suggest."""
        return {own.size for own in self.values.values()} - {1} | ({self.n_states} if self.n_states else set())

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

    def keeps_rows(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of that shape has a state in each row, and so a site in each column."""
        return self.axes[0] == "state" and shape == (self.n_states, math.prod(self.shape))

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
    if evidence.is_column_major and len(own) == 1 and not _is_even(asked):
        turned = f"[{','.join(map(str, asked[::-1]))}]"
        note = f"Flat states were filled row by row. If MATLAB or Julia flattened them, set data.shape={turned}."
        return replace(arrangement, note=f"{arrangement.note} {note}".strip())
    return arrangement


def _as_named(shape: tuple[int, ...], axes: tuple[str, ...], source: str) -> Arrangement:
    for stored in (shape, _long(shape)):
        if len(stored) == len(axes):
            return Arrangement(stored, axes)
    raise UserError(f"data.axes names {len(axes)} axes, and {source} has {len(shape)}: {sides(shape)}")


def _lattice(n_axes: int) -> tuple[str, ...]:
    return _ORDER[-n_axes:] if 1 < n_axes < 4 else ("spin",) * n_axes


def _with_states(stored: tuple[int, ...], n_site_axes: int, states_first: bool, evidence: Evidence) -> Arrangement:
    """The sites' axes are at one end. Of several others, one may run over the control values."""
    lengths = stored[: len(stored) - n_site_axes] if states_first else stored[n_site_axes:]
    states, sites = ["state"] * len(lengths), _lattice(n_site_axes)
    for n in (evidence.n_scanned, *evidence.lengths):
        if len(lengths) > 1 and n in lengths and "control" not in states:
            states[lengths.index(n) if states_first else len(lengths) - 1 - lengths[::-1].index(n)] = "control"
    axes = (*states, *sites) if states_first else (*sites[:: -1 if evidence.is_column_major else 1], *states)
    is_plain = states_first and len(states) < 2
    return Arrangement(stored, axes, note="" if is_plain else _assumed(axes))


def _around_shape(stored: tuple[int, ...], shape: tuple[int, ...], evidence: Evidence, source: str) -> Arrangement:
    """Axes with the lattice's own sides come before a flat axis of as many sites."""
    n_sites, size, n_axes = math.prod(shape), math.prod(stored), len(shape)
    if evidence.is_column_major and stored == (n_sites, n_sites):
        raise swapped(source, n_sites, n_sites)
    if stored[-n_axes:] == shape:
        return _with_states(stored, n_axes, True, evidence)
    if n_axes > 1 and stored[:n_axes] in (shape, shape[::-1]) and len(stored) > n_axes:
        return _with_states(
            stored,
            n_axes,
            False,
            replace(
                evidence,
                is_column_major=stored[:n_axes] != shape or (evidence.is_column_major and shape == shape[::-1]),
            ),
        )
    if not size % n_sites and (len(stored) == 1 or (n_axes > 1 and stored[1:] == shape[-1:])):  # one after another
        return Arrangement((size // n_sites, n_sites), ("state", "spin"))
    for states_first in (True, False):
        for count in range(1, len(stored) + 1):
            if math.prod(stored[-count:] if states_first else stored[:count]) == n_sites:
                return _with_states(stored, count, states_first, evidence)
    raise UserError(f"{source} has {sides(stored)} values, which do not make whole states of {sides(shape)} spins")


def _assumed(axes: tuple[str, ...]) -> str:
    return f"Assumed data.axes=[{','.join(axes)}]."


def _is_even(lengths: tuple[int, ...]) -> bool:
    return len(set(lengths)) == 1


def _inferred(stored: tuple[int, ...], layout: Layout, evidence: Evidence, source: str) -> Arrangement:
    if len(stored) == 1:
        return Arrangement(stored, ("spin",), note="Took a single list of values as one state.")
    if len(stored) == 2:
        return _of_matrix(stored, layout, evidence, source)
    if stored[0] == 1 and len(stored) > 3 and not _is_even(stored[1:]):
        return _inferred(stored[1:], layout, evidence, source)
    n_first, rest, lengths = stored[0], stored[1:], evidence.lengths
    ends_evenly, starts_evenly = _is_even(rest), _is_even(stored[:-1])
    if len(rest) > 2 and not (ends_evenly or starts_evenly):  # perhaps a scan, of squares or of cubes
        for states_first, lead, sites in ((True, stored[:2], stored[2:]), (False, stored[-2:], stored[:-2])):
            if _is_even(sites) and lengths & {*lead, math.prod(lead)}:
                return _with_states(stored, len(sites), states_first, evidence)
    # A few control values, each with one large state or with many flat ones.
    may_be_scan = evidence.n_scanned == n_first <= 50 and (
        not ends_evenly or len(rest) > 2 or (root(rest[-1], 2) or 0) > 5
    )
    first, last = (_with_states(stored, len(rest), states_first, evidence) for states_first in (True, False))
    if len(rest) < 4 and not may_be_scan:
        if n_first in lengths or n_first == 1 or (layout.row_width == math.prod(rest) and not starts_evenly):
            return first
        if not ends_evenly and (stored[-1] in lengths or (evidence.is_column_major and starts_evenly)):
            return last
        if ends_evenly and n_first > rest[0]:
            return first
        if ends_evenly or (len(rest) == 2 and layout.wants_lattice and n_first >= 10 * max(rest)):
            return replace(first, is_known=False, note=_assumed(first.axes) * (starts_evenly or not ends_evenly))
    scan, plain = ("control", "state", *_lattice(len(rest) - 1)), [first.axes, last.axes][:: -1 if starts_evenly else 1]
    examples = [scan, *plain] if may_be_scan else [*plain, scan, *[("state", "spin", "state")] * (len(rest) == 2)]
    raise UserError(
        f"{source} has {sides(stored)} values, and which axes run over the states is not clear. Name each axis with "
        f"data.axes: for example {' or '.join(f'[{",".join(axes)}]' for axes in examples)}."
    )


def _of_matrix(stored: tuple[int, ...], layout: Layout, evidence: Evidence, source: str) -> Arrangement:
    (height, width), by_row, by_column = stored, ("state", "spin"), ("spin", "state")
    side, lengths = root(width, 2), evidence.lengths
    is_lattice_row, is_raster = side or root(width, 3), evidence.is_column_major and width >= 50 * height
    if height in lengths or layout.row_width in (-1, width) or height == 1:
        return Arrangement(stored, by_row)
    if evidence.has_header and (height != width or not layout.wants_lattice):
        return Arrangement(stored, by_row)
    if (width in lengths and width > height) or (is_raster and not is_lattice_row):
        return Arrangement(stored, by_column, note=_assumed(by_column))
    if 1 in lengths or layout.row_width == height * width or (height == width and layout.wants_lattice and not side):
        return Arrangement(stored, ("y", "x"), note=f"Took the {sides(stored)} values as one state.")
    if height == width or (evidence.n_sources >= 10 and max(stored) <= 32 and not evidence.has_shared_values):
        by_size = (
            f" For a lattice, data.size={width} or data.size={side} does so too." if side and height == width else ""
        )
        raise UserError(
            f"{source} may be one {sides(stored)} state, or {height} states of {width} spins. Say which: "
            f"data.axes=[y,x], [state,spin] for a state in each row, or [spin,state] for one in each column.{by_size}"
        )
    is_wide = width > height * (4 if evidence.n_sources > 1 else 1) and not evidence.has_shared_values
    if is_wide and (evidence.is_column_major or not is_lattice_row) and not lengths:
        raise swapped(source, height, width)
    return Arrangement(stored, by_row, evidence.has_shared_values, note=_assumed(by_row) * is_wide)


def swapped(source: str, n_states: int, n_spins: int) -> UserError:
    return UserError(
        f"{source} would be only {n_states:,} states of {n_spins:,} spins, so the two may be swapped. Set "
        "data.axes=[spin,state] if each column is a state, or data.axes=[state,spin] if each row is. For a lattice, "
        "name its axes, as in [y,x,state]."
    )
