"""Tables with named columns of numbers and text, as people and spreadsheets save them.

Cells stay text until a column is asked for. Each line becomes a row, or is empty, or is named in a note or an error.
"""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from spinbayes.errors import UserError, one_line
from spinbayes.limits import require_memory

Decimal = Literal["point", "comma"]

MAX_BYTES = 2**28
MAX_CELLS = 20_000_000
BYTES_PER_CELL = 150
HEADER_WITHIN = 100  # lines
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?")

_SEPARATORS = "\t;,| "
_TRUTHS = {word: str(value) for value in (False, True) for word in (str(value).lower(), str(value).upper())}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def listed(items: Iterable[object], most: int = 8) -> str:
    """For a message of one line."""
    words = [plain(str(item))[:40] for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def plain(text: str) -> str:
    """With single spaces, and with each accent in one code point, however it was saved."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _parse(cells: pd.Series, decimal: Decimal) -> np.ndarray:
    """[row], with NaN for whatever is not a finite number."""
    if decimal == "comma":
        cells = cells.str.translate(str.maketrans(".,", ",."))
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True)
    if (left := np.isnan(numbers)).any():
        rest = cells[left].str.replace("−", "-").replace({"False": "0", "True": "1"})
        in_thousands = rest.str.fullmatch(r"[+-]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?")
        numbers[left] = pd.to_numeric(
            rest.mask(in_thousands, rest.str.replace(r"[,'’\s]", "", regex=True)), errors="coerce"
        )
    return np.where(np.isfinite(numbers), numbers, np.nan)


@dataclass
class Cells:
    """A table as text. A missing value is the empty string."""

    frame: pd.DataFrame  # its index says where each row is in the source, and the index's name what that counts
    source: str
    decimal: Decimal | None = None  # None leaves it to the cells
    separator: str = ","
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, missing: Collection[str] = ()) -> Cells:
        text = frame.astype(str).fillna("").astype(object).reset_index(drop=True).rename_axis("row")
        return cls(_tidied(text, missing), "the inputs", "point")

    def where(self, rows: np.ndarray, name: str) -> str:
        """Of the first row that is marked in `rows`."""
        return f"{self.source}, {self.frame.index.name} {self.frame.index[rows.argmax()]}, column {name!r}"

    def is_missing(self, name: str) -> np.ndarray:
        return self.frame[name].to_numpy() == ""

    def words(self, name: str) -> np.ndarray:
        """[row]. A whole number has one spelling, since pandas writes 1 as 1.0 in a column with gaps."""
        codes, words = pd.factorize(self.frame[name])
        return words.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True).to_numpy(object)[codes]

    def numbers(self, name: str) -> np.ndarray:
        """[row], with NaN for whatever is not a finite number. True and false are 1 and 0."""
        cells = self.frame[name]
        numbers = _parse(cells, self.decimal_mark or "point")
        if self.decimal_mark is None:
            in_doubt = abs(numbers - _parse(cells, "comma")) > 0
            if self.separator not in ";\t":  # nobody with decimal commas writes 1.234 for 1234 in such a file
                in_doubt &= cells.str.contains(",").to_numpy(bool)
            if in_doubt.any():
                raise UserError(
                    f"{self.where(in_doubt, name)}: {cells.iloc[in_doubt.argmax()]} may have decimals or thousands. "
                    "Say which mark stands before the decimals: data.decimal=point or data.decimal=comma."
                )
        return numbers

    @cached_property
    def decimal_mark(self) -> Decimal | None:
        """The one that most of the cells which leave no doubt have."""
        if self.decimal:
            return self.decimal
        sample = pd.Series(self.frame.iloc[:: 1 + self.frame.size // 50_000].to_numpy().ravel(), dtype=object)
        lead = np.isnan(_parse(sample, "comma")).sum() - np.isnan(_parse(sample, "point")).sum()
        return None if not lead else "point" if lead > 0 else "comma"


def _tidied(frame: pd.DataFrame, missing: Collection[str]) -> pd.DataFrame:
    same = _TRUTHS | dict.fromkeys((*MISSING, *missing, *(f"{code}.0" for code in missing)), "")
    tidy = np.frompyfunc(lambda cell: same.get(word := plain(cell), word), 1, 1)
    return pd.DataFrame(tidy(frame.to_numpy()), frame.index, frame.columns, dtype=object)


def read_cells(
    path: Path,
    wanted: Collection[str] = (),
    decimal: Decimal | None = None,
    charset: str = "utf-8",
    missing: Collection[str] = (),
) -> Cells:
    """The header is the line with one of the `wanted` names, else the first full one. `missing` adds to MISSING."""
    text = _read_text(path, charset)
    try:
        separator, n_titles, header = _find_header(text, wanted)
        n_cells = max(text.count(separator) if separator != " " else 0, len(header) * text.count("\n"))
        if n_cells > MAX_CELLS:
            raise UserError(f"{path} has over {MAX_CELLS:,} cells. Keep fewer rows or columns.")
        require_memory(BYTES_PER_CELL * n_cells + 6 * len(text), f"reading {path}", "Keep fewer rows or columns.")
        frame = _split(text, separator, n_titles, len(header))
    except (csv.Error, pd.errors.ParserError) as error:
        raise UserError(f"{path} is not a table: {one_line(error)}. Look for a stray quote or separator.") from error

    notes = []
    if titles := [line.strip(_SEPARATORS + '"') for line in text.split("\n", n_titles)[:n_titles]]:
        notes += [f"Skipped above the header: {listed(filter(None, titles), 3)}."] * any(titles)
    names = [plain(name) for name in header]
    if _is_header(names, wanted):
        frame = frame.iloc[1:]
        if not any(map(_is_number, names)):
            frame = _without(frame, (frame.iloc[:, : len(header)] == header).all(axis=1), "the header again", notes)
    else:
        names = [f"column{position}" for position in range(len(names))]
        notes.append(f"{path.name} has no header, so its columns are column0 to {names[-1]}.")
    frame = _only_rows(frame, len(header), notes)
    if frame.empty:
        raise UserError(f"{path} has no rows under its header")
    frame = _tidied(_named(frame, names, path, notes), missing)
    for name, cell in frame.iloc[-1].items():
        if _SUMMARY.fullmatch(cell) and (frame[name] == cell).sum() == 1 < len(frame):
            raise UserError(f"{path}, line {frame.index[-1]}: {cell!r} looks like a summary of the rows. Delete it.")
    return Cells(frame, str(path), decimal, separator, notes)


def _read_text(path: Path, charset: str) -> str:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)  # a small compressed file can hold gigabytes
        if len(content) > MAX_BYTES:
            raise UserError(f"{path} holds over {MAX_BYTES // 2**20} MB of text. Keep fewer rows or columns.")
        text = io.TextIOWrapper(io.BytesIO(content), charset).read().removeprefix("\ufeff")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {charset} text. Save it as CSV in UTF-8, or name its character set, as in "
            "data.charset=cp1252 or data.charset=utf-16."
        ) from error
    except LookupError as error:
        raise UserError(f"data.charset={charset} is not a character set") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {getattr(error, 'strerror', None) or one_line(error)}") from error
    if not text.strip():
        raise UserError(f"{path} is empty")
    return text


def _find_header(text: str, wanted: Collection[str]) -> tuple[str, int, list[str]]:
    """The separator, the number of lines above the table, and the cells of its first line."""
    lines, found = list(islice(io.StringIO(text[: 2**22]), HEADER_WITHIN)), []
    for separator in _SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        width = max(Counter(filter(None, filled)).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]
        n_alike = max(Counter(len(row) for row in rows if row).values(), default=0)
        for number, row in enumerate(rows):
            if filled[number] > width / 2 and not row[0].startswith(("# ", "//")):
                has_name = any(plain(cell) in wanted and not _is_number(cell) for cell in row)
                found.append(((not has_name, width < 2, -n_alike), separator, number))
    if not found:
        raise csv.Error("it has no line of names")
    (_, single, _), separator, number = min(found, key=lambda candidate: candidate[0])
    separator = "," if single and separator == " " else separator
    rest = io.StringIO(text[sum(map(len, lines[:number])) :][: 2**22])
    return separator, number, next(csv.reader(rest, delimiter=separator, skipinitialspace=True))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[+−-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*", cell))


def _is_header(names: Sequence[str], wanted: Collection[str]) -> bool:
    """Numbers are names only beside a wanted name, or where they count up from 0 or 1."""
    if any(name in wanted and not _is_number(name) for name in names):
        return True
    if not any(map(_is_number, names)):  # a table of words alone has no header if its columns are asked for by number
        return not (all(names) and any(re.fullmatch(r"column\d+", name) for name in wanted))
    numbers = [int(name) if name.isdecimal() else -1 for name in names if name]
    return len(numbers) > 2 and numbers[0] in (0, 1) and all(b == a + 1 for a, b in pairwise(numbers))


def _split(text: str, separator: str, n_titles: int, width: int) -> pd.DataFrame:
    """A row for each record, by its line, with room for two cells too many. A cell that is not there is None."""
    frame = pd.read_csv(
        io.StringIO("\n" * n_titles + text.split("\n", n_titles)[-1]),
        sep=separator,
        names=range(width + 2),
        dtype=object,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        engine="python",  # the C engine does not tell a short line from empty cells
    )
    heights = np.ones(len(frame), int)
    if text.removesuffix("\n").count("\n") + 1 > len(frame):
        heights += [sum(cell.count("\n") for cell in row if cell) for row in frame.to_numpy()]
    return frame.set_axis(pd.Index(1 + heights.cumsum() - heights, name="line")).iloc[n_titles:]


def _without(frame: pd.DataFrame, skipped: pd.Series, kind: str, notes: list[str]) -> pd.DataFrame:
    if skipped.any():
        notes.append(f"Skipped as {kind}: line {listed(frame.index[skipped])}.")
    return frame[~skipped]


def _only_rows(frame: pd.DataFrame, width: int, notes: list[str]) -> pd.DataFrame:
    """Without empty lines and comments. A full line that starts with # is a row."""
    first, is_alone = frame[0].fillna("").str.strip(), ~frame.to_numpy()[:, 1:].astype(bool).any(axis=1)
    is_empty = is_alone & (first == "")
    is_comment = first.str.startswith("#") & (frame[width - 1].isna() | is_alone) & (width > 1)
    return _without(frame[~is_empty], is_comment[~is_empty], "comments", notes)


def _may_be_labels(cells: pd.Series) -> bool:
    return not cells.str.fullmatch(r"\s*-?\d+[.,]\d+\s*").any()


def _named(frame: pd.DataFrame, names: list[str], path: Path, notes: list[str]) -> pd.DataFrame:
    """Under the `names`, without the row labels that pandas and R put in front, and without empty unnamed columns."""
    is_filled = frame.to_numpy().astype(bool)
    width = max((position + 1 for position, name in enumerate(names) if name), default=1)
    is_wider = frame[len(names)].notna().all() and is_filled[:, width].any()
    if is_wider and frame[0].is_unique and _may_be_labels(frame[0]):
        names, width = ["", *names], width + 1  # R's write.table gives its row names no place in the header
    if (uneven := frame[width - 1].isna().to_numpy() | is_filled[:, len(names) :].any(axis=1)).any():
        raise UserError(
            f"{path}, line {frame.index[uneven.argmax()]}: {frame.iloc[uneven.argmax()].count()} cells, where the "
            f"header has {len(names)}. Mend the line, or quote the cells that hold a separator."
        )
    is_unnamed = [not name or bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?", name)) for name in names]
    used = [position for position, unnamed in enumerate(is_unnamed) if not unnamed or is_filled[:, position].any()]
    while len(used) > 1 and is_unnamed[used[0]] and _may_be_labels(frame[used[0]]):
        notes.append(f"Column {used.pop(0) + 1} has no name, so it was left out as the rows' labels.")
    names = [names[position] or f"column{position}" for position in used]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{path} has several columns named {listed(twice)}. Give each its own name.")
    return frame[used].fillna("").set_axis(names, axis=1)
