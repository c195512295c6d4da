"""States from the columns of a table."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.advice import COUNTS_MATTER, advice_on_column, too_many_values
from spinbayes.reading.axes import Evidence, arrange, root
from spinbayes.reading.coding import TooManyValues, code_words, level_of
from spinbayes.reading.layout import Layout
from spinbayes.reading.names import value_in
from spinbayes.reading.parts import Part
from spinbayes.reading.sources import File
from spinbayes.reading.table_files import read_table
from spinbayes.reading.tables import Table
from spinbayes.reading.text import GAP
from spinbayes.reading.values import (
    NUMBERS,
    TELLING,
    column_values,
    holds_whole_states,
    outside_values,
    without_row_labels,
)
from spinbayes.reading.words import KNOWN_WORDS, PAIRS, is_positional, listed, nearest, option, plain


def part_of_table(file: File, layout: Layout, evidence: Evidence) -> Part:
    table = read_table(file, [*map(plain, layout.sources.values()), *layout.ignore], layout, NUMBERS)
    values, taken = _named_values(file, table, layout)
    without_row_labels(table, taken)
    columns = _spin_columns(table, taken, layout)
    n_letters = _letters_per_cell(table, columns)
    places, source = table.places, table.source

    def locate(row: int, column: int) -> tuple[str, str | None]:
        where = f"{source}, {places.name} {places[row]}"
        if n_letters:
            return f"{where}, letter {column + 1}", None
        name = table.name(columns[column])
        return f"{where}, {listed([name])}", name

    blocks = _letters(table, columns[0]) if n_letters else ((words, codes[:, columns]) for words, codes in table.blocks)
    try:
        coded = code_words(blocks, len(table), partial(level_of, missing=layout.na_values))
    except TooManyValues as error:
        raise too_many_values(error, locate) from None
    table.blocks.clear()  # `locate` keeps the table alive

    names = () if n_letters or not table.has_header else tuple(map(table.name, columns))
    if table.has_header and not names:
        table.notes.append(f"The states are in the column {listed([table.name(columns[0])])}.")
    headings = _temperatures_in_comments(table)
    for_each_row = values.keys() - {"temperatures", "control"} and len(table) in Evidence(values).lengths
    if not (layout.state_shape or layout.axes or for_each_row):
        layout = replace(layout, shape=_shape_of_blocks(table, coded.codes.shape[1], bool(names or headings)))
    evidence = replace(evidence, values=values, has_header=bool(names))
    arrangement = arrange(coded.codes.shape, layout, evidence, source)
    part = Part.of(source, coded, arrangement, values, locate)
    part.states.shape = layout.state_shape or part.states.shape
    if arrangement.keeps_rows(coded.codes.shape):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            table.notes.append(f"Several columns are named {listed(twice)}, so the spins go by position.")
        part.states.names = () if twice else names
    if len(stated := set(headings.values())) == 1 and not layout.temperatures:
        part.heading = stated.pop()
    elif headings and "temperatures" not in values and not len(table) % len(part.states):
        above = np.searchsorted(list(headings), places[:: len(table) // len(part.states)]) - 1
        part.states.values["temperatures"] = np.array(list(headings.values()))[above]
        table.notes.append("The comments gave the temperatures of the rows below them.")
    part.notes += table.notes
    return part


def _position(table: Table, name: str) -> int | None:
    """A column also goes by its position, and a name by its lower case."""
    name = plain(name)
    for found in (
        [position for position, own in table.names.items() if own == name],
        [position for position in table.names if is_positional(name) and f"column{position}" == name],
        [position for position, own in table.names.items() if own.lower() == name.lower() and len(name) > 1],
    ):
        if len(found) > 1:
            raise UserError(f"{table.source} has several columns named {name}. Give each its own name.")
        if found:
            return found[0]
    return None


def _named_values(file: File, table: Table, layout: Layout) -> tuple[dict[str, np.ndarray], list[int]]:
    """The values, and the columns that are taken or ignored."""

    def unknown(key: str, name: str) -> UserError:
        hint = nearest(name, map(table.name, table.names))
        if not table.has_header:
            hint = f"It has no header, so its columns are column0 to column{max(table.names)}."
        return UserError(f"data.{key}={name} is not a file, nor a column of {file}. {hint}")

    values, taken = {}, []
    for kind, name in layout.sources.items():
        if (position := _position(table, name)) is not None:
            values[kind] = column_values(table, [position], kind, layout)[:, 0]
            taken.append(position)
        elif outside := outside_values(file, str(file), kind, layout):
            values[kind] = outside[0]
            table.notes += outside[1]
        elif (kind, name) != ("temperatures", "T") or not _temperatures_in_comments(table):
            raise unknown(kind, name)
    for name in layout.ignore:
        if (position := _position(table, name)) is None:
            raise unknown("ignore", name)
        taken.append(position)
    if layout.ignore:
        table.notes.append(f"Ignored: {listed(layout.ignore)}.")
    return values, taken


def _spin_columns(table: Table, taken: list[int], layout: Layout) -> list[int]:
    columns = [position for position in table.names if position not in taken]
    if layout.spins:
        if not (chosen := [own for own in columns if fnmatchcase(table.name(own), layout.spins)]):
            hint = nearest(layout.spins, map(table.name, columns))
            raise UserError(f"data.spins={layout.spins} matches no column of {table.source}. {hint}")
        unused, columns = sorted(set(columns) - set(chosen)), chosen
        for position in unused:
            if TELLING["counts"].fullmatch(table.name(position)):
                _require_role(table, position, "counts")
        table.notes += [f"Not among data.spins: {listed(map(table.name, unused))}."] * bool(unused)
    elif any(len(table.names[position]) > 1 for position in columns):  # spins may be lettered a, b, c, …
        for position in columns.copy():
            kinds = [kind for kind, pattern in TELLING.items() if pattern.fullmatch(table.names[position])]
            if kinds and _require_role(table, position, kinds[0]):
                columns.remove(position)
    if not columns:
        raise UserError(f"{table.source} has no column left for the spins")
    if 1 < len(columns) < 10 and len(whole := [own for own in columns if holds_whole_states(table, own)]) == 1:
        other = next(own for own in columns if own not in whole)
        levels = [level for word in table.column(other) if (level := level_of(word)) is not None]
        advice = advice_on_column(table.name(other), levels or [""])
        raise UserError(
            f"{table.source} has whole states in {table.name(whole[0])}, and also {table.name(other)}. {advice}"
        )
    return columns


def _require_role(table: Table, position: int, kind: str) -> bool:
    """Refuses a column whose name says that it is no spin. True if it can be left out, and False if it is a spin."""
    name, levels = table.name(position), {level_of(word) for word in set(table.column(position))}
    if kind == "counts" and levels == {1}:
        table.notes.append(f"Left out {name}, since every count is 1.")
        return True
    if kind == "counts" and any(levels <= set(pair) for pair in PAIRS):
        return False
    otherwise = f": {COUNTS_MATTER}" if kind == "counts" else f", or {option('ignore', [name])}"
    raise UserError(
        f"{table.source} has a column {name}. Use it with {option(kind, name)}{otherwise}. "
        "If it is a spin, set 'data.spins=*'."
    )


def _letters_per_cell(table: Table, columns: list[int]) -> int:
    """Where one column holds whole states, such as 0110 or +--+. Otherwise 0."""
    if len(columns) > 1:
        return 0
    words = [word.replace(" ", "") for word in table.column(columns[0])]
    length, _ = Counter(map(len, words[:1_000])).most_common(1)[0]
    is_one_spin = all(word.lower() in KNOWN_WORDS | {"true", "false"} for word in words[:100])
    if length < 2 or is_one_spin or re.search(r"\d[.,]\d|[+-]\d", words[0]):
        return 0
    for row in (row for row, word in enumerate(words) if len(word) != length):
        raise UserError(
            f"{table.source}, {table.places.name} {table.places[row]}: {len(words[row])} spins, where most have "
            f"{length}. A spreadsheet drops the leading zeros of such a column, unless it is read as text."
        )
    return length


def _letters(table: Table, column: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As blocks of words and codes."""
    words = table.column(column)
    for chunk in np.array_split(words, 1 + len(words) * len(words[0]) // 2**22):
        if len(chunk):
            points = np.array([word.replace(" ", "") for word in chunk]).view(np.uint32).reshape(len(chunk), -1)
            yield np.array(list(map(chr, range(points.max() + 1))), object), points


def _shape_of_blocks(table: Table, width: int, has_rows: bool) -> tuple[int, ...] | None:
    """Of a state, where blank lines or comments cut the rows into squares. `has_rows` speaks against others."""
    heights = np.diff([-1, *np.flatnonzero(np.diff(table.places) > 1), len(table) - 1])
    height = int(heights[0])
    if len(heights) < 2 or width < 2:
        return None
    if (is_square := heights == width).all():
        return (width, width)
    if 2 * is_square.sum() > len(heights) or (is_square[0] and len(heights) == 2 and heights[1] < width):
        odd = int(is_square.argmin())
        raise UserError(
            f"{table.source}, line {table.places[heights[:odd].sum()]}: this block has {heights[odd]} rows, and the "
            f"others are states of {width} × {width}. Mend it, or set data.axes=[state,spin] if each row is a state."
        )
    if height < 2 or (heights != height).any():
        return None
    if width / 8 <= height <= 4 * width and not has_rows and not (width >= 64 and root(width, 2)):
        raise UserError(
            f"{table.source} has {len(heights):,} blocks of {height} rows. Set data.shape=[{height},{width}] if each "
            "block is a state, or data.axes=[state,spin] if each row is."
        )
    return None


def _temperatures_in_comments(table: Table) -> dict[int, float]:
    """By their line, where comments such as `# T = 2.0` head the rows."""
    found = {
        line.number: re.findall(r"(?<!\w)T\s*=\s*[\d.](?:[\d.eE+-]|,\d)*", line.text.replace(GAP, table.separator))
        for line in table.comments
    }
    stated = {number: value_in(own[0], "T", table.source) for number, own in found.items() if len(own) == 1}
    if sum(number < table.places[0] for number in stated) != 1:
        return {}
    return {number: value for number, value in stated.items() if value}
