"""Tables in text files, workbooks and Parquet."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import chain, islice, starmap

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinbayes.errors import UserError
from spinbayes.reading.assembly import SAMPLED_LINES, Assembly, first_lines, require_few
from spinbayes.reading.layout import Dialect
from spinbayes.reading.sources import File, opened, parsing, require_small_unpacked, suffix_of, unpacked_size
from spinbayes.reading.tables import CELLS_PER_BLOCK, Block, Content, Table
from spinbayes.reading.text import GAP, Line, cut, find_separator, read_lines
from spinbayes.reading.words import listed, nearest, plain

MAX_WORKBOOK_BYTES = 2**28  # unpacked
_END_COMMENT = re.compile(
    r"""(?<=\S) \s+ \#\s [^,;\t]* ([,;\t][^,;\t]*)? $  # set apart, and not followed by a row's worth of cells
      | (?<=[\d.]) [ ]+ \#(?!N/A) .* $                 # after a number and a space
      | (?<=\d) \s* \#(?!N/A) ([^\W\d][^,;\t|]*)? $    # a word straight after a number""",
    re.VERBOSE,
)
# A row as a program's list: [1, -1] or {1, -1}, or with a closing semicolon.
_WRAPPED = re.compile(r"\s*[\[{(]+([^][{}()]*)[]})]+[,;]?\s*|(?=[^;]*[,\s])([^;]*\d);\s*")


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
    table = Assembly(str(file), content, lines, wanted, dialect.header).table()
    table.separator, table.notes = separator, table.notes + notes
    return table


def _text(
    file: File, wanted: Collection[str], dialect: Dialect, content: Content
) -> tuple[Iterator[Line], str, list[str]]:
    """Its lines, their separator, and notes that are complete once the lines have been read."""
    notes: list[str] = []

    def bare(number: int, text: str) -> tuple[int, str]:
        """Without a comment at its end, or the brackets around it."""
        if "#" in text and not content.comments.marks_line(Line(0, text)) and (match := _END_COMMENT.search(text)):
            notes[:1] = notes[:1] or [f"Skipped comments at the ends of lines, first on line {number}."]
            text = text[: match.start()]
        is_wrapped = text.rstrip(" ,").endswith(("]", "}", ")", ";")) and (match := _WRAPPED.fullmatch(text))
        return number, (match[1] or match[2] or "") if is_wrapped and match else text

    lines: Iterator[tuple[int, str]] = enumerate(read_lines(file, dialect.charset, content.max_bytes), 1)
    lines = islice(lines, dialect.skip_lines, None)
    lines = starmap(bare, lines) if content.comments.around_spins else lines
    first = first_lines(lines, content.comments)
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
        require_few(n_cells, content, file)
        if not n_cells:
            raise UserError(f"{file} has no rows")
        for batch in source.iter_batches(max(1, 4 * CELLS_PER_BLOCK * source.metadata.num_rows // n_cells)):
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
