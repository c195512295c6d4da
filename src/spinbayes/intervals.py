"""Marginal posteriors as a mean, a standard deviation and a 95% interval."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

MASS = 0.95
TAILS = ((1 - MASS) / 2, (1 + MASS) / 2)


class Marginals(NamedTuple):
    """Each field is [quantity]. `low` and `high` leave 2.5% of the posterior on either side.

    >>> Marginals.of_normal(mean=np.zeros(1), sd=np.ones(1)).high.round(2)
    array([1.96])
    """

    mean: np.ndarray
    sd: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of_normal(cls, mean: np.ndarray, sd: np.ndarray) -> Self:
        return cls(mean, sd, *(mean + ndtri(tail) * sd for tail in TAILS))

    @classmethod
    def of_draws(cls, draws: np.ndarray) -> Self:
        """From [draw, quantity]. A single draw has no spread, so its sd and interval are NaN."""
        if len(draws) == 1:
            return cls.of_normal(draws[0], np.full_like(draws[0], np.nan))
        # A few quantities at a time, since each step copies them.
        parts = np.array_split(draws, min(1 + draws.size // 2**22, draws.shape[1]), axis=1)
        columns = [[part.mean(axis=0), part.std(axis=0, ddof=1), *np.quantile(part, TAILS, axis=0)] for part in parts]
        return cls(*map(np.concatenate, zip(*columns, strict=True)))

    def covers(self, truth: np.ndarray) -> np.ndarray:
        return (self.low <= truth) & (truth <= self.high)


def highest_density(grid: np.ndarray, density: np.ndarray, held_elsewhere: float = 0.0) -> np.ndarray:
    """Which points of [point] lie in the 95% highest-density region, which may be several intervals.

    `held_elsewhere` is the probability of an atom, which outranks any density.

    >>> grid = np.linspace(-4, 4, 81)
    >>> grid[highest_density(grid, np.exp(-(grid**2) / 2))].max().round().item()
    2.0
    """
    mass = density * np.gradient(grid)
    order = np.argsort(-density)
    inside = np.zeros(len(grid), bool)
    if mass.any():
        before = (np.cumsum(mass[order]) - mass[order]) / mass.sum()
        inside[order] = held_elsewhere + (1 - held_elsewhere) * before < MASS
    return inside
