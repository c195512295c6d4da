"""All the states that `data.path` names, joined into one collection for each size."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.account import details
from spinbayes.reading.array_files import open_arrays
from spinbayes.reading.axes import Evidence
from spinbayes.reading.from_arrays import ArrayFile
from spinbayes.reading.from_tables import part_of_table
from spinbayes.reading.given import check_values
from spinbayes.reading.joining import join
from spinbayes.reading.labels import as_phases
from spinbayes.reading.layout import Layout
from spinbayes.reading.levels import recode
from spinbayes.reading.names import value_in_path
from spinbayes.reading.parts import Part
from spinbayes.reading.sources import File, FileSearch
from spinbayes.reading.states import States
from spinbayes.reading.values import read_values
from spinbayes.reading.words import listed, sides

MAX_NOTES = 40  # on single files


def read_collections(pattern: str, layout: Layout) -> tuple[list[States], list[str]]:
    """By rising size, and with notes on all that was skipped or assumed."""
    layout.check()
    with ExitStack() as archives:
        side_files = _side_files(pattern, layout)

        def holds_values(file: File) -> bool:
            is_named = isinstance(file, Path) and any(map(file.samefile, side_files.values()))
            return is_named or (file.name in layout.sources.values() and file.is_file())

        search = FileSearch(pattern, holds_values, archives)
        side_files = {
            kind: own for kind, own in side_files.items() if not _lies_beside(layout.sources[kind], search.files)
        }
        parts, notes = _read_parts(search.files, layout, side_files)
    notes = [recode(parts, layout), *_notes_on(parts), *notes, *search.notes]
    _add_temperatures(parts, layout)
    label_names = _check_values(parts, layout)
    by_size = defaultdict(list)
    for part in parts:
        values = part.states.values  # in one order, since a run knows them by their hash
        part.states.values = dict(sorted(values.items(), key=lambda own: own[0] in side_files))
        by_size[part.states.n_spins].append(part)
    joined = [join(by_size[size], layout, notes, len(by_size) > 1) for size in sorted(by_size)]
    collections = [replace(states, label_names=label_names) for states in joined]
    for states in collections:
        notes += [f"{sides(states.shape)}: " * (len(collections) > 1) + line for line in details(states)]
    if len(parts) > 1:
        notes.insert(0, f"Joined {len(parts):,} sources: {listed((_short(part) for part in parts), width=60)}.")
    return collections, list(dict.fromkeys(notes))


def _side_files(pattern: str, layout: Layout) -> dict[str, Path]:
    """The files of values that options name, in the working directory or else in the data's folder."""
    found: dict[str, Path] = {}
    for kind, name in layout.sources.items():
        for path in (Path(pattern).expanduser() / name, Path(name).expanduser()):
            if path.is_file():
                found[kind] = path
    return found


def _lies_beside(name: str, files: list[File]) -> bool:
    """Whether each of several folders has its own file of that name."""
    folders: dict[str, Any] = {str(file.parent): file.parent for file in files}
    return len(folders) > 1 and not Path(name).is_absolute() and all((own / name).is_file() for own in folders.values())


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
    return notes[:MAX_NOTES] + [f"And {len(notes) - MAX_NOTES:,} more such notes."] * (len(notes) > MAX_NOTES)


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
        labels, names = as_phases([part.states.values["labels"] for part in parts], layout)
        for part, own in zip(parts, labels, strict=True):
            part.states.values["labels"] = own
    for part in parts:
        for kind, values in part.states.values.items():
            where = f"{part.source}, data.{kind}={layout.sources[kind]}" if kind in layout.sources else part.source
            check_values(kind, values, where, may_be_missing=layout.missing == "drop")
    return names
