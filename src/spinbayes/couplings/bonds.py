"""A posterior over couplings as tables, and which pairs it claims as bonds."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spinbayes.couplings.sites import Sites
from spinbayes.intervals import Marginals

if TYPE_CHECKING:
    import pandas as pd


def _frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    import pandas as pd  # slow to import, so it waits for the first table

    return pd.DataFrame(columns)


class CouplingTables:
    """From the marginals of [weight] and, under a prior with a spike, the probability that each is not zero.

    Its arrays are of the spins that vary. Its tables have every spin, with blanks for the constant ones.
    """

    def __init__(self, sites: Sites, marginals: Marginals, inclusion: np.ndarray | None = None) -> None:
        varying = sites.varying
        n_pairs = math.comb(len(varying), 2)
        self.sites, self.n_spins = sites, sites.count
        self.ends = {name: varying[end] for name, end in zip("ij", np.triu_indices(len(varying), 1), strict=True)}
        self.pairs = Marginals(*(values[:n_pairs] for values in marginals))
        self._fields = Marginals(*(values[n_pairs:] for values in marginals))
        self.probability = None if inclusion is None else inclusion[:n_pairs]

    def of_all_pairs(self, values: np.ndarray) -> np.ndarray:
        """From [fitted pair], with NaN for those of a constant spin."""
        i, j = self.ends.values()
        spread = np.full(math.comb(self.n_spins, 2), np.nan, np.result_type(values, np.float32))
        spread[i * (2 * self.n_spins - i - 1) // 2 + j - i - 1] = values
        return spread

    def _with_names(self, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        names = np.array(self.sites.names, object)
        ends = {"name_i": "i", "name_j": "j"} if "j" in columns else {"name": "i"}
        return _frame(columns | {name: names[columns[end]] for name, end in ends.items() if len(names)})

    def _by_pair(self, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        ends = dict(zip("ij", np.triu_indices(self.n_spins, 1), strict=True))
        return self._with_names(ends | {name: self.of_all_pairs(values) for name, values in columns.items()})

    @property
    def claimed(self) -> np.ndarray:
        """[pair]: those with a probability over a half or, without one, an interval that excludes 0."""
        if self.probability is None:
            return (self.pairs.low > 0) | (self.pairs.high < 0)
        return self.probability > 0.5

    @cached_property
    def couplings(self) -> pd.DataFrame:
        """A row for each pair i < j: `i, j, mean, sd, low, high`, and `name_i, name_j` if the spins have names."""
        return self._by_pair(self.pairs._asdict())

    @cached_property
    def fields(self) -> pd.DataFrame:
        """A row for each spin, or none if no fields were fitted: `i, mean, sd, low, high`."""
        spins = np.arange(self.n_spins if len(self._fields.mean) else 0)
        blanks = [site - k for k, site in enumerate(sorted(self.sites.constant))] if len(spins) else []
        return self._with_names(
            {"i": spins} | {name: np.insert(own, blanks, np.nan) for name, own in self._fields._asdict().items()}
        )

    @cached_property
    def bonds(self) -> pd.DataFrame:
        """The claimed pairs, most certain first. `probability` is NaN under a prior that allows no exact zeros."""
        rows = np.flatnonzero(self.claimed)
        probability = np.full(len(rows), np.nan) if self.probability is None else self.probability[rows]
        with np.errstate(divide="ignore"):
            clarity = np.abs(self.pairs.mean[rows]) / self.pairs.sd[rows]
        columns = {name: values[rows] for name, values in (self.ends | self.pairs._asdict()).items()}
        order = np.lexsort([-clarity, -np.nan_to_num(probability)])
        return self._with_names(
            {name: values[order] for name, values in (columns | {"probability": probability}).items()}
        )

    def by_name(self) -> dict[str, pd.DataFrame]:
        """The tables that a run writes."""
        tables = {"couplings": self.couplings, "bonds": self.bonds}
        if len(self.fields):
            tables["fields"] = self.fields
        if self.probability is not None:
            tables["inclusion"] = self._by_pair({"probability": self.probability})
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
