"""The labels, temperatures, energies, control values and counts that go with the states."""

import re
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.arrays import Arrays, open_arrays
from spinbayes.reading.cells import Cells
from spinbayes.reading.coding import level_of, rising, spelt
from spinbayes.reading.header import Comments
from spinbayes.reading.layout import Layout
from spinbayes.reading.names import value_in_path
from spinbayes.reading.sources import MAX_UNPACKED_BYTES, File
from spinbayes.reading.tables import Content, Table, read_table
from spinbayes.reading.words import listed, option

NUMBERS = Content(MAX_UNPACKED_BYTES, MAX_UNPACKED_BYTES // 2, Comments(("#", "%", "//", "!")), is_numeric=True)
# Names that say what a column is, even where its values could be spins.
TELLING = {
    "labels": re.compile(r"labels?|phases?|class|target|y", re.IGNORECASE),
    "temperatures": re.compile(r"T|temps?|temperatures?", re.IGNORECASE),
    "energies": re.compile(r"E|energy|energies", re.IGNORECASE),
    "counts": re.compile(r"counts?|(num_)?occurrences|freq(uency)?|multiplicity|shots", re.IGNORECASE),
}


def is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biuf"


def array_values(arrays: Arrays, name: str, kind: str, where: object) -> np.ndarray:
    """Floats in the array's shape; labels may be words."""
    array = arrays.by_name[name]
    require_memory(16 * np.prod(array.shape, dtype=float), f"{where}: {name}", "")
    values = np.asarray(array[()])
    values = values.T if arrays.is_reversed else values
    if is_numeric(values):
        return values.astype(float)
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
    return cells.only_numbers(name, "Correct it, or add it to data.na_values=[…] if it marks a missing value.").reshape(
        shape
    )


def without_row_labels(table: Table, used: list[int]) -> None:
    """Leaves out a first column that only numbers or names the rows."""
    while len(table.names) > 1 and (first := min(table.names)) not in used:
        if not table.has_no_name(first) and table.blocks[0].words[table.blocks[0].codes[0, first]].strip()[:1] not in (
            "0",
            "1",
        ):
            return
        words = pd.Index(table.column(first))
        numbers = pd.to_numeric(words, errors="coerce").to_numpy(float)
        is_step = np.diff(numbers) == 1
        if len(table) > 2 and numbers[0] in (0, 1) and is_step.all():
            table.leave_out(first, "numbers the rows, and was left out")
        elif table.has_no_name(first) and not (numbers % 1 > 0).any() and (words.is_unique or is_step.mean() > 0.7):
            table.leave_out(first, "has no name, so it was left out as the rows' labels")
        else:
            return


def read_values(file: File, kind: str, layout: Layout) -> tuple[np.ndarray, list[str]]:
    """From a file of their own, with notes on it."""
    with open_arrays(file) as arrays:
        if arrays:
            name = _one_of(list(arrays.by_name), kind, file, "array")
            unused = [own for own in arrays.by_name if own != name]
            return array_values(arrays, name, kind, file), [f"Not used: {listed(unused)}."] * bool(unused)
    table = read_table(file, (), replace(layout, sheet=None, header=None, skip_lines=0), NUMBERS)
    if table.has_header:
        without_row_labels(table, [])
    positions = list(table.names)
    if (
        table.has_header
        and len(positions) > 1
        and (kind != "labels" or len(positions) > 2 or _told(table.names.values(), kind))
    ):
        name = _one_of(list(table.names.values()), kind, file, "column")
        table.notes.append(f"Not used: {listed(own for own in table.names.values() if own != name)}.")
        positions = [position for position in positions if table.names[position] == name]
    if (
        kind == "labels"
        and len(positions) == 1
        and all(map(re.compile("[01]{2,}").fullmatch, words := table.column(positions[0])))
    ):
        return np.array(list("".join(words)), float), table.notes
    if len(positions) == 2 < len(table) and kind != "labels":
        raise UserError(
            f"{file} has two columns, and should be one column or one line of numbers. If its commas are decimal "
            "marks, set data.decimal=comma."
        )
    return column_values(table, positions, kind, layout), table.notes


def _told(names: Any, kind: str) -> list[str]:
    return [name for name in names if kind in TELLING and TELLING[kind].fullmatch(name)]


def _one_of(names: list[str], kind: str, file: File, what: str) -> str:
    found = names if len(names) == 1 else _told(names, kind)
    if len(found) != 1:
        raise UserError(f"data.{kind}={file} should hold one {what}, and holds {listed(names) or 'none'}")
    return found[0]


def outside_values(file: File, dataset: str, kind: str, layout: Layout) -> tuple[np.ndarray, list[str]] | None:
    """Those that are not in the states' `file`: in another, or in its name or its folder's."""
    name = layout.sources[kind]
    folder: Any = file.parent
    for other in (Path(name).expanduser(), folder / name):
        if other.is_file():
            values, notes = read_values(other, kind, layout)
            return values, [f"{other.name}: {note}" for note in notes]
    if kind == "labels" and name == "folder":
        return np.array([level_of(PurePath(str(file)).parent.name)], object), []
    if kind in ("temperatures", "control") and (value := value_in_path(f"{file}/{dataset}", name)) is not None:
        return np.array([value]), []
    return None


def from_one_hot(labels: np.ndarray) -> np.ndarray:
    """[state, 2] → [state]. Anything else stays as it is."""
    if labels.ndim == 2 and labels.shape[1] == 2 and ((labels == (0, 1)).all(1) | (labels == (1, 0)).all(1)).all():
        return labels[:, 1]
    return labels


def phase_labels(labels: list[np.ndarray], layout: Layout) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Each array as 0 for ordered and 1 for disordered, and the files' own two names if they are others."""
    words = {"ordered": 0.0, "disordered": 1.0}
    codes, distinct = pd.factorize(np.concatenate(labels))
    levels = [words.get(level, level) for level in distinct.tolist()]
    found, trained = rising(set(levels)), [level_of(name) for name in layout.label_names]
    if len(found) > 2:
        rarest = int(np.argmax(codes == np.bincount(codes[codes >= 0]).argmin()))
        raise UserError(
            f"expected two labels, for ordered and disordered, and data.labels has {listed(map(spelt, found))}. "
            f"The rarest is first in row {rarest} (counting from 0)."
        )
    pair = trained if set(found) <= set(trained) else [0.0, 1.0] if set(found) <= {0, 1} else found
    if layout.ordered_label is not None:
        ordered = words.get(level := level_of(layout.ordered_label), level)  # type: ignore[arg-type]
        if ordered not in pair and len(pair) > 1:
            raise UserError(f"data.ordered_label={layout.ordered_label} is neither of {listed(map(spelt, pair))}")
        pair = [ordered, *(level for level in pair if level != ordered)]
    elif len(pair) == 1:
        raise UserError(
            f"every label is {spelt(found[0])}. If that means ordered, set {option('ordered_label', spelt(found[0]))}; "
            "if not, set that option to the ordered phase's label."
        )
    numbers = np.array([*(pair.index(level) for level in levels), np.nan], float)[codes]
    names = tuple(map(spelt, pair)) if pair != [0, 1] and len(pair) == 2 else ()
    return np.split(numbers, np.cumsum([len(own) for own in labels])[:-1]), names
