"""From the bytes of a text file to its lines, each cut into cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import webencodings

from spinbayes.errors import UserError, one_line
from spinbayes.limits import require_memory
from spinbayes.reading.sources import File, opened, require_small_unpacked, stored_size
from spinbayes.reading.words import is_number, plain

MAX_LINES = 20_000_000
MAX_LINE_BYTES = 2**26
MAX_EXPANSION = 100  # of compressed text over 512 MB. Spins that vary take more room, and measuring takes time
EXAMINED_COLUMNS = 300  # in finding the separator and the header
GAP = "\0"  # between cells, since no text holds it
SEPARATORS = "\t;,| "  # a space stands for any white space

_BYTES_PER_BLOCK = 2**22
_UNCUT = re.compile(r"[;,|\t]|^\S{1,4} \S{1,4} \S|^[+-]?\d+ +[+-]?\d+$")  # what looks like several cells
_QUOTED_LABEL = re.compile(r'"([^"]*)"(.)')
_plain = lru_cache(maxsize=256)(plain)  # spins repeat a few words


class Line(NamedTuple):
    number: int  # from 1
    text: str  # its cells, joined by GAP

    @property
    def width(self) -> int:
        return self.text.count(GAP) + 1

    @property
    def filled_width(self) -> int:
        """Up to its last cell that is not empty."""
        return self.text.rstrip(GAP + " \t").count(GAP) + 1

    @property
    def cells(self) -> list[str]:
        """The first EXAMINED_COLUMNS."""
        return list(map(_plain, self.text.split(GAP, EXAMINED_COLUMNS)[:EXAMINED_COLUMNS]))

    @property
    def shown(self) -> str:
        return plain(self.text[:200].replace(GAP, " "))


def read_lines(file: File, charset: str, max_bytes: int) -> Iterator[str]:
    """Without their ends. A byte-order mark overrides `charset`, and a byte that does not fit becomes U+FFFD."""
    try:
        "a".encode(charset)  # which refuses a codec that is not for text
    except LookupError as error:
        raise UserError(f"data.charset={charset} is not a character set") from error
    _require_room(file, max_bytes)
    newlines, unfinished = io.IncrementalNewlineDecoder(None, translate=True), ""
    with opened(file) as stream:
        blocks = iter(partial(stream.read, _BYTES_PER_BLOCK), b"")
        try:
            pieces, _ = webencodings.iter_decode(blocks, webencodings.Encoding(charset, codecs.lookup(charset)))
            for piece in chain(pieces, ["\n"]):
                if GAP in piece:
                    raise UnicodeError
                *lines, unfinished = (unfinished + newlines.decode(piece)).split("\n")
                yield from lines
        except UnicodeError as error:
            raise UserError(
                f"{file} is not {charset} text, nor in a binary format that is read. If it is text, name its "
                "character set, as in data.charset=utf-16-le."
            ) from error


def _require_room(file: File, max_bytes: int) -> None:
    """Measures the text before any is kept, since a small compressed file can hold gigabytes."""
    n_bytes = n_lines = line_length = 0
    with opened(file) as stream:
        require_small_unpacked(size := stored_size(file), file, max_bytes)
        max_bytes = min(max_bytes, max(2**29, MAX_EXPANSION * size))
        while block := stream.read(_BYTES_PER_BLOCK):
            letters = np.frombuffer(block, np.uint8)  # several times as fast as bytes.count
            breaks = int(np.count_nonzero(letters == ord("\n")) or np.count_nonzero(letters == ord("\r")))
            n_bytes, n_lines = n_bytes + len(block), n_lines + breaks
            line_length = 0 if breaks else line_length + len(block)
            if line_length >= MAX_LINE_BYTES:
                raise UserError(
                    f"{file} has a line of over {MAX_LINE_BYTES // 2**20} MB. Put each row on its own line."
                )
            if n_lines > MAX_LINES:
                raise UserError(f"{file} has over {MAX_LINES:,} lines. Split it, or save the states as .npy.")
            require_small_unpacked(n_bytes, file, max_bytes)
            if n_bytes >= _BYTES_PER_BLOCK:
                require_memory(2 * n_bytes + 100 * n_lines, f"reading the text of {file}", "Save the states as .npy.")


def find_separator(lines: list[str], wanted: Collection[str], decimal: str | None) -> str:
    """The one that cuts out a `wanted` name, else leaves single cells and cuts the most lines alike."""
    if decimal == "comma" and all(is_number(line.strip()) for line in lines[1:]):
        return "\t"  # a single column

    def merit(separator: str) -> tuple[float, ...]:
        rows = list(cut(enumerate(lines), separator, ("",), ""))
        body = rows[min(5, len(rows) // 4) :]  # a title has no say
        # Lines may differ in their trailing separators, or in how many last cells are empty.
        widths = Counter(row.width for row in body) | Counter(row.filled_width for row in body)
        n_alike, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        cut_out = (row.text.rstrip(GAP).split(GAP, EXAMINED_COLUMNS)[:EXAMINED_COLUMNS] for row in body)
        cells = Counter(map(str.strip, chain.from_iterable(cut_out)))
        if 3 * cells[""] < cells.total():  # missing values; more would be tabs that only line the columns up
            del cells[""]
        numbers = Counter({cell: count for cell, count in cells.items() if is_number(cell)})
        others, total = cells - numbers, cells.total() or 1
        uncut = sum(count for cell, count in others.items() if _UNCUT.search(cell)) / total
        names = (cell for row in rows if wanted and 2 * row.width > width for cell in row.cells)
        has_name = any(name in wanted and not is_number(name) for name in names)
        return has_name, width > 1, uncut < 0.4, n_alike, -uncut, numbers.total() / total

    present = {"\t", *re.sub("[\t\xa0]", " ", "".join(lines))}
    return max((separator for separator in SEPARATORS if separator in present), key=merit)


def cut(lines: Iterable[tuple[int, str]], separator: str, marks: tuple[str, ...], source: object) -> Iterator[Line]:
    """Without the blank lines. A quoted cell may go on in the next lines, unless its own starts with one of `marks`."""
    lines = iter(lines)
    for number, text in lines:
        if separator == " ":
            text = text.strip()
        if (label := _QUOTED_LABEL.match(text)) and label[2] == separator and text.count('"') == 2:
            text = label[1] + GAP + _unquoted(text[label.end() :], separator)  # as R writes; csv takes twice as long
        elif '"' in text:
            rest = () if text.lstrip().startswith(marks) else _continuation(lines)
            first = re.sub(r"\s", " ", text) if separator == " " else text
            try:
                reader = csv.reader(chain([f"{first}\n"], rest), delimiter=separator, skipinitialspace=True)
                text = GAP.join(next(reader))
            except csv.Error as error:
                raise UserError(f"{source}, line {number}: {one_line(error)}. Look for a stray quote.") from error
        else:
            text = _unquoted(text, separator)
        if text.strip(GAP + " \t\xa0"):
            yield Line(number, text)


def _continuation(lines: Iterator[tuple[int, str]]) -> Iterator[str]:
    for _, line in lines:
        yield f"{line}\n"
    raise csv.Error("a quote is never closed")


def _unquoted(text: str, separator: str) -> str:
    if separator == " " and ("  " in text or "\t" in text or text.startswith(" ") or not text.isascii()):
        return GAP.join(text.split())
    return text.replace(separator, GAP)
