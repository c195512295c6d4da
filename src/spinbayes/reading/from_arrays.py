"""States from the arrays of a binary file."""

import math
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.advice import too_many_values
from spinbayes.reading.arrays import Arrays
from spinbayes.reading.axes import Evidence, arrange
from spinbayes.reading.coding import TooManyValues, code_array
from spinbayes.reading.layout import MAX_STATES, Layout
from spinbayes.reading.parts import Part
from spinbayes.reading.sources import File
from spinbayes.reading.values import TELLING, array_values, is_numeric, outside_values
from spinbayes.reading.words import is_positional, listed, natural_order, nearest, option

_SAMPLED_VALUES = 2**16


def parts_of_arrays(file: File, arrays: Arrays, layout: Layout, evidence: Evidence) -> list[Part]:
    """One for each array of spins."""
    chosen = _spin_arrays(file, arrays, layout)
    evidence = replace(
        evidence, is_column_major=arrays.is_column_major, is_one_of_many=evidence.is_one_of_many or len(chosen) > 1
    )
    used = set(chosen)
    parts = [_part(file, arrays, name, chosen, layout, evidence, used) for name in chosen]
    if unused := [name for name in arrays.by_name if name not in used]:
        parts[0].notes.append(
            f"The spins are in {listed(chosen, 3)}. Not used, since no option names them: {listed(unused)}."
        )
    if arrays.unread:
        parts[0].notes.append(f"Skipped as no array of numbers: {listed(arrays.unread)}.")
    return parts


def _shape(arrays: Arrays, name: str) -> tuple[int, ...]:
    return tuple(arrays.by_name[name].shape[:: -1 if arrays.is_reversed else 1])


def _sample(array: Any) -> np.ndarray:
    """Its distinct values in a corner."""
    index, room = [], _SAMPLED_VALUES
    for side in reversed(array.shape):
        index.append(slice(min(side, room)))
        room = max(1, room // side)
    values = np.unique(array[tuple(reversed(index))])
    return values[values == values]


def _spin_arrays(file: File, arrays: Arrays, layout: Layout) -> list[str]:
    named = {own.strip("/") for own in (*layout.sources.values(), *layout.ignore)}
    free = {name: own for name, own in arrays.by_name.items() if is_numeric(own) and math.prod(own.shape) > 1}
    free = {name: own for name, own in free.items() if not named & {name, PurePosixPath(name).name}}
    holds = listed(
        [*(f"{name} {own.dtype}{list(_shape(arrays, name))}" for name, own in arrays.by_name.items()), *arrays.unread],
        12,
        80,
    )
    if layout.spins and not arrays.is_image:
        pattern = layout.spins.strip("/")
        found = [pattern] if pattern in free else [name for name in free if fnmatchcase(name, pattern)]
        if not found:
            raise UserError(f"{file} has no array {layout.spins}. It holds {holds or 'nothing'}.")
        return sorted(found, key=natural_order)

    def n_axes(name: str) -> int:
        return sum(side > 1 for side in free[name].shape)

    found = [name for name in free if len(free[name].shape) > 1 or len(arrays.by_name) == 1]
    for is_likely in (
        lambda name: n_axes(name) > 1,
        lambda name: len(layout.axes or ()) in (n_axes(name), len(free[name].shape)),
        lambda name: len(_sample(free[name])) <= MAX_STATES,
    ):
        found = found if len(found) < 2 else list(filter(is_likely, found)) or found
    if len(found) > 1:  # a mask or a matrix of bonds has two values too, so only the largest is believed
        binary = [name for name in found if np.isin(_sample(free[name]), (-1, 0, 1)).all()]
        binary = binary or [name for name in found if len(_sample(free[name])) == 2]
        largest = max(math.prod(free[name].shape) for name in found)
        found = binary if len(binary) == 1 and math.prod(free[binary[0]].shape) == largest else found
    if not found:
        raise UserError(f"{file} has no array of spin states. It holds {holds or 'nothing'}.")
    if len(found) > 1:
        raise UserError(
            f"{file} holds {holds}. Say which has the spins, as in {option('spins', found[0])}. "
            "A pattern with * joins several."
        )
    return found


def _find(arrays: Arrays, name: str, spins: str, others: list[str]) -> str | None:
    """The nearest array of that name: an attribute of the spins, else in their group, and so on upwards."""
    if name.startswith("/"):
        return name[1:] if name[1:] in arrays.by_name else None
    for group in (PurePosixPath(spins), *PurePosixPath(spins).parents):
        if (path := str(group / name)) in arrays.by_name:
            return path
    # Elsewhere it may be another run's, unless no other array there is shaped like the spins.
    elsewhere = [own for own in arrays.by_name if own.endswith(f"/{name}")]
    return elsewhere[0] if len(elsewhere) == 1 and not others else None


def _part(
    file: File, arrays: Arrays, name: str, chosen: list[str], layout: Layout, evidence: Evidence, used: set[str]
) -> Part:
    array, notes, values = arrays.by_name[name], [], {}
    source = str(file) if len(arrays.by_name) == 1 else f"{file}/{name}"
    n_axes, shape = len(array.shape), _shape(arrays, name)
    rivals = [
        own
        for own, other in arrays.by_name.items()
        if own != name and n_axes > 1 and other.shape[1:] == array.shape[1:]
    ]
    columns = {
        f"column{k}": k
        for k in range(
            shape[1] if n_axes == 2 and any(map(is_positional, [*layout.sources.values(), *layout.ignore])) else 0
        )
    }
    is_reversed = arrays.is_reversed
    if columns:
        require_memory(2 * math.prod(shape) * array.dtype.itemsize, source, "Split it into several files.")
        array, is_reversed = array[()].T if is_reversed else array[()], False

    def unknown(key: str, wanted: str) -> UserError:
        return UserError(
            f"data.{key}={wanted} is not a file, nor an array of {source}. {nearest(wanted, arrays.by_name)}"
        )

    for kind, wanted in layout.sources.items():
        if path := _find(arrays, wanted, name, rivals):
            values[kind] = array_values(arrays, path, kind, file)
            used.add(path)
        elif wanted in columns:
            values[kind] = array[:, columns.pop(wanted)].astype(float)
        elif outside := outside_values(file, name if len(arrays.by_name) > 1 else "", kind, layout):
            values[kind] = outside[0]
            notes += outside[1]
        else:
            raise unknown(kind, wanted)
    for wanted in layout.ignore:
        if columns.pop(wanted, None) is not None:
            notes.append(f"Ignored: {wanted}.")
        elif not _find(arrays, wanted, name, []):
            raise unknown("ignore", wanted)
    if columns:
        array = array[:, list(columns.values())]

    def locate(row: int, rest: int) -> tuple[str, str | None]:
        column = list(columns)[rest] if columns else f"column{rest}"
        return f"{source}, row {row}" + f", {column}" * (n_axes == 2), column if n_axes == 2 else None

    try:
        coded = code_array(array, layout.na_values, source)
    except TooManyValues as error:
        raise too_many_values(error, locate) from None
    coded.codes = coded.codes.T if is_reversed else coded.codes
    if arrays.is_image and not layout.axes:
        arrangement = arrange(coded.codes.shape, replace(layout, axes=("state", "y", "x")), evidence, source)
    else:
        arrangement = arrange(coded.codes.shape, layout, replace(evidence, values=values), source)
    part = Part.of(source if len(chosen) > 1 else str(file), coded, arrangement, values, locate)
    part.notes += notes
    for path in arrays.by_name.keys() - used:
        short = PurePosixPath(path).name
        if not {path, short} & {own.strip("/") for own in layout.ignore} and _find(arrays, short, name, rivals) == path:
            _mind_unnamed(part, arrays.by_name[path], short)
    return part


def _mind_unnamed(part: Part, array: Any, name: str) -> None:
    """An array that no option names may still change what the states mean."""
    if not is_numeric(array) or math.prod(array.shape) != len(part.states) or len(_sample(array)) < 2:
        return
    if TELLING["counts"].fullmatch(name) and "counts" not in part.states.values:
        raise UserError(
            f"{part.source} has an array {name}. If it says how often each row was seen, set {option('counts', name)}: "
            "without their counts the rows give wrong couplings. An array that data.ignore names is left alone."
        )
    if TELLING["temperatures"].fullmatch(name) and name != "t" and "temperatures" not in part.states.values:
        part.states.unread_temperatures = name
