"""One file's spin states, and the values that go with them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.arrays import BINARY, open_arrays
from spinbayes.reading.text import read_table

# Names that say a column is no spin, even where its values could be.
_TELLING = {
    "labels": r"labels?|phases?|class|target|y",
    "temperatures": r"T|temps?|temperatures?",
    "energies": r"E|energy|energies",
}
_VALUES_PER_CHUNK = 2**22


def to_spins(packed: np.ndarray, n_sites: int) -> np.ndarray:
    """Packed bits, [state, byte], as int8 ±1, [state, site]."""
    spins = np.unpackbits(packed, axis=1, count=n_sites).view(np.int8)
    spins *= 2
    spins -= 1
    return spins


@dataclass
class States:
    bits: np.ndarray  # [state, byte]; a set bit is spin up
    shape: tuple[int, ...]  # of one state, as the file has it
    values: dict[str, np.ndarray] = field(default_factory=dict)  # labels, temperatures, energies: each [state]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_spins(cls, spins: np.ndarray, shape: tuple[int, ...], values: dict[str, np.ndarray]) -> Self:
        """From ±1 in [state, ...]."""
        return cls(np.packbits(spins.reshape(len(spins), -1) > 0, axis=1), shape, values)

    def __len__(self) -> int:
        return len(self.bits)

    @property
    def n_spins(self) -> int:
        return math.prod(self.shape)

    def flat_spins(self, rows: np.ndarray | slice) -> np.ndarray:
        """int8 ±1, [row, spin]."""
        return to_spins(self.bits[rows], self.n_spins)

    def spins(self, rows: np.ndarray | slice) -> np.ndarray:
        """int8 ±1, [row, *shape]."""
        return self.flat_spins(rows).reshape(-1, *self.shape)

    def column(self, kind: str, rows: np.ndarray) -> np.ndarray | None:
        """Of the `values`, if that kind is among them."""
        return self.values[kind][rows] if kind in self.values else None


@dataclass(frozen=True)
class Layout:
    """What the user has said of a file's contents."""

    named: dict[str, str]  # from "labels", "temperatures" or "energies" to an array or column
    spins: str | None = None
    ignore: tuple[str, ...] = ()
    size: int | None = None


def read_states(path: Path, layout: Layout) -> States:
    if path.suffix.lower() in (".pkl", ".pickle", ".pt", ".pth"):
        raise UserError(f"{path} is a pickle, and opening one can run code. Save it as .npy, or use data=mehta.")
    return _from_arrays(path, layout) if path.suffix.lower() in BINARY else _from_text(path, layout)


def _look_up(path: Path, layout: Layout, available: list[str]) -> None:
    for option, name in [*layout.named.items(), *(("ignore", name) for name in layout.ignore)]:
        if available.count(name) != 1:
            listed = ", ".join(available if len(available) < 9 else [*available[:4], "…", *available[-3:]])
            raise UserError(
                f"data.{option}={name} is not a file, nor one array or column of {path}, which has {listed}"
            )


def _from_arrays(path: Path, layout: Layout) -> States:
    with open_arrays(path) as arrays:
        _look_up(path, layout, list(arrays))
        free = {name: array for name, array in arrays.items() if name not in [*layout.named.values(), *layout.ignore]}
        tables = [name for name, array in free.items() if len(array.shape) > 1 and _is_numeric(array)]
        if layout.spins:
            tables = [name for name in tables if name == layout.spins]
        elif len(tables) > 1:
            tables = [
                name
                for name in tables
                if np.isin(free[name][:1], (-1, 0, 1)).all() and math.prod(free[name].shape[1:]) > 1
            ]
        if len(tables) != 1:
            holds = ", ".join(f"{name} {array.dtype}{list(array.shape)}" for name, array in arrays.items())
            if tables:
                raise UserError(f"{path} holds {holds}. Say which has the spins with data.spins=NAME.")
            raise UserError(f"{path} has no array {layout.spins or 'of spin states'}. It holds {holds or 'nothing'}.")
        spins = free[tables[0]]
        states = _pack(spins, _rows_per_state(spins.shape, layout.size), lambda row, _: f"{path}, row {row}", "")
        for kind, name in layout.named.items():
            values = as_column(arrays[name], f"{path}: {name}")
            states.values[kind] = np.repeat(values, len(states.bits)) if len(values) == 1 else values
        return states


def _from_text(path: Path, layout: Layout) -> States:
    table = read_table(path, ignore=layout.ignore)
    names, n_rows = table.names, len(table.values)
    _look_up(path, layout, names)
    kept = [index for index, name in enumerate(names) if name not in [*layout.named.values(), *layout.ignore]]
    notes = []
    first = table.values[:, 0].astype(float)
    if 0 in kept and n_rows > 2 and first[0] in (0, 1) and np.all(np.diff(first) == 1):
        kept.remove(0)
        notes.append(f"The first column of {path.name} numbers the rows, and was left out.")
    for kind, pattern in _TELLING.items():
        # Spins may be lettered a, b, c, …, so a single letter tells only among longer names.
        lettered = all(len(names[index]) == 1 for index in kept)
        for name in (names[index] for index in kept if not lettered):
            if re.fullmatch(pattern, name, re.IGNORECASE):
                raise UserError(f"{path} has a column {name}. Use it with data.{kind}={name}, or data.ignore=[{name}]")
    if not kept:
        raise UserError(f"{path} has no column left for the spins")

    spins = table.values if len(kept) == len(names) else table.values[:, kept]
    height = spins.shape[1] if table.in_square_blocks and not layout.size else _rows_per_state(spins.shape, layout.size)
    states = _pack(
        spins,
        height,
        lambda row, column: f"{path}, line {table.lines[row]}, {names[kept[column]] or 'first column'}",
        " If that column is not a spin, name it in data.labels, data.temperatures, data.energies or data.ignore.",
    )
    states.values = {kind: table.values[:, names.index(name)].astype(float) for kind, name in layout.named.items()}
    states.notes = notes
    return states


def _is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biuf"


def _rows_per_state(shape: tuple[int, ...], size: int | None) -> int:
    """With `data.size=L`, rows of L values are the rows of L × L states."""
    return size if size and shape[1:] == (size,) else 1


def _pack(spins: Any, rows_per_state: int, place: Callable[[int, int], str], advice: str) -> States:
    """Checks that [row, ...] holds only 0/1 or only ±1, a chunk at a time, and packs it into bits."""
    n_rows, width = spins.shape[0], math.prod(spins.shape[1:])
    if not n_rows or not width or n_rows % rows_per_state:
        raise UserError(f"{place(max(n_rows - 1, 0), 0)}: {n_rows} rows of {width} values do not make whole states")
    step = max(1, _VALUES_PER_CHUNK // (width * rows_per_state)) * rows_per_state
    down, packed = None, []
    for start in range(0, n_rows, step):
        chunk = spins[start : start + step].reshape(-1, width)
        up = chunk == 1
        if down is None and not up.all():
            down = -1 if np.count_nonzero(chunk == -1) > np.count_nonzero(chunk == 0) else 0
        if not (valid := up | (chunk == down)).all():
            row, column = np.argwhere(~valid)[0]
            raise UserError(
                f"{place(start + row, column)}: {chunk[row, column]:g} is not a spin; the others are {down} and 1."
                + advice
            )
        packed.append(np.packbits(up.reshape(-1, width * rows_per_state), axis=1))
    shape = (rows_per_state, width) if rows_per_state > 1 else tuple(side for side in spins.shape[1:] if side > 1)
    return States(np.concatenate(packed), shape or (1,))


def as_column(array: Any, what: str) -> np.ndarray:
    """A column, a row or a single number, as [value]."""
    if not _is_numeric(array):
        raise UserError(f"{what} holds {array.dtype}, not numbers")
    if sum(side > 1 for side in array.shape) > 1:
        raise UserError(
            f"{what} has shape {list(array.shape)}, and should be one column or one line of numbers. "
            "If its commas are decimal marks, save it with points."
        )
    return np.asarray(array[()], float).ravel()


def read_column(path: Path, kind: str) -> np.ndarray:
    """A file that holds only labels, temperatures or energies: [value]."""
    if path.suffix.lower() in BINARY:
        with open_arrays(path) as arrays:
            if len(arrays) != 1:
                raise UserError(f"data.{kind}={path} should hold one array, and holds {', '.join(arrays) or 'none'}")
            return as_column(next(iter(arrays.values())), str(path))
    table = read_table(path, digits_are_cells=kind == "labels")
    if table.values.shape[1] == 2 and table.names[0] == "":  # how pandas and R head a column of row numbers
        return as_column(table.values[:, 1], str(path))
    return as_column(table.values, str(path))
