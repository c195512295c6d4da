"""Tables of numbers in text files, as people and spreadsheets write them."""

import csv
import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spinbayes.errors import UserError
from spinbayes.limits import require_memory

MAX_LINE_BYTES = 2**26

_COMMENT = ("#", "%", "//", "!")
_UNSEPARATED = re.compile(r"[01]{2,}|[+-]{2,}")
_WORDS = {"disordered": "1", "ordered": "0", "true": "1", "false": "0"}
_WORD = re.compile(rf"\b({'|'.join(_WORDS)})\b", re.IGNORECASE)


@dataclass
class Table:
    values: np.ndarray  # [row, column]
    names: list[str]  # from the header, else column0, column1, …
    lines: list[int]  # the line of each row, from 1
    in_square_blocks: bool  # whether blank or comment lines cut it into several blocks, each as tall as it is wide


def read_table(path: Path, digits_are_cells: bool = True, ignore: tuple[str, ...] = ()) -> Table:
    """With `digits_are_cells`, a line such as 0110 is four values and not one. Columns in `ignore` may hold text."""
    try:
        _require_room(path)
        with _open(path, "rt", encoding="utf-8-sig") as file:
            lines = [line.rstrip("\n").replace("−", "-").replace("\xa0", " ") for line in file]
    except (UnicodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is not UTF-8 text, .npy, .npz or HDF5. Save it as one of those.") from error

    def is_content(line: str) -> bool:
        return bool(line.strip(' \t,;"')) and not line.lstrip(' \t"').startswith(_COMMENT)

    content = [number for number, line in enumerate(lines) if is_content(line)]
    start = next((k for k, number in enumerate(content) if _is_data(lines[number])), None)
    if start is None:
        hint = " It looks like UTF-16; save it as UTF-8." if lines and "\0" in lines[0] else ""
        raise UserError(f"{path} holds no rows of numbers.{hint}")
    numbers = content[start:]
    rows = [lines[number].partition("#")[0] for number in numbers]
    if _WORD.search(rows[0]):
        rows = [_words_to_numbers(row) for row in rows]
    delimiter = _delimiter(rows[0])
    if digits_are_cells and _UNSEPARATED.fullmatch(rows[0].strip()):
        rows = [" ".join(row.strip().replace("+", "1")).replace("-", "-1") for row in rows]
        delimiter = None
    elif delimiter in (";", "\t"):
        rows = [row.replace(",", ".") for row in rows]  # with these separators a comma is a decimal mark
    rows = [row.rstrip(" \t,;") for row in rows]

    width = len(_cells(rows[0], delimiter))
    names = _header(lines[: numbers[0]], width, delimiter)
    unread = [column for column, name in enumerate(names) if name in ignore]
    values = _parse(path, rows, [number + 1 for number in numbers], delimiter, unread)
    heights = np.diff([-1, *np.flatnonzero(np.diff(numbers) > 1), len(numbers) - 1])
    return Table(values, names, [number + 1 for number in numbers], len(heights) > 1 and bool(all(heights == width)))


def _open(path: Path, mode: str, **options: Any) -> Any:
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, **options)


def _require_room(path: Path) -> None:
    """Measures the text before any is kept, since a small compressed file can hold gigabytes."""
    n_bytes = n_lines = line_length = 0
    with _open(path, "rb") as file:
        while block := file.read(2**24):
            breaks = max(block.count(b"\n"), block.count(b"\r"))
            n_bytes, n_lines = n_bytes + len(block), n_lines + breaks
            line_length = 0 if breaks else line_length + len(block)
            if line_length >= MAX_LINE_BYTES:
                raise UserError(
                    f"{path} has a line of over {MAX_LINE_BYTES // 2**20} MB. Put each state on its own line."
                )
            require_memory(4 * n_bytes + 300 * n_lines, f"reading the text of {path}", "Save the states as .npy.")


def _words_to_numbers(line: str) -> str:
    return _WORD.sub(lambda match: _WORDS[match[0].lower()], line)


def _delimiter(line: str) -> str | None:
    """None stands for any white space."""
    line = line.strip()
    if ";" in line:
        return ";"
    if "," in line:
        return "\t" if "\t" in line and not re.search(r",\s", line) else ","
    return "|" if "|" in line else None


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _is_data(line: str) -> bool:
    """Mostly numbers, so that a first row with a typo is reported and not skipped as a title."""
    line = _words_to_numbers(line.partition("#")[0]).strip()
    if re.fullmatch(r"[01+-]+\S?[01+-]*", line) and len(line) < 2**17 and not re.fullmatch(r"-{3,}", line):
        return True
    cells = [cell for cell in _cells(line, _delimiter(line)) if cell]
    numbers = [number for cell in cells if (number := _number(cell)) is not None]
    # A header may number its columns. A row of temperatures or energies on one line is rarely 0, 1, 2, …
    counts_up = len(numbers) > 2 and numbers[0] in (0, 1) and bool(np.all(np.diff(numbers) == 1))
    return len(numbers) > len(cells) / 2 and not counts_up


def _parse(path: Path, rows: list[str], lines: list[int], delimiter: str | None, unread: list[int]) -> np.ndarray:
    converters: Any = dict.fromkeys(unread, lambda cell: 0) or None
    for dtype in (np.int8, np.float64):  # spins alone take an eighth of the memory, and parse faster
        try:
            return np.loadtxt(
                rows, dtype, comments=None, converters=converters, delimiter=delimiter, quotechar='"', ndmin=2
            )
        except ValueError as error:
            cause = error
    width = len(_cells(rows[0], delimiter))
    for line, row in zip(lines, rows, strict=True):
        cells = _cells(row, delimiter)
        if len(cells) != width:
            raise UserError(f"{path}, line {line}: {len(cells)} values, where line {lines[0]} has {width}")
        for column, cell in enumerate(cells):
            if column not in unread and (_number(cell) is None or "," in cell):
                found = f"{cell[:30]!r} is not a plain number" if cell else "the value is missing"
                raise UserError(f"{path}, line {line}, column {column}: {found}")
    raise UserError(f"{path}: {cause}")


def _header(preamble: list[str], width: int, delimiter: str | None) -> list[str]:
    """The last line above the data that has a different name for each column, commented out or not."""
    for line in reversed(preamble):
        bare = line.lstrip("#%/! ").rstrip(" \t,;")
        for separator in (delimiter or "\t", delimiter):
            if len(names := _cells(bare, separator)) == len(set(names)) == width:
                return names
    return [f"column{index}" for index in range(width)]
