"""A table as it was read: named columns of cells, which are still text."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from spinbayes.reading.header import Comments
from spinbayes.reading.text import Line

CELLS_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Content:
    """What a caller expects of its tables."""

    max_bytes: int
    max_cells: int
    comments: Comments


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
