"""A table from lines. Each of them is a row, or is named in a note or an error."""

import re
from array import array
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched, chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinbayes.errors import UserError
from spinbayes.reading.header import Comments, Head, HeadSearch, named_width
from spinbayes.reading.tables import CELLS_PER_BLOCK, Block, Content, Table
from spinbayes.reading.text import GAP, Line
from spinbayes.reading.words import is_number, listed

MAX_DISTINCT_CELLS = 30_000_000
SAMPLED_LINES = 200  # in which the separator and the header are sought
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def first_lines[Numbered: tuple[int, str]](lines: Iterator[Numbered], comments: Comments) -> list[Numbered]:
    """Enough of them to show the table's form, however long its preamble and its rows are."""
    first, n_lines, n_characters = [], 0, 0
    for line in islice(lines, 50 * SAMPLED_LINES):
        first.append(line)
        if line[1].strip() and not comments.is_plain_comment(Line(*line)):
            n_lines, n_characters = n_lines + 1, n_characters + len(line[1])
        if n_lines >= SAMPLED_LINES or (n_lines >= 8 and n_characters > 2**17):
            break
    return first


def require_few(n_cells: int, content: Content, source: object) -> None:
    if n_cells > content.max_cells:
        raise UserError(f"{source} has over {content.max_cells:,} cells. Keep fewer rows or columns.")


def _are_row_names(words: np.ndarray, width: int) -> bool:
    """And not, beside one other column, the whole parts of numbers with decimal commas."""
    numbers = pd.to_numeric(words, errors="coerce")
    return pd.Index(words).is_unique and (width > 2 or not (np.diff(numbers) <= 0).any())


class Assembly:
    def __init__(
        self, source: str, content: Content, lines: Iterator[Line], wanted: Collection[str], header: bool | None
    ) -> None:
        first = first_lines(lines, content.comments)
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
        self.width = named_width(self.names) or width
        self.width = max(self.width, min(width, len(self.names)))

    def table(self) -> Table:
        blocks, n_distinct = [], 0
        with ThreadPoolExecutor(2) as threads:  # Arrow releases the lock, so the next lines are read meanwhile
            batches = batched(self._rows(), max(1, CELLS_PER_BLOCK // self.width), strict=False)
            for block in threads.map(self._block, batches, buffersize=2):
                blocks.append(block)
                require_few(len(self.numbers) * self.width, self.content, self.source)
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
