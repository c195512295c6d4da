"""Tables in text files, workbooks and Parquet. Each line is a row, is blank, or is named in a note or an error."""

import re
import zipfile
from array import array
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import batched, chain, islice, starmap
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinbayes.errors import UserError
from spinbayes.reading.header import Comments, Head, HeadSearch
from spinbayes.reading.layout import Dialect
from spinbayes.reading.sources import File, opened, parsing, require_small_unpacked, suffix_of, unpacked_size
from spinbayes.reading.text import GAP, Line, cut, find_separator, read_lines
from spinbayes.reading.words import is_number, listed, nearest, plain

MAX_DISTINCT_CELLS = 30_000_000
MAX_WORKBOOK_BYTES = 2**28  # unpacked
SAMPLED_LINES = 200  # in which the separator and the header are sought

_CELLS_PER_BLOCK = 2**20
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_END_COMMENT = re.compile(
    r"(?<=\S)\s+#\s[^,;\t]*([,;\t][^,;\t]*)?$|(?<=[\d.]) +#(?!N/A).*$|(?<=\d)\s*#(?!N/A)(\s.*|[^\W\d][^,;\t|]*|)$"
)
_WRAPPED = re.compile(r"\s*[\[{(]+([^][{}()]*)[]})]+[,;]?\s*|([^;]*[,\s][^;]*\d);\s*")  # as a list in a program


@dataclass(frozen=True)
class Content:
    """What a caller expects of its tables."""

    max_bytes: int
    max_cells: int
    comments: Comments
    is_numeric: bool  # so that a # after a number starts a comment, and brackets may enclose a row


class Block(NamedTuple):
    """Some rows. Each distinct cell is kept once, since a file of spins has very few."""

    words: np.ndarray  # of str, as the file spells them
    codes: np.ndarray  # [row, column], into `words`

    @classmethod
    def of(cls, cells: pa.Array, width: int, order: Literal["C", "F"] = "C") -> Block:
        coded = cells.dictionary_encode()
        codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
        return cls(coded.dictionary.to_numpy(zero_copy_only=False), codes.reshape(-1, width, order=order))


@dataclass
class Table:
    source: str
    names: dict[int, str]  # by position; an unnamed column has ""
    blocks: list[Block]
    places: pd.Index  # where each row is in the source; its name says what that counts
    has_header: bool = True
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    comments: list[Line] = field(default_factory=list)  # and titles

    def __len__(self) -> int:
        return len(self.places)

    def column(self, position: int) -> np.ndarray:
        """Of str, [row]."""
        return np.concatenate([block.words[block.codes[:, position]] for block in self.blocks])

    def name(self, position: int) -> str:
        return self.names[position] or f"column{position}"

    def leave_out(self, position: int, reason: str) -> None:
        del self.names[position]
        self.notes.append(f"Column {position + 1} {reason}.")

    def has_no_name(self, position: int) -> bool:
        """In a header, as pandas and R leave their row labels."""
        return self.has_header and bool(re.fullmatch(r"|Unnamed: \d+(\.\d+)?", self.names[position]))


def read_table(file: File, wanted: Collection[str], dialect: Dialect, content: Content) -> Table:
    """A line with one of the `wanted` names is the header."""
    with opened(file) as stream:
        is_parquet = stream.read(4) == b"PAR1"
    if is_parquet or suffix_of(file) == ".parquet":
        return _from_parquet(file, content)
    if suffix_of(file) in (".xlsx", ".xlsm"):
        lines, notes = _sheet(file, wanted, dialect)
        separator = ","
    else:
        lines, separator, notes = _text(file, wanted, dialect, content)
    if dialect.skip_lines:
        notes.append(f"Skipped by data.skip_lines: the first {dialect.skip_lines:,}.")
    table = _Assembly(str(file), content, lines, wanted, dialect.header).table()
    table.separator, table.notes = separator, table.notes + notes
    return table


def _first[Numbered: tuple[int, str]](lines: Iterator[Numbered], comments: Comments) -> list[Numbered]:
    """Enough of them to show the table's form, however long its preamble and its rows are."""
    first, n_lines, n_characters = [], 0, 0
    for line in islice(lines, 50 * SAMPLED_LINES):
        first.append(line)
        if line[1].strip() and not comments.is_plain_comment(Line(*line)):
            n_lines, n_characters = n_lines + 1, n_characters + len(line[1])
        if n_lines >= SAMPLED_LINES or (n_lines >= 8 and n_characters > 2**17):
            break
    return first


def _text(
    file: File, wanted: Collection[str], dialect: Dialect, content: Content
) -> tuple[Iterator[Line], str, list[str]]:
    """Its lines, their separator, and notes that are complete once the lines have been read."""
    notes: list[str] = []

    def bare(number: int, text: str) -> tuple[int, str]:
        """Without a comment at its end, or the brackets around it."""
        if "#" in text and (match := _END_COMMENT.search(text)) and not content.comments.marks_line(Line(0, text)):
            notes[:1] = notes[:1] or [f"Skipped comments at the ends of lines, first on line {number}."]
            text = text[: match.start()]
        is_wrapped = text.rstrip(" ,").endswith(("]", "}", ")", ";")) and (match := _WRAPPED.fullmatch(text))
        return number, (match[1] or match[2] or "") if is_wrapped and match else text

    lines: Iterator[tuple[int, str]] = enumerate(read_lines(file, dialect.charset, content.max_bytes), 1)
    lines = islice(lines, dialect.skip_lines, None)
    lines = starmap(bare, lines) if content.is_numeric else lines
    first = _first(lines, content.comments)
    sample = [text for _, text in first if text.strip() and not content.comments.is_plain_comment(Line(0, text))]
    separator = find_separator(sample, wanted, dialect.decimal)
    rows = cut(chain(first, lines), separator, content.comments.marks, file)
    return rows, separator if separator in "".join(sample) else " ", notes


def _sheet(file: File, wanted: Collection[str], dialect: Dialect) -> tuple[Iterator[Line], list[str]]:
    with opened(file) as stream, parsing(file):
        require_small_unpacked(unpacked_size(zipfile.ZipFile(stream)), file, MAX_WORKBOOK_BYTES)
        sheets = pd.read_excel(stream, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    sheets = {name: frame for name, frame in sheets.items() if frame.size}
    chosen = [name for name in sheets if name == dialect.sheet]
    if dialect.sheet is None:
        tables = [name for name, frame in sheets.items() if 5 * len(frame) > max(map(len, sheets.values()))]
        named = [name for name, frame in sheets.items() if frame.head(SAMPLED_LINES).isin(wanted).any(axis=None)]
        chosen = named or tables or list(sheets)
    if len(chosen) != 1:
        asked = f"no sheet {dialect.sheet}. {nearest(dialect.sheet, sheets)}" if dialect.sheet else ""
        several = f"the sheets {listed(sheets)}. Say which with data.sheet=NAME." if sheets else "no rows: it is empty"
        raise UserError(f"{file} has {asked or several}")
    frame = sheets.pop(chosen[0]).fillna("")
    if dialect.decimal == "comma":  # which is said of the cells that are text
        frame = frame.map(lambda cell: str(cell).replace(".", ",") if isinstance(cell, float) else cell)
    frame = frame.astype(str).iloc[dialect.skip_lines :]
    cells = frame.loc[:, (frame != "").any().cummax()]  # a table need not start in column A
    lines = (Line(row + 1, GAP.join(own)) for row, *own in cells.itertuples() if any(map(str.strip, own)))
    return lines, [f"Read the sheet {chosen[0]}, and not {listed(sheets)}."] if sheets else []


def _from_parquet(file: File, content: Content) -> Table:
    from pyarrow import parquet

    def flat(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        """A column of lists becomes a column for each place in them."""
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if not pa.types.is_nested(column.type):
                yield name, column
            elif not hasattr(column, "value_lengths") or pa.types.is_nested(column.type.value_type):
                yield name, pa.repeat("(nested values)", len(column))
            elif len(lengths := column.value_lengths().unique()) > 1:
                raise UserError(f"{file}: the lists in the column {name} differ in their lengths")
            else:
                yield from ((f"{name}{k}", pc.list_element(column, k)) for k in range(lengths[0].as_py()))

    with opened(file) as stream, parsing(file):
        source, names, blocks = parquet.ParquetFile(stream), list[str](), []
        groups = [source.metadata.row_group(k) for k in range(source.num_row_groups)]
        n_cells = sum(group.column(k).num_values for group in groups for k in range(group.num_columns))
        _require_few(n_cells, content, file)
        if not n_cells:
            raise UserError(f"{file} has no rows")
        for batch in source.iter_batches(max(1, 4 * _CELLS_PER_BLOCK * source.metadata.num_rows // n_cells)):
            found, columns = zip(*flat(batch), strict=True)
            if names and names != list(found):
                raise UserError(f"{file}: its lists differ in their lengths")
            names, text = list(found), [column.cast(pa.string()).fill_null("") for column in columns]
            blocks.append(Block.of(pa.concat_arrays(text), len(names), "F"))
    table = Table(
        str(file), dict(enumerate(map(plain, names))), blocks, pd.RangeIndex(source.metadata.num_rows, name="row")
    )
    for position in [own for own, name in table.names.items() if name.startswith("__index_level_")]:
        table.leave_out(position, "is pandas' index, and was left out")
    return table


def _require_few(n_cells: int, content: Content, source: object) -> None:
    if n_cells > content.max_cells:
        raise UserError(f"{source} has over {content.max_cells:,} cells. Keep fewer rows or columns.")


def _are_row_names(words: np.ndarray, width: int) -> bool:
    """And not, beside one other column, the whole parts of numbers with decimal commas."""
    numbers = pd.to_numeric(words, errors="coerce")
    return pd.Index(words).is_unique and (width > 2 or not (np.diff(numbers) <= 0).any())


class _Assembly:
    """A table from lines."""

    def __init__(
        self, source: str, content: Content, lines: Iterator[Line], wanted: Collection[str], header: bool | None
    ) -> None:
        first = _first(lines, content.comments)
        if any(line.width == 1 and re.fullmatch(r"\.+#[.#]*", line.text) for line in first):  # states drawn with #
            content = replace(content, comments=Comments(()))
        self.source, self.content = source, content
        self.head: Head = HeadSearch(first, wanted, content.comments, header, source).head()
        self.lines = chain(first[self.head.n_lines :], lines)
        self.titles = [line for line in first[: self.head.n_lines] if line is not self.head.header]
        self.comments: list[Line] = []
        self.repeats: list[Line] = []
        self.marked: list[Line] = []
        self.numbers = array("q")
        self.names, width = self.head.names, self.head.width
        self.width = max((k + 1 for k, name in enumerate(self.names) if name), default=width)
        self.width = max(self.width, min(width, len(self.names)))

    def table(self) -> Table:
        blocks, n_distinct = [], 0
        with ThreadPoolExecutor(2) as threads:  # Arrow releases the lock, so the next lines are read meanwhile
            batches = batched(self._rows(), max(1, _CELLS_PER_BLOCK // self.width), strict=False)
            for block in threads.map(self._block, batches, buffersize=2):
                blocks.append(block)
                _require_few(len(self.numbers) * self.width, self.content, self.source)
                if (n_distinct := n_distinct + len(block.words)) > MAX_DISTINCT_CELLS:
                    raise UserError(f"{self.source} has over {MAX_DISTINCT_CELLS:,} different cells, unlike spins.")
        if not blocks:
            raise UserError(f"{self.source} has no rows{' under its header' * bool(self.names)}")
        names = dict(enumerate(self.names[: self.width] or [""] * self.width))
        table = Table(self.source, names, blocks, pd.Index(np.array(self.numbers), name="line"), bool(self.names))
        table.comments = self.titles + self.comments
        self._check(table)
        if self.titles:
            above = "header" if self.head.header and self.titles[-1].number < self.head.header.number else "rows"
            table.notes.append(f"Skipped above the {above}: {listed((line.shown for line in self.titles), 3)}.")
        noted = {"Skipped as comments": self.comments, "Skipped as the header again": self.repeats}
        for kind, lines in (noted | {"Read as rows, though they start like comments": self.marked}).items():
            if lines:
                table.notes.append(f"{kind}: line {listed(line.number for line in lines)}.")
        return table

    def _block(self, rows: tuple[str, ...]) -> Block:
        return Block.of(pc.split_pattern(pa.array(rows, pa.large_string()), GAP).flatten(), self.width)

    def _rows(self) -> Iterator[str]:
        """Each with as many cells as the table is wide."""
        header, width = self.head.header, self.width
        # A header of numbers alone could be a row too.
        again = header.text if header and (width > 3 or not all(map(is_number, header.cells))) else None
        for line in self.lines:
            n_cells = line.width
            fits = n_cells == width or line.filled_width <= width < n_cells
            if line.text == again:
                self.repeats.append(line)
            elif self.content.comments.marks_line(line) and not (fits and self._is_marked_row(line)):
                self.comments.append(line)
            elif not fits:
                model = "the header" if self.names else f"line {self.numbers[0]}" if self.numbers else "each other row"
                remedy = "Mend the line, or look for a stray quote or separator."
                title = f" If it is a title, set data.skip_lines={line.number}." * (not self.numbers and not header)
                raise UserError(
                    f"{self.source}, line {line.number}: {n_cells} cells, where {model} has {width}. {remedy}{title}"
                )
            else:
                self.numbers.append(line.number)
                yield line.text if n_cells == width else line.text.rsplit(GAP, n_cells - width)[0]

    def _is_marked_row(self, line: Line) -> bool:
        """Whether the mark belongs to the first cell, as in #17, and has not struck the line out."""
        first = line.text.partition(GAP)[0].strip()
        if not first.strip("#%!/") or line.filled_width == 1:
            return False
        if self.head.has_ids_first and first[1:].isdecimal():
            raise UserError(
                f"{self.source}, line {line.number} may be a comment, or the row {first}. Delete the line or its mark."
            )
        self.marked += [Line(line.number, "")] * self.head.has_text_first
        return self.head.has_text_first

    def _check(self, table: Table) -> None:
        if self.head.lacks_first_name and not _are_row_names(table.column(0), self.width):
            raise UserError(
                f"{self.source}, line {table.places[0]}: {self.width} cells, where the header has {self.width - 1}. "
                "Give each column its name."
            )
        words, codes = table.blocks[-1]
        for position in np.flatnonzero(
            [bool(_SUMMARY.fullmatch(word.strip())) for word in words[codes[-1, :100]]]
        ).tolist():
            if np.count_nonzero((column := table.column(position)) == column[-1]) == 1 < len(table):
                raise UserError(
                    f"{self.source}, line {table.places[-1]}: {column[-1].strip()!r} looks like a summary of the rows. "
                    "Delete it."
                )
        for position in [own for own in table.names if table.has_no_name(own)]:
            if not any(map(str.strip, table.column(position))):
                del table.names[position]
