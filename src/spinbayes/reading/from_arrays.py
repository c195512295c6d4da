"""States from the arrays of a binary file."""

import math
from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.advice import COUNTS_MATTER, too_many_values
from spinbayes.reading.arrays import Arrays
from spinbayes.reading.axes import Evidence, arrange
from spinbayes.reading.coding import TooManyValues, code_array
from spinbayes.reading.layout import MAX_STATES, Layout
from spinbayes.reading.names import SCANNED
from spinbayes.reading.parts import Part
from spinbayes.reading.sources import File
from spinbayes.reading.values import TELLING, array_values, is_numeric, outside_values
from spinbayes.reading.words import is_positional, listed, natural_order, nearest, option

_SAMPLED_VALUES = 2**16


def _size(array: Any) -> int:
    return math.prod(array.shape)


def _sample(array: Any) -> np.ndarray:
    """Its distinct values in a corner."""
    index, room = [], _SAMPLED_VALUES
    for side in reversed(array.shape):
        index.append(slice(min(side, room)))
        room = max(1, room // max(side, 1))
    values = np.unique(array[tuple(reversed(index))])
    return values[values == values]


class ArrayFile:
    """Finds the arrays of spins among a file's arrays, and for each of them the values that go with it."""

    def __init__(self, file: File, arrays: Arrays, layout: Layout) -> None:
        self.file, self.arrays, self.layout, self.by_name = file, arrays, layout, arrays.by_name
        self.ignored = {name.strip("/") for name in layout.ignore}
        self.chosen = self._named_spins(layout.spins) if layout.spins and not arrays.is_image else self._likely_spins()
        self.used = set(self.chosen)
        self._n_alike = Counter(own.shape[1:] for own in self.by_name.values() if len(own.shape) > 1)
        self._paths = {kind: self._path_for_each(name) for kind, name in layout.sources.items()}
        self._n_served = Counter(path for paths in self._paths.values() for path in paths)
        last_names = {PurePosixPath(name).name for name in self.by_name} - self.ignored
        self._telling = sorted(own for own in last_names if SCANNED.fullmatch(own) or TELLING["counts"].fullmatch(own))

    def parts(self, evidence: Evidence) -> list[Part]:
        n_sources = max(evidence.n_sources, len(self.chosen))
        evidence = replace(evidence, is_column_major=self.arrays.is_column_major, n_sources=n_sources)
        parts = [self._part(number, evidence) for number in range(len(self.chosen))]
        if unused := [name for name in self.by_name if name not in self.used]:
            parts[0].notes.append(
                f"The spins are in {listed(self.chosen, 3)}. Not used, since no option names them: {listed(unused)}."
            )
        if self.arrays.unread:
            parts[0].notes.append(f"Skipped as no array of numbers: {listed(self.arrays.unread)}.")
        return parts

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.by_name[name].shape[:: -1 if self.arrays.is_reversed else 1])

    def _holds(self) -> str:
        described = (f"{name} {own.dtype}{list(self._shape(name))}" for name, own in self.by_name.items())
        return listed([*described, *self.arrays.unread], 12, 80) or "nothing"

    def _free(self) -> dict[str, Any]:
        """The arrays of numbers that no option has taken."""
        taken = self.ignored | {name.strip("/") for name in self.layout.sources.values()}
        numeric = {name: own for name, own in self.by_name.items() if is_numeric(own) and _size(own) > 1}
        return {name: own for name, own in numeric.items() if not taken & {name, PurePosixPath(name).name}}

    def _named_spins(self, pattern: str) -> list[str]:
        free, pattern = self._free(), pattern.strip("/")
        exact = [name for name in (pattern, pattern.replace(".", "/")) if name in free]  # as MATLAB names a field
        if not (found := exact[:1] or [name for name in free if fnmatchcase(name, pattern)]):
            raise UserError(f"{self.file} has no array {pattern}. It holds {self._holds()}.")
        return sorted(found, key=natural_order)

    def _likely_spins(self) -> list[str]:
        free = self._free()

        def n_axes(name: str) -> int:
            return sum(side > 1 for side in free[name].shape)

        found = [name for name in free if len(free[name].shape) > 1 or len(self.by_name) == 1]
        if not found:
            raise UserError(f"{self.file} has no array of spin states. It holds {self._holds()}.")
        for is_likely in (
            lambda name: n_axes(name) > 1,
            lambda name: len(self.layout.axes or ()) in (n_axes(name), len(free[name].shape)),
            lambda name: len(_sample(free[name])) <= MAX_STATES,
        ):
            found = found if len(found) < 2 else list(filter(is_likely, found)) or found
        if len(found) == 1:
            return found
        # A mask or a matrix of bonds has two values too, so only the largest array is believed.
        largest = max(found, key=lambda name: _size(free[name]))
        binary = [name for name in found if np.isin(_sample(free[name]), (-1, 0, 1)).all()]
        if (binary or [name for name in found if len(_sample(free[name])) == 2]) != [largest]:
            raise UserError(
                f"{self.file} holds {self._holds()}. Say which has the spins, as in {option('spins', largest)}. "
                "A pattern with * joins several."
            )
        return [largest]

    def _nearest(self, name: str, spins: str) -> str | None:
        """The array of that name: an attribute of the spins, else in their group, and so on upwards."""
        if name.replace(".", "/") in self.by_name and "." in name:  # as MATLAB names a field
            return name.replace(".", "/")
        if name.startswith("/"):
            return name[1:] if name[1:] in self.by_name else None
        for group in (PurePosixPath(spins), *PurePosixPath(spins).parents):
            if (path := str(group / name)) in self.by_name:
                return path
        if self._n_alike[self.by_name[spins].shape[1:]] > 1:  # one from elsewhere may be another run's
            return None
        elsewhere = [own for own in self.by_name if own.endswith(f"/{name}")]
        return elsewhere[0] if len(elsewhere) == 1 else None

    def _path_for_each(self, name: str) -> list[str | None]:
        """Of the arrays of spins. A pattern's matches pair up with those in natural order."""
        matches: list[Any] = [own for own in self.by_name if "*" in name and fnmatchcase(own, name.strip("/"))]
        if len(matches) == len(self.chosen):
            return sorted(matches, key=natural_order)
        return [self._nearest(name, spins) for spins in self.chosen]

    def _values(self, kind: str, path: str, number: int) -> np.ndarray:
        """An array that serves several arrays of spins has one value for each, or one for each control value."""
        values, n_parts = array_values(self.arrays, path, kind, self.file), len(self.chosen)
        self.used.add(path)
        if self._n_served[path] == 1 or values.size == 1 or "control" in (self.layout.axes or ()):
            return values
        if values.size != n_parts:
            raise UserError(
                f"{self.file}: {path} has {values.size:,} values, and would serve each of {n_parts:,} arrays of spins. "
                f"Give each its own, with a pattern in data.{kind} as in data.spins."
            )
        return values.ravel()[number : number + 1]

    def _part(self, number: int, evidence: Evidence) -> Part:
        name, layout = self.chosen[number], self.layout
        source = str(self.file) if len(self.by_name) == 1 else f"{self.file}/{name}"
        array, is_reversed, is_matrix = self.by_name[name], self.arrays.is_reversed, len(self._shape(name)) == 2
        columns: dict[str, int] = {}  # those of a matrix that are left for the spins, once an option takes one
        if is_matrix and any(map(is_positional, [*layout.sources.values(), *layout.ignore])):
            require_memory(2 * _size(array) * array.dtype.itemsize, source, "Split it into several files.")
            array, is_reversed = array[()].T if is_reversed else array[()], False
            columns = {f"column{k}": k for k in range(array.shape[1])}

        def unknown(key: str, wanted: str) -> UserError:
            hint = nearest(wanted, self.by_name)
            return UserError(f"data.{key}={wanted} is not a file, nor an array of {source}. {hint}")

        values, notes = {}, []
        for kind, wanted in layout.sources.items():
            if path := self._paths[kind][number]:
                values[kind] = self._values(kind, path, number)
            elif wanted in columns:
                values[kind] = array[:, columns.pop(wanted)].astype(float)
            elif outside := outside_values(self.file, source, kind, layout):
                values[kind] = outside[0]
                notes += outside[1]
            else:
                raise unknown(kind, wanted)
        for wanted in layout.ignore:
            if columns.pop(wanted, None) is not None:
                notes.append(f"Ignored: {wanted}.")
            elif wanted.strip("/") not in self.by_name and not self._nearest(wanted, name):
                raise unknown("ignore", wanted)

        def locate(row: int, rest: int) -> tuple[str, str | None]:
            column = list(columns)[rest] if columns else f"column{rest}"
            return (f"{source}, row {row}, {column}", column) if is_matrix else (f"{source}, row {row}", None)

        try:
            coded = code_array(array[:, list(columns.values())] if columns else array, layout.na_values, source)
        except TooManyValues as error:
            raise too_many_values(error, locate) from None
        coded.codes = coded.codes.T if is_reversed else coded.codes
        if self.arrays.is_image and not layout.axes:
            layout = replace(layout, axes=("state", "y", "x"))
        arrangement = arrange(coded.codes.shape, layout, replace(evidence, values=values), source)
        part = Part.of(source, coded, arrangement, values, locate)
        part.notes += notes
        self._mind_unnamed(part, name)
        return part

    def _mind_unnamed(self, part: Part, spins: str) -> None:
        """An array that no option names may still change what the states mean."""
        for name in self._telling:
            path = self._nearest(name, spins)
            if not path or path in self.used or path in self.ignored or not is_numeric(array := self.by_name[path]):
                continue
            if SCANNED.fullmatch(name):
                part.unread_settings[name] = set(_sample(array).tolist())
            elif _size(array) == len(part.states) and len(_sample(array)) > 1 and not self.layout.counts:
                raise UserError(
                    f"{part.source} has an array {name}. If it says how often each row was seen, set "
                    f"{option('counts', name)}: {COUNTS_MATTER}. An array that data.ignore names is left alone."
                )
