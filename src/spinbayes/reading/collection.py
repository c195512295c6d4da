"""All the states that `data.path` names, joined into one collection for each size."""

import re
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.account import details
from spinbayes.reading.arrays import open_arrays
from spinbayes.reading.axes import Evidence, root
from spinbayes.reading.from_arrays import ArrayFile
from spinbayes.reading.from_tables import part_of_table
from spinbayes.reading.given import check_values
from spinbayes.reading.layout import Layout
from spinbayes.reading.levels import recode
from spinbayes.reading.names import settings_in, value_in_path
from spinbayes.reading.parts import Part
from spinbayes.reading.sources import File, FileSearch
from spinbayes.reading.states import States
from spinbayes.reading.values import phase_labels, read_values
from spinbayes.reading.words import counted, listed, natural_order, sides

MAX_NOTES = 40  # on single files


def read_collections(pattern: str, layout: Layout) -> tuple[list[States], list[str]]:
    """By rising size, and with notes on all that was skipped or assumed."""
    layout.check()
    places = {
        kind: [Path(name).expanduser(), Path(pattern).expanduser() / name] for kind, name in layout.sources.items()
    }
    side_files = {kind: path for kind, paths in places.items() for path in reversed(paths) if path.is_file()}

    def holds_values(file: File) -> bool:
        is_named = isinstance(file, Path) and any(map(file.samefile, side_files.values()))
        return is_named or (file.name in layout.sources.values() and file.is_file())

    with ExitStack() as archives:
        search = FileSearch(pattern, holds_values, archives)
        folders: list[Any] = list({str(file.parent): file.parent for file in search.files}.values())
        for kind, name in layout.sources.items():  # files beside the states come before one in the working directory
            if len(folders) > 1 and not Path(name).is_absolute() and all((own / name).is_file() for own in folders):
                side_files.pop(kind, None)
        parts, notes = _read_parts(search.files, layout, side_files)
    notes = [recode(parts, layout), *_notes_on(parts), *notes, *search.notes]
    _add_temperatures(parts, layout)
    label_names = _check_values(parts, layout)
    by_size = defaultdict(list)
    for part in parts:
        values = part.states.values  # in one order, since a run knows them by their hash
        part.states.values = dict(sorted(values.items(), key=lambda own: own[0] in side_files))
        by_size[part.states.n_spins].append(part)
    collections = [replace(_join(by_size[size], layout, notes), label_names=label_names) for size in sorted(by_size)]
    for states in collections:
        notes += [f"{sides(states.shape)}: " * (len(collections) > 1) + line for line in details(states)]
    if len(parts) > 1:
        notes.insert(0, f"Joined {len(parts):,} sources: {listed((_short(part) for part in parts), width=60)}.")
    return collections, list(dict.fromkeys(notes))


def _read_file(file: File, layout: Layout, evidence: Evidence) -> list[Part]:
    with open_arrays(file) as arrays:
        if arrays:
            return ArrayFile(file, arrays, layout).parts(evidence)
    return [part_of_table(file, layout, evidence)]


def _read_parts(files: list[File], layout: Layout, side_files: dict[str, Path]) -> tuple[list[Part], list[str]]:
    """A file of values that serves several files of states is shared out among them."""
    if len(files) == 1 and "*" not in (layout.spins or ""):
        paths: dict[str, Any] = {kind: str(file.absolute()) for kind, file in side_files.items()}
        return _read_file(files[0], replace(layout, **paths), Evidence()), []
    shared, notes = {}, []
    for kind, file in side_files.items():
        values, own = read_values(file, kind, layout, files)
        shared[kind] = values.ravel()
        notes += [f"{file.name}: {note}" for note in own]
        notes.append(f"{file.name} was matched to the states in the order in which they were joined.")
    each, left = divmod(max(map(len, shared.values()), default=0), len(files))
    evidence = Evidence(n_sources=len(files), has_shared_values=bool(shared), n_states=None if left else each or None)
    inner = replace(layout, **dict.fromkeys(shared))  # type: ignore[arg-type]
    parts = [part for file in files for part in _read_file(file, inner, evidence)]
    ends = np.cumsum([len(part.states) for part in parts])
    for kind, values in shared.items():
        if len(values) != ends[-1]:
            raise UserError(f"{side_files[kind]} has {len(values):,} {kind} for {ends[-1]:,} states")
        for part, own_values in zip(parts, np.split(values, ends[:-1]), strict=True):
            part.states.values[kind] = own_values
    return parts, notes


def _short(part: Part) -> str:
    """Enough of its path to tell it from the others."""
    return "/".join(PurePath(part.source).parts[-2:])


def _notes_on(parts: list[Part]) -> list[str]:
    sources = defaultdict(list)
    for part in parts:
        for note in part.notes:
            sources[note].append(_short(part))
    notes = [note if len(own) == len(parts) else f"{listed(own, 2, 60)}: {note}" for note, own in sources.items()]
    return (
        notes if len(notes) <= MAX_NOTES else [*notes[:MAX_NOTES], f"And {len(notes) - MAX_NOTES:,} more such notes."]
    )


def _add_temperatures(parts: list[Part], layout: Layout) -> None:
    """From the names, else from the comments at the top, unless an option says where they are."""
    if "temperatures" in layout.sources or layout.sources.get("control") == "T":
        return
    for part in parts:
        if "temperatures" not in part.states.values and (named := value_in_path(part.source, "T")) is not None:
            part.states.values["temperatures"] = np.full(len(part.states), named)
    headings = {part.heading for part in parts}
    if len(headings) > 1 and None not in headings and not any("temperatures" in part.states.values for part in parts):
        for part in parts:
            part.states.values["temperatures"] = np.full(len(part.states), part.heading)
    if 0 < len(lacking := [part for part in parts if "temperatures" not in part.states.values]) < len(parts):
        raise UserError(f"{lacking[0].source} has no temperature in its name, and the other files do")


def _check_values(parts: list[Part], layout: Layout) -> tuple[str, ...]:
    """Also turns the labels into 0 and 1, and gives their names."""
    names: tuple[str, ...] = ()
    if "labels" in layout.sources:
        labels, names = phase_labels([part.states.values["labels"] for part in parts], layout)
        for part, own in zip(parts, labels, strict=True):
            part.states.values["labels"] = own
    for part in parts:
        for kind, values in part.states.values.items():
            where = f"{part.source}, data.{kind}={layout.sources[kind]}" if kind in layout.sources else part.source
            check_values(kind, values, where, may_be_missing=layout.missing == "drop")
    return names


def _join(parts: list[Part], layout: Layout, notes: list[str]) -> States:
    """Of parts with as many sites."""
    shape, model = _common_shape(parts, layout, notes), next((part for part in parts if part.states.names), parts[0])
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
    return next((name for name, values in seen.items() if len(values) > 1 and name != layout.control), "")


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
