"""The labels, temperatures, energies, control values and counts that go with the states."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.array_files import open_arrays
from spinbayes.reading.arrays import Arrays
from spinbayes.reading.cells import STRAY_REMEDY, Cells
from spinbayes.reading.coding import level_of
from spinbayes.reading.header import Comments
from spinbayes.reading.labels import from_one_hot
from spinbayes.reading.layout import Layout
from spinbayes.reading.names import value_in_path
from spinbayes.reading.sources import MAX_UNPACKED_BYTES, File
from spinbayes.reading.table_files import read_table
from spinbayes.reading.tables import Content, Table
from spinbayes.reading.words import is_number, listed, plain

NUMBERS = Content(MAX_UNPACKED_BYTES, MAX_UNPACKED_BYTES // 2, Comments(("#", "%", "//", "!"), around_spins=True))
# Names that say what a column is, even where its values could be spins.
TELLING = {
    "labels": re.compile(r"labels?|phases?|class|target|y", re.IGNORECASE),
    "temperatures": re.compile(r"T|temps?|temperatures?", re.IGNORECASE),
    "energies": re.compile(r"E|energy|energies", re.IGNORECASE),
    "counts": re.compile(
        r"counts?|(n_|num_)?occurrences|freq(uency)?|multiplicity|shots|hist|weights?|probabilit(y|ies)", re.IGNORECASE
    ),
}
_WHOLE_STATE = re.compile(r"[01][01 ]+[01]|[+-]{3,}")


def is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biuf"


def array_values(arrays: Arrays, name: str, kind: str, where: object) -> np.ndarray:
    """Floats in the array's shape; labels may be words."""
    array = arrays.by_name[name]
    require_memory(16 * np.prod(array.shape, dtype=float), f"{where}: {name}", "")
    values = np.asarray(array[()])
    values = values.T if arrays.is_reversed else values
    if is_numeric(values):
        return from_one_hot(values.astype(float)) if kind == "labels" else values.astype(float)
    if kind != "labels" or values.dtype.kind not in "SUO":
        raise UserError(f"{where}: {name} holds {values.dtype}, not numbers")
    return _levels(
        np.array([own.decode(errors="replace") if isinstance(own, bytes) else str(own) for own in values.flat], object),
        (),
    )


def _levels(words: np.ndarray, missing: tuple[str, ...]) -> np.ndarray:
    codes, distinct = pd.factorize(words)
    return np.array([level_of(word, missing) for word in distinct], object)[codes]


def column_values(table: Table, positions: list[int], kind: str, layout: Layout) -> np.ndarray:
    """[row, position] of floats; labels may be words. A missing value is refused, unless its row is to be dropped."""
    cells = Cells.from_table(table, positions, layout, by_program=True)
    shape, name = cells.frame.shape, table.name(positions[0])
    cells.frame = pd.DataFrame(
        {name: cells.frame.to_numpy().ravel()}, table.places.repeat(len(positions)), dtype=object
    )
    if (gaps := cells.is_missing(name)).any() and layout.missing != "drop":
        raise UserError(f"{cells.where(gaps, name)}: the value is missing. data.missing=drop leaves such rows out.")
    if kind == "labels":
        return _levels(cells.frame[name].to_numpy(), ()).reshape(shape)
    return cells.only_numbers(name, STRAY_REMEDY).reshape(shape)


def without_row_labels(table: Table, used: list[int]) -> None:
    """Leaves out a first column that only numbers or names the rows, and empty ones in front."""
    while len(table.names) > 1 and (first := min(table.names)) not in used:
        words, codes = table.blocks[0]
        if not table.has_no_name(first) and words[codes[0, first]].strip(" +")[:1] not in ("0", "1", ""):
            return
        cells = pd.Index(table.column(first))
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        is_step = np.diff(numbers) == 1
        are_labels = not (numbers % 1 > 0).any() and (cells.is_unique or is_step.mean() > 0.7)
        if len(table) > 2 and numbers[0] in (0, 1) and is_step.all():
            if not table.has_no_name(first) and table.has_no_name(max(table.names)):  # R's table, in a spreadsheet
                raise UserError(f"{table.source} has no name for its last column. The header may be shifted by one.")
            table.leave_out(first, "numbers the rows, and was left out")
        elif not table.has_header and not any(map(str.strip, cells)):
            table.leave_out(first, "is empty, and was left out")
        elif table.has_no_name(first) and are_labels and not holds_whole_states(table, first):
            table.leave_out(first, "has no name, so it was left out as the rows' labels")
        else:
            return


def holds_whole_states(table: Table, position: int) -> bool:
    """Whether each cell is a string of spins, such as 0110 or +--+."""
    words, codes = table.blocks[0]
    first = [word.strip() for word in words[codes[:50, position]]]
    return len(set(map(len, first))) == 1 and all(map(_WHOLE_STATE.fullmatch, first))


def read_values(file: File, kind: str, layout: Layout, files: Sequence[File] = ()) -> tuple[np.ndarray, list[str]]:
    """From a file of their own, with notes on it. A column with the names of the states' `files` gives their order."""
    with open_arrays(file) as arrays:
        if arrays:
            name = _one_of(list(arrays.by_name), kind, file, "array")
            unused = [own for own in arrays.by_name if own != name]
            return array_values(arrays, name, kind, file), [f"Not used: {listed(unused)}."] * bool(unused)
    table = read_table(file, (), replace(layout, sheet=None, header=None, skip_lines=0), NUMBERS)
    order = _order_of_files(table, files)
    if table.has_header:
        without_row_labels(table, [])
    return _values_of_table(table, kind, layout)[order], table.notes


def _order_of_files(table: Table, files: Sequence[File]) -> np.ndarray | slice:
    """Its rows in the order of the files, if its first column names those. That column is then left out."""
    if len(files) < 2 or len(table.names) < 2:
        return slice(None)
    first = min(table.names)
    keys = [PurePath(plain(word)).name for word in table.column(first)]
    for names in ([file.name for file in files], [file.stem for file in files]):
        if sum(name in keys[:100] and not is_number(name) for name in names[:100]):
            if sorted(keys) != sorted(set(names)) or len(keys) != len(names):
                raise UserError(
                    f"{table.source} should name each file once, unlike {listed(set(keys) ^ set(names) or keys)}"
                )
            table.leave_out(first, "names the files, and its rows were matched to them")
            return pd.Index(keys).get_indexer(names)
    return slice(None)


def _values_of_table(table: Table, kind: str, layout: Layout) -> np.ndarray:
    positions, names = list(table.names), list(table.names.values())
    if kind == "labels" and len(positions) == 2 < len(table) and not _told(names, kind):
        hot = from_one_hot(column_values(table, positions, kind, layout))
        is_named = table.has_header and hot.ndim == 1
        return np.array(list(map(level_of, names)), object)[hot.astype(int)] if is_named else hot
    if table.has_header and len(positions) > 1 and not all(map(is_number, names)):
        name = _one_of(names, kind, table.source, "column")
        table.notes.append(f"Not used: {listed(own for own in names if own != name)}.")
        positions = [positions[names.index(name)]]
    if kind == "labels" and len(positions) == 1 and holds_whole_states(table, positions[0]):
        return _levels(np.array(list("".join(table.column(positions[0])).replace(" ", "")), object), ())
    if len(positions) == 2 < len(table):
        raise UserError(
            f"{table.source} has two columns, and should be one column or one line of numbers. If its commas are "
            "decimal marks, set data.decimal=comma."
        )
    return column_values(table, positions, kind, layout)


def _told(names: Any, kind: str) -> list[str]:
    return [name for name in names if kind in TELLING and TELLING[kind].fullmatch(name)]


def _one_of(names: list[str], kind: str, file: object, what: str) -> str:
    found = names if len(names) == 1 else _told(names, kind)
    if len(found) != 1:
        raise UserError(f"data.{kind}={file} should hold one {what}, and holds {listed(names) or 'none'}")
    return found[0]


def outside_values(file: File, source: str, kind: str, layout: Layout) -> tuple[np.ndarray, list[str]] | None:
    """Those that are not in the states' `file`: in another, or in the path of their `source`."""
    name = layout.sources[kind]
    folder: Any = file.parent
    if (other := Path(name) if Path(name).is_absolute() else folder / name).is_file():
        values, notes = read_values(other, kind, layout)
        return values, [f"{other.name}: {note}" for note in notes]
    if kind == "labels" and name == "folder":
        return np.array([level_of(PurePath(str(file)).parent.name)], object), []
    if kind in ("temperatures", "control") and (value := value_in_path(source, name)) is not None:
        return np.array([value]), []
    return None
