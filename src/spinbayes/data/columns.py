"""One column of a table: whether it holds numbers or categories, and how it enters a network."""

import re
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, model_validator

from spinbayes.errors import UserError
from spinbayes.reading.cells import Cells
from spinbayes.reading.words import listed

FEW_CATEGORIES = 20  # so many are never taken for names or free text
MANY_CATEGORIES = 100  # more need data.categorical

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|idx|index)$|^id[\W_])|[a-z](Id|ID)$")


class _Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    name: str


class Numeric(_Column):
    """Standardised. Its statistics are those of the training rows."""

    kind: Literal["numeric"] = "numeric"
    mean: float
    sd: NonNegativeFloat  # 0 leaves the column out
    low: float
    high: float
    has_gaps: bool = False  # if so, a second input marks the missing values

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"the range of {self.name} is reversed")
        return self

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> Self:
        """`values` is [training row], with NaN where one is missing."""
        has_gaps, known = bool(np.isnan(values).any()), values[~np.isnan(values)]
        if not len(known):
            return cls(name=name, mean=0, sd=0, low=0, high=0)
        if abs(known).max() > 1e100:
            raise UserError(f"column {name!r} has values of {abs(known).max():.3g}. Rescale it.")
        sd = known.std() if np.ptp(known) else 0
        return cls(name=name, mean=known.mean(), sd=sd, low=known.min(), high=known.max(), has_gaps=has_gaps)

    @property
    def width(self) -> int:
        return (self.sd > 0) + self.has_gaps

    def encode(self, cells: Cells) -> np.ndarray:
        """[row, width]. A missing value becomes the mean."""
        values = cells.only_numbers(self.name, "Correct it: this column held numbers in training.")
        standard = np.nan_to_num((values - self.mean) / (self.sd or 1))
        return np.column_stack([standard, np.isnan(values)])[:, [self.sd > 0, self.has_gaps]]


class Categorical(_Column):
    """One-hot. A missing value is the category ''."""

    kind: Literal["categorical"] = "categorical"
    categories: tuple[str, ...]  # of the training rows; a single one leaves the column out
    untrained: tuple[str, ...] = ()  # those that only held-out rows had, which set none of the inputs

    @model_validator(mode="after")
    def _are_distinct(self) -> Self:
        if len(set(self.categories)) < len(self.categories):
            raise ValueError(f"{self.name} has a category twice")
        return self

    @classmethod
    def fit(cls, name: str, words: np.ndarray, train: np.ndarray) -> Self:
        categories = set(words[train])
        return cls(name=name, categories=tuple(sorted(categories)), untrained=tuple(sorted(set(words) - categories)))

    @property
    def width(self) -> int:
        return len(self.categories) if len(self.categories) > 1 else 0

    def encode(self, cells: Cells) -> np.ndarray:
        """[row, width]."""
        known = tuple(dict.fromkeys((*self.categories, *self.untrained, "")))
        return positions(cells, self.name, known)[:, None] == np.arange(self.width)


Column = Annotated[Numeric | Categorical, Field(discriminator="kind")]


def positions(cells: Cells, name: str, known: tuple[str, ...]) -> np.ndarray:
    """Of each row's word among the `known` ones, [row]."""
    words = cells.words(name)
    found = pd.Index(known).get_indexer(words)
    if (unseen := found < 0).any():
        raise UserError(
            f"{cells.where(unseen, name)}: {words[unseen][0][:40]!r} was not in the table that the run was trained "
            f"on, which had {listed(filter(None, known))}"
        )
    return found


def is_mostly(numbers: np.ndarray, missing: np.ndarray) -> bool:
    """Whether a column is one of numbers, so that any word in it is a stray one."""
    return 2 * np.isfinite(numbers).sum() >= (~missing).sum()


def looks_like_identifiers(name: str, numbers: np.ndarray, rows: np.ndarray) -> bool:
    """From which a network would learn the order of a sorted file. `rows` are their positions in it."""
    if (numbers % 1 != 0).any():
        return False
    is_named_so = _IDENTIFIER.search(name) and len(np.unique(numbers)) > len(numbers) / 2
    return bool(is_named_so or not np.ptp(numbers - rows))


def doubt_about_categories(words: np.ndarray) -> str | None:
    """Why these may not be categories as they stand."""
    distinct = pd.Series(sorted(set(words) - {""}), dtype=object)
    if len(distinct) > min(MANY_CATEGORIES, max(FEW_CATEGORIES, len(words) / 2)):
        return (
            f"{len(distinct):,} different values ({listed(distinct, 2)}), like names, dates, free text or numbers "
            "with units"
        )
    folded = distinct.str.normalize("NFKC").str.casefold().str.rstrip(".")
    if folded.duplicated().any():
        return f"values that hardly differ ({listed(distinct[folded == folded[folded.duplicated()].iloc[0]])})"
    return None
