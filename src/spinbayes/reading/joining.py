"""Joining the states of several files: one shape, one order of the sites, and what is missing."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.axes import root
from spinbayes.reading.layout import Layout
from spinbayes.reading.names import SCANNED, settings_in, size_in
from spinbayes.reading.parts import Part
from spinbayes.reading.states import States
from spinbayes.reading.words import counted, listed, natural_order, sides


def join(parts: list[Part], layout: Layout, notes: list[str], is_one_of_several: bool) -> States:
    """Of parts with as many sites."""
    shape = (is_one_of_several and _shape_in_scan(parts[0], layout)) or _common_shape(parts, layout, notes)
    model = next((part for part in parts if part.states.names), parts[0])
    names = model.states.names
    if len(shape) > 1 and len({re.sub(r"\d+", "#", name, count=1) for name in names}) == 1:
        names = tuple(sorted(names, key=natural_order))
        notes += ["The columns were put in the order of their numbers."] * (names != model.states.names)
    aligned = [aligned_by_name(part.states, names, part.source, model.source, notes) for part in parts]
    n_planes = max(len(own.planes) for own in aligned)
    planes = [
        np.concatenate([own.planes[k] if k < len(own.planes) else 0 * own.planes[0] for own in aligned])
        for k in range(n_planes)
    ]
    values = {kind: np.concatenate([own.values[kind] for own in aligned]) for kind in aligned[0].values}
    known = all(own.has_known_axes for own in aligned)
    states = States(planes, shape, values, aligned[0].levels, names, has_known_axes=known)
    states.varied_setting = _varied_setting(parts, layout)
    return _with_gaps(states, parts, layout, notes)


def _varied_setting(parts: list[Part], layout: Layout) -> str:
    seen = defaultdict[str, set[object]](set)
    for part in parts:
        for name, values in (settings_in(part.source) | part.unread_settings).items():
            seen[name] |= values
    varied = [name for name, values in seen.items() if len(values) > 1 and name != layout.control]
    is_scanned = len({own for part in parts for own in np.unique(part.states.values.get("temperatures", ()))}) > 1
    return next((name for name in varied if not (is_scanned and SCANNED.fullmatch(name))), "")


def aligned_by_name(states: States, names: tuple[str, ...], source: str, model: str, notes: list[str]) -> States:
    """With its sites in the order of the `names`, which are those of `model`."""
    if not names or states.names == names:
        return states
    fold = str.lower if len({name.lower() for name in names}) == len(names) else str
    site_of = {fold(name): site for site, name in enumerate(states.names)}
    absent = [name for name in names if fold(name) not in site_of]
    if len(absent) == len(names):
        notes.append("Some files do not have the spins' names, so their columns were taken in order.")
        return states
    if absent or len(states.names) > len(names):
        extra = [name for name in states.names if fold(name) not in set(map(fold, names))]
        differences = [f"{verb} {listed(own)}" for verb, own in {"lacks": absent, "adds": extra}.items() if own]
        raise UserError(f"{source} does not have the spins of {model}: it {' and '.join(differences)}.")
    notes.append("Columns were matched by their names.")
    return states.reordered([site_of[fold(name)] for name in names])


def _shape_in_scan(part: Part, layout: Layout) -> tuple[int, ...] | None:
    """`data.shape` cannot name several sizes, so flat chains and cubes are told by the L in their files' names."""
    if layout.state_shape or len(part.states.shape) > 1:
        return None
    n_spins, named = part.states.n_spins, size_in(part.source)
    if named == n_spins or {"x", "y", "z"}.intersection(layout.axes or ()):
        return (n_spins,)
    return (named,) * 3 if named and named**3 == n_spins else None


def _common_shape(parts: list[Part], layout: Layout, notes: list[str]) -> tuple[int, ...]:
    if layout.state_shape:
        return layout.state_shape
    lattices = {part.states.shape: part for part in parts if len(part.states.shape) > 1}
    if len(lattices) > 1:
        raise UserError(" and ".join(f"{part.source} has states of {sides(shape)}" for shape, part in lattices.items()))
    if lattices:
        return next(iter(lattices))
    states = parts[0].states
    side, edge = root(states.n_spins, 2), root(states.n_spins, 3)
    # One constant column at an end is more likely a setting than a site.
    has_setting = len(states) >= 50 and states.constant_sites().tolist() in ([0], [states.n_spins - 1])
    if not side or not layout.wants_lattice or has_setting:
        return states.shape
    other = f"[{edge},{edge},{edge}]" if edge else f"[{states.n_spins}]"
    notes.append(
        f"Assumed that {states.n_spins:,} spins make {side} × {side}. If not, set data.shape={other} or the like."
    )
    return (side, side)


def _with_gaps(states: States, parts: list[Part], layout: Layout, notes: list[str]) -> States:
    """Names the rows in which values are missing, and drops them if that is asked for."""
    lacks_value = np.isnan([np.zeros(len(states)), *states.values.values()]).any(axis=0)
    if not (lacks_value.any() or any(part.has_gaps for part in parts)):
        return states
    is_gap = states.codes() == len(states.levels)
    rows, starts = np.flatnonzero(is_gap.any(axis=1) | lacks_value), np.cumsum([0, *(len(own.states) for own in parts)])

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[part].locate(row - starts[part], int(is_gap[row].argmax()))[0]

    gaps = f"{counted(len(rows), 'state')}: {'; '.join(map(place, rows[:3]))}{'; …' * (len(rows) > 3)}"
    if layout.missing == "keep":
        return replace(states, gaps=gaps)
    if len(rows) == len(states):
        raise UserError(f"values are missing in all {gaps}. Leave the empty columns out with data.ignore.")
    notes.append(f"Dropped for missing values {gaps}.")
    kept = states.only(~np.isin(np.arange(len(states)), rows))
    return replace(kept, planes=kept.planes[: (len(states.levels) - 1).bit_length()])
