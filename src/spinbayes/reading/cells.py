"""A table's cells as numbers or as words. They stay text until a column is asked for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.header import Comments
from spinbayes.reading.layout import Decimal, Dialect
from spinbayes.reading.sources import FileSearch
from spinbayes.reading.table_files import read_table
from spinbayes.reading.tables import Content, Table
from spinbayes.reading.words import MISSING, listed, plain

MAX_BYTES = 2**28
MAX_CELLS = 20_000_000
BYTES_PER_CELL = 150
STRAY_REMEDY = "Correct it, or add it to data.na_values=[…] if it marks a missing value."

_TRUTHS = {word: str(value) for value in (False, True) for word in (str(value).lower(), str(value).upper())}


def _parse(cells: pd.Series, decimal: Decimal) -> np.ndarray:
    """[row], with NaN for whatever is not a finite number."""
    if decimal == "comma":
        cells = cells.str.translate(str.maketrans(".,", ",."))
    if (left := pd.to_numeric(cells, errors="coerce").isna().to_numpy()).any():
        rest = cells[left].str.replace("−", "-").replace({"False": "0", "True": "1"})
        rest = rest.str.replace(r"(?<=\.\d)(\d*)[dD](?=[+-]\d+$)", r"\1e", regex=True)  # Fortran's exponent
        in_thousands = rest.str.fullmatch(r"[+-]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?")
        rest = rest.mask(in_thousands, rest.str.replace(r"[,'’\s]", "", regex=True))
        cells = cells.copy()
        cells[left] = rest.where(pd.to_numeric(rest, errors="coerce").notna(), "nan")
    numbers = cells.to_numpy().astype(float)  # to_numeric's own are not the nearest floats
    return np.where(np.isfinite(numbers), numbers, np.nan)


def tidied(words: np.ndarray, missing: Collection[str]) -> np.ndarray:
    """Of str, in any shape. Each way to write true, false or a missing value becomes one."""
    same = _TRUTHS | dict.fromkeys((*MISSING, *missing, *(f"{code}.0" for code in missing)), "")
    return np.frompyfunc(lambda cell: same.get(word := plain(cell), word), 1, 1)(words)


@dataclass
class Cells:
    """A table as text. A missing value is the empty string."""

    frame: pd.DataFrame  # its index says where each row is in the source, and the index's name what that counts
    source: str
    decimal: Decimal | None = None  # None leaves it to the cells
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    by_program: bool = False  # whether a program wrote it; those group no thousands, unless other cells show it

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, missing: Collection[str] = ()) -> Cells:
        text = tidied(frame.astype(str).fillna("").to_numpy(object), missing)
        return cls(pd.DataFrame(text, columns=frame.columns, dtype=object).rename_axis("row"), "the inputs", "point")

    @classmethod
    def from_table(cls, table: Table, positions: Iterable[int], dialect: Dialect, by_program: bool = False) -> Cells:
        positions = list(positions)
        parts = [tidied(words, dialect.na_values)[codes[:, positions]] for words, codes in table.blocks]
        frame = pd.DataFrame(np.concatenate(parts), table.places, list(map(table.name, positions)), dtype=object)
        return cls(frame, table.source, dialect.decimal, table.separator, table.notes, by_program)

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
        codes, distinct = pd.factorize(self.frame[name].to_numpy())
        cells = pd.Series(distinct, dtype=object)
        if self.decimal_mark:
            return _parse(cells, self.decimal_mark)[codes]
        by_point, by_comma = _parse(cells, "point"), _parse(cells, "comma")
        has_comma = cells.str.contains(",").to_numpy(bool)
        could_be_either = abs(by_point - by_comma) > 0
        by_decimal = np.where(has_comma, by_comma, by_point) if self.by_program else by_point
        if self.by_program:
            in_doubt = could_be_either & (has_comma != (self.separator == ";"))  # semicolons go with decimal commas
        else:  # nobody with decimal commas writes 1.234 for 1234 between commas or spaces
            in_doubt = could_be_either & (has_comma | (self.separator in ";\t"))
        # A bare -609 beside -1.938 speaks of thousands.
        if self.separator in ";\t" and cells.str.fullmatch(r"[+−-]?\d{3}").any():
            in_doubt |= could_be_either & (np.fmin(abs(by_point), abs(by_comma)) < 10)
        if in_doubt.any():
            raise UserError(
                f"{self.where(in_doubt[codes], name)}: {cells[in_doubt].iloc[0]} may have decimals or thousands. "
                "Say which mark stands before the decimals: data.decimal=point or data.decimal=comma."
            )
        if self.by_program and self.separator in ";\t" and could_be_either.any():
            self.notes.append(f"Took {cells[could_be_either].iloc[0]} to have decimals. data.decimal names the mark.")
        return by_decimal[codes]

    def only_numbers(self, name: str, remedy: str) -> np.ndarray:
        """[row], with NaN only where a value is missing."""
        numbers = self.numbers(name)
        if (stray := np.isnan(numbers) & ~self.is_missing(name)).any():
            word = self.frame[name].iloc[stray.argmax()]
            raise UserError(f"{self.where(stray, name)}: {word[:40]!r} is not a finite number. {remedy}")
        return numbers

    @cached_property
    def decimal_mark(self) -> Decimal | None:
        """The one that most of the cells which leave no doubt have."""
        if self.decimal:
            return self.decimal
        sample = pd.Series(self.frame.iloc[:: 1 + self.frame.size // 50_000].to_numpy().ravel(), dtype=object)
        lead = np.isnan(_parse(sample, "comma")).sum() - np.isnan(_parse(sample, "point")).sum()
        return None if not lead else "point" if lead > 0 else "comma"


def read_cells(path: Path, wanted: Collection[str], dialect: Dialect) -> Cells:
    """A table with a name for each column, from one file or from an archive that holds one."""
    with ExitStack() as archives:
        search = FileSearch(str(path), lambda _: False, archives)
        if len(search.files) > 1:
            raise UserError(f"{path} stands for {listed(file.name for file in search.files)}. Name one table.")
        content = Content(MAX_BYTES, MAX_CELLS, Comments(("#", "//")))
        table = read_table(search.files[0], wanted, dialect, content)
    require_memory(BYTES_PER_CELL * len(table) * len(table.names), f"reading {path}", "Keep fewer rows or columns.")
    if any(
        "\ufffd" in word for words in (table.names.values(), *(own.words for own in table.blocks)) for word in words
    ):
        raise UserError(
            f"{path} is not {dialect.charset} text. Save it as CSV in UTF-8, or name its character set, as in "
            "data.charset=cp1252."
        )
    while len(table.names) > 1 and table.has_no_name(first := min(table.names)) and _may_be_labels(table.column(first)):
        table.leave_out(first, "has no name, so it was left out as the rows' labels")
    names = list(map(table.name, table.names))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{path} has several columns named {listed(twice)}. Give each its own name.")
    if not table.has_header:
        table.notes.append(f"{path.name} has no header, so its columns are column0 to {names[-1]}.")
    table.notes += search.notes
    return Cells.from_table(table, table.names, dialect)


def _may_be_labels(words: np.ndarray) -> bool:
    return not any(map(re.compile(r"\s*-?\d+[.,]\d+\s*").fullmatch, words))
