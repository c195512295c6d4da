"""What stands above a table's rows: titles, comments, names and units.

A line is skipped only if it could not be a row. That is judged by the cells below it, column by column.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest

from spinbayes.errors import UserError
from spinbayes.reading.layout import MAX_STATES
from spinbayes.reading.text import GAP, Line
from spinbayes.reading.words import KNOWN_WORDS, MISSING, is_number, is_positional, plain

FEW_VALUES = MAX_STATES + 1  # with one for a missing value

_ALPHABETS = [set(letters) for letters in ("01", "+-", "UD", "ud", "↑↓", ".#")]  # of states in one cell
_PROSE = {"at", "of", "the", "in", "for", "with", "and", "by", "from", "is", "are", "per", "each", "one"}


@dataclass(frozen=True)
class Comments:
    """How a kind of file marks them, and what else it may have beside its rows."""

    marks: tuple[str, ...]
    around_spins: bool = False  # which allows units, comments after a row and brackets around one

    def marks_line(self, line: Line) -> bool:
        return line.text.lstrip().startswith(self.marks) and not line.text.startswith("#N/A")

    def is_plain_comment(self, line: Line) -> bool:
        """Its mark stands apart, so that it cannot be the start of a cell such as #17."""
        return self.marks_line(line) and bool(re.match(r"\s*[#%!/]+([\s\0]|$)", line.text))


class _Column:
    """The cells below a line."""

    def __init__(self, cells: tuple[str, ...]) -> None:
        self.values = values = Counter(cell for cell in cells if cell not in MISSING)
        self.has_numbers = 2 * sum(count for cell, count in values.items() if is_number(cell)) > values.total()
        self.has_few = len(values) <= min(FEW_VALUES, max(2, values.total() // 3))

    def resembles(self, cell: str) -> bool:
        """As one date or one string of spins resembles the others."""
        if not self.values or any(len(value) != len(cell) for value in self.values):
            return False
        alphabet = set().union(*self.values)
        if any(alphabet | set(cell) <= letters for letters in _ALPHABETS):
            return (len(cell) > 1 and not self.has_numbers) or len(cell) > 2
        return len(cell) > 3 and 4 * sum(letter in alphabet for letter in cell) >= 3 * len(cell)


class _Rows:
    """The lines below one whose part is in question."""

    def __init__(self, lines: list[Line]) -> None:
        self.columns = [_Column(cells) for cells in zip_longest(*(line.cells for line in lines), fillvalue="")]
        self.vocabulary = {value for column in self.columns if column.has_few for value in column.values}

    def fits(self, cells: list[str]) -> list[bool]:
        """For each cell that is not missing, whether it could be one of its column's."""
        repeats = len(set(cells)) < len(cells)

        def could_be(cell: str, column: _Column) -> bool:
            if cell in column.values or cell in self.vocabulary or column.resembles(cell):
                return True
            if is_number(cell):
                return column.has_numbers and not column.has_few
            if len(cell) > 2 and {cell.lower(), *map(str.lower, column.values)} <= KNOWN_WORDS:
                return True
            return repeats and len(column.values) == 1 and not column.has_numbers  # the other spin word, in a cold file

        return [could_be(*pair) for pair in zip(cells, self.columns, strict=False) if pair[0] not in MISSING]


@dataclass
class Head:
    names: list[str]
    width: int  # of a row
    n_lines: int  # above the rows
    header: Line | None
    lacks_first_name: bool
    has_text_first: bool  # whether the first column is text, in which a comment's mark may start a cell
    has_ids_first: bool  # whether it is whole numbers that all differ, before which a mark could be either


class HeadSearch:
    """In the first lines of a file. `header` says whether there is one; None leaves it to the cells."""

    def __init__(
        self, lines: list[Line], wanted: Collection[str], comments: Comments, header: bool | None, source: object
    ) -> None:
        self.lines, self.comments, self.header, self.source = lines, comments, header, source
        self.wanted = {name for name in wanted if not is_number(name)}
        content = [line for line in lines if not comments.is_plain_comment(line)]
        if not content:
            raise UserError(f"{source} has no rows{', only comments' if lines else ': it is empty'}")
        # By their cells, so that many short titles do not outvote a few rows. A tie goes to the later lines.
        usual = Counter(line.width for line in reversed(content))
        self.usual = max(usual, key=lambda width: usual[width] * min(width, 10))
        alike = [line for line in content if line.width == self.usual]
        self.width = max(line.filled_width for line in alike)
        self.n_filled = max(_n_filled(line) for line in alike)
        self.full = [line for line in content if line.filled_width <= self.width <= line.width]

    def head(self) -> Head:
        end = next((k for k, line in enumerate(self.lines) if self._is_full_row(line)), len(self.lines))
        found = [(k, names) for k in range(end) if (names := self._names(self.lines[k]))]
        if self.wanted and not any(self.wanted.intersection(names) for _, names in found):
            found = self._named_below_settings(end) or found
        # A line with a wanted name; else one that is no comment; of those the first, since units follow names.
        found.sort(key=lambda own: (self.wanted.isdisjoint(own[1]), *self._rank(own[0], own[1])))
        at, names = found[0] if found else (-1, None)
        may_be_row = self._may_be_row_under_header if found else self._may_be_row
        start = next((k for k in range(at + 1, end) if may_be_row(self.lines[k])), max(end, at + 1))
        firsts = [line.cells[0] for line in self.lines[start:] if not self.comments.marks_line(line)]
        first = _Column(tuple(firsts))
        is_of_spins = bool(firsts) and set(map(str.lower, first.values)) <= KNOWN_WORDS
        has_text = self.width > 1 and not (first.has_numbers or is_of_spins)
        has_ids = len(set(firsts)) == len(firsts) > 2 and all(map(str.isdecimal, firsts))
        header = self.lines[at] if found else None
        lacks_first = bool(header and self._lacks_first(header))
        return Head(names or [], self.width, start, header, lacks_first, has_text, has_ids and self.width > 1)

    def _named_below_settings(self, start: int) -> list[tuple[int, list[str]]]:
        """A header with a wanted name, under a few lines such as `rows,60` that are as wide as the table."""
        for at, line in enumerate(self.lines[start : start + 20], start):
            if self.wanted.intersection(line.cells) and _are_distinct(line.cells) and (names := self._names(line)):
                return [(at, names)] * (not any(self._below(line).fits(names)))
            if self.comments.around_spins and is_number(line.cells[0]):
                break
        return []

    def _may_be_row_under_header(self, line: Line) -> bool:
        """A line of units has words where the rows have numbers or spins."""
        if self.comments.is_plain_comment(line) or not self.comments.around_spins:
            return not self.comments.is_plain_comment(line)
        pairs = zip(line.cells, self._below(line).columns, strict=False)
        is_judged = any(cell not in MISSING and (column.has_numbers or column.has_few) for cell, column in pairs)
        return not is_judged or self._may_be_row(line)

    def _rank(self, at: int, names: list[str]) -> tuple[int, ...]:
        line, is_prose = self.lines[at], all(_PROSE.intersection(name.split()) for name in names)
        return is_prose, self.comments.marks_line(line), not _are_distinct(names), self._lacks_first(line), -at

    def _below(self, line: Line) -> _Rows:
        """Without copies of a line of names, which joined files repeat."""
        if self.full and line.number < self.full[0].number:
            return self._all_rows
        may_be_names = _are_distinct(line.cells) and not any(map(is_number, line.cells)) and line.width > 1
        lower = (own for own in self.full if own.number > line.number)
        return _Rows([own for own in lower if not (may_be_names and own.text == line.text)])

    @cached_property
    def _all_rows(self) -> _Rows:
        return _Rows(self.full)

    def _is_full_row(self, line: Line) -> bool:
        if line not in self.full or 2 * _n_filled(line) <= self.n_filled or self._names(line):
            return False
        return self._may_be_row(line) and not self.comments.marks_line(line)

    def _may_be_row(self, line: Line) -> bool:
        if self.comments.is_plain_comment(line):
            return False
        cells = [cell for cell in line.cells if cell not in MISSING]
        if line not in self.full:  # such as "20 20 1000", unless it is a row that was cut short
            rows = self._below(line)
            known = sum(cell in rows.vocabulary or is_number(cell) > bool(rows.vocabulary) for cell in cells)
            return 2 * known > len(cells) and not self.comments.marks_line(line)
        is_padded_title = 2 * _n_filled(line) <= self.n_filled and not all(map(is_number, cells))
        if "=" in cells or (not is_padded_title and any(map(is_number, cells))):
            return "=" not in cells
        rows = self._below(line)
        return not cells or not rows.columns or any(rows.fits(line.cells))

    def _names(self, line: Line) -> list[str] | None:
        """Of the columns, if that is what the line has."""
        if self.header is False:
            return None
        names = self._cells_of(line)
        filled = [name for name in names if name]
        n_named = named_width(names)
        if self._lacks_first(line):
            names, n_named = ["", *names], n_named + 1
        if not filled or 2 * (len(filled) + (not names[0])) <= self.n_filled:
            return None
        if not self.wanted.isdisjoint(names) and (n_named > 1 or self.width == 1):
            return names if abs(n_named - self.width) < 2 or not self.comments.marks_line(line) else None
        if n_named > self.width or len(names) < self.width:
            return None
        if self.header and not self.comments.marks_line(line):
            return names if line is next(own for own in self.lines if own.width >= self.width - 1) else None
        if not _are_distinct(names) and any(map(is_number, filled)):
            return None
        return names if self._are_names(line, names) else None

    def _lacks_first(self, line: Line) -> bool:
        """R gives its row labels no place in the header."""
        names = self._cells_of(line)
        n_named = named_width(names)
        is_one_short = len(names) == self.usual - 1 and n_named == self.width - 1
        if not is_one_short or self.comments.marks_line(line):
            return False
        labels = [own.cells[0] for own in self.full if own.number > line.number]
        return bool(self.wanted.intersection(names)) or len(set(labels)) == len(labels)

    def _cells_of(self, line: Line) -> list[str]:
        """NumPy and gnuplot put the names in a comment, with a separator of their own."""
        text = line.text
        if self.comments.marks_line(line) and not (line.cells[0] == "#" and line.width == self.usual):
            text = text.lstrip().lstrip("#%!/").lstrip(GAP + " \t")
            if "=" in text or ":" in text or _PROSE.intersection(text.split(GAP if " " not in text else None)[1:-1]):
                return []
            if GAP not in text and self.width > 1:
                text = re.sub(r"[\s,;]+", GAP, text.strip())
        return [plain(cell.strip().strip('"')) for cell in text.split(GAP)]

    def _are_names(self, line: Line, names: list[str]) -> bool:
        rows, filled = self._below(line), [name for name in names if name]
        if not rows.columns:
            return not any(map(is_number, filled)) and _are_distinct(names) and len(filled) > 2
        fits = rows.fits(names)
        has_index = not names[0] and rows.columns[0].values.total() == len(rows.columns[0].values) > 0
        if _counts_up(filled, least=1 if has_index else 3) and (names[0] or has_index):
            if all(name in rows.vocabulary for name in filled) and names[0]:
                raise UserError(
                    f"{self.source}, line {line.number} may number the columns or be a row. "
                    "Say which with data.header=true or data.header=false."
                )
            return True
        if any(fits) and (any(map(is_positional, self.wanted)) or not _are_distinct(names)):
            return False
        if any(map(is_number, filled)) and (len(filled) < 3 or line not in self.full):
            return False
        return 2 * sum(fits) < len(fits)


def named_width(names: list[str]) -> int:
    """Up to the last column that has a name."""
    return max((k + 1 for k, name in enumerate(names) if name), default=0)


def _n_filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _are_distinct(names: list[str]) -> bool:
    filled = [name for name in names if name]
    return len(set(filled)) == len(filled)


def _counts_up(names: list[str], least: int) -> bool:
    """From 0 or 1, in any order."""
    numbers = sorted(int(name) if name.isdecimal() and len(name) < 10 else -1 for name in names)
    return len(numbers) >= least and numbers[0] in (0, 1) and all(b == a + 1 for a, b in pairwise(numbers))
