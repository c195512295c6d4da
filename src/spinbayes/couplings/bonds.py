"""A posterior over couplings as tables, and which pairs it claims as bonds."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spinbayes.intervals import Marginals

if TYPE_CHECKING:
    import pandas as pd


def _frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    import pandas as pd  # slow to import, so it waits for the first table

    return pd.DataFrame(columns)


class CouplingTables:
    """From the marginals of [weight] and, under a prior with a spike, the probability that each is not zero."""

    def __init__(self, n_spins: int, marginals: Marginals, inclusion: np.ndarray | None = None) -> None:
        n_pairs = math.comb(n_spins, 2)
        self.n_spins, self.ends = n_spins, dict(zip("ij", np.triu_indices(n_spins, 1), strict=True))
        self.pairs = Marginals(*(values[:n_pairs] for values in marginals))
        self._fields = Marginals(*(values[n_pairs:] for values in marginals))
        self.probability = None if inclusion is None else inclusion[:n_pairs]

    @property
    def claimed(self) -> np.ndarray:
        """[pair]: those with a probability over a half or, without one, an interval that excludes 0."""
        if self.probability is None:
            return (self.pairs.low > 0) | (self.pairs.high < 0)
        return self.probability > 0.5

    @cached_property
    def couplings(self) -> pd.DataFrame:
        """A row for each pair i < j: `i, j, mean, sd, low, high`."""
        return _frame(self.ends | self.pairs._asdict())

    @cached_property
    def fields(self) -> pd.DataFrame:
        """A row for each spin, or none if no fields were fitted: `i, mean, sd, low, high`."""
        return _frame({"i": np.arange(len(self._fields.mean))} | self._fields._asdict())

    @cached_property
    def bonds(self) -> pd.DataFrame:
        """The claimed pairs, most certain first. `probability` is NaN under a prior that allows no exact zeros."""
        rows = np.flatnonzero(self.claimed)
        probability = np.full(len(rows), np.nan) if self.probability is None else self.probability[rows]
        with np.errstate(divide="ignore"):
            clarity = np.abs(self.pairs.mean[rows]) / self.pairs.sd[rows]
        columns = {name: values[rows] for name, values in (self.ends | self.pairs._asdict()).items()}
        order = np.lexsort([-clarity, -np.nan_to_num(probability)])
        return _frame({name: values[order] for name, values in (columns | {"probability": probability}).items()})

    def by_name(self) -> dict[str, pd.DataFrame]:
        """The tables that a run writes."""
        tables = {"couplings": self.couplings, "bonds": self.bonds}
        if len(self.fields):
            tables["fields"] = self.fields
        if self.probability is not None:
            tables["inclusion"] = _frame(self.ends | {"probability": self.probability})
        return tables

    def scores(self, truth: np.ndarray) -> dict[str, float]:
        """Against the true couplings, [pair]."""
        bonds, covered = truth != 0, self.pairs.covers(truth)
        return {
            "couplings/rmse": float(np.sqrt(np.mean((self.pairs.mean - truth) ** 2))),
            "couplings/coverage": float(covered.mean()),
            "couplings/bond_coverage": float(covered[bonds].mean()) if bonds.any() else np.nan,
            "couplings/bonds_found": int((self.claimed & bonds).sum()),
            "couplings/false_bonds": int((self.claimed & ~bonds).sum()),
        }
