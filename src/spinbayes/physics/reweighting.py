"""Averages over the runs of one size, at any temperature that they reach, with their correlated errors.

Runs with energies are pooled by multiple histograms (Ferrenberg and Swendsen, 1989), which is the estimator of MBAR.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from spinbayes.physics.observables import autocorrelation_time

MIN_WORTH = 0.3  # the share of a run's snapshots that must still count after reweighting
MAX_LEVELS = 4_000  # of the energy; more are merged with their neighbours
BLOCKS_IN_ALL, BLOCKS_OF_A_RUN = 10_000, (20, 200)
BLOCK_LENGTH = 6  # autocorrelation times
MIN_BLOCKS = 5


class Run(NamedTuple):
    """Measurements on the snapshots at one control value, in the order in which they were taken."""

    control: float
    order: np.ndarray  # the order parameter's size, [variant, snapshot], such as one for each posterior draw
    heat: np.ndarray  # the energy for each site, or what stands in for it, [snapshot]
    energies: np.ndarray | None = None  # of the whole lattice, [snapshot], where the control is the temperature

    @property
    def length(self) -> int:
        return self.order.shape[1]

    def autocorrelation_time(self) -> float:
        return max(autocorrelation_time(own) for own in (self.order[0], self.heat))


class Averages(NamedTuple):
    values: np.ndarray  # [quantity, point]
    deviations: np.ndarray  # [block, quantity, point]: each block's pull on them, whose products sum to the covariance

    @property
    def errors(self) -> np.ndarray:
        return np.linalg.norm(self.deviations, axis=0)

    def first(self, count: int) -> Averages:
        return Averages(self.values[:count], self.deviations[:, :count])


def reach(temperature: float, spread: float) -> float:
    """How far in T a run can be reweighted, if its energies are normal with this standard deviation."""
    return min(temperature**2 * np.sqrt(-np.log(MIN_WORTH)) / spread, temperature / 4) if spread else 0.0


def _levels(energies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct energies, [level], and each snapshot's level."""
    levels, index, counts = np.unique(energies, return_inverse=True, return_counts=True)
    if len(levels) <= MAX_LEVELS:
        return levels, index
    index = np.unique(np.cumsum(counts) * MAX_LEVELS // len(energies), return_inverse=True)[1][index]
    return np.bincount(index, energies) / np.bincount(index), index


class Pool:
    """The runs of one size. With no energies, it reaches only their own control values."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = sorted(runs, key=lambda run: run.control)
        self.controls = np.array([run.control for run in self.runs])
        self.counts = np.array([run.length for run in self.runs])
        self.times = np.array([run.autocorrelation_time() for run in self.runs])
        self.is_reweighted = all(run.energies is not None for run in self.runs)
        # Snapshots of one level always have the same weight, so they are summed before they are weighed.
        if self.is_reweighted:
            energies = np.concatenate([np.asarray(run.energies, float) for run in self.runs])
            self._energies, self._level = _levels(energies - energies.mean())
            self._histogram = np.bincount(self._level)
            self._solve()
        else:
            self._level, self._histogram = np.repeat(np.arange(len(self.runs)), self.counts), self.counts
            self._origins, self._compliance = np.eye(len(self.runs)), np.zeros((len(self.runs),) * 2)
        self._cut_into_blocks()

    def _solve(self) -> None:
        """For the runs' free energies, which minimise a convex function."""
        log_joint = np.log(self.counts) - np.outer(self._energies, 1 / self.controls)  # [level, run]
        means = np.array([own.mean() for own in np.split(self._energies[self._level], np.cumsum(self.counts)[:-1])])
        log_joint += np.cumulative_sum(np.diff(1 / self.controls) * (means[1:] + means[:-1]) / 2, include_initial=True)

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            value = self._histogram @ special.logsumexp(log_joint + free, axis=1) - self.counts @ free
            return value, self._histogram @ special.softmax(log_joint + free, axis=1) - self.counts

        def curvature(free: np.ndarray) -> np.ndarray:
            origins = special.softmax(log_joint + free, axis=1)
            # The ridge holds the common shift, and runs that share no energies with the others.
            return np.diag(self._histogram @ origins + 1e-3) - origins.T * self._histogram @ origins

        start = np.zeros(len(self.runs))
        free = optimize.minimize(objective, start, jac=True, hess=curvature, method="trust-exact", tol=1e-3).x
        self._log_mixture = special.logsumexp(log_joint + free, axis=1)  # [level]
        self._origins = special.softmax(log_joint + free, axis=1)  # which run a level's snapshots came from
        self._compliance = np.linalg.inv(curvature(free))

    def _cut_into_blocks(self) -> None:
        most = np.clip(BLOCKS_IN_ALL // len(self.runs), *BLOCKS_OF_A_RUN)
        self._n_blocks = np.clip(self.counts / (1 + BLOCK_LENGTH * (self.times - 1)), MIN_BLOCKS, most).astype(int)
        firsts = np.cumsum(self._n_blocks) - self._n_blocks
        own = zip(firsts, self._n_blocks, self.counts, strict=True)
        self._block = np.concatenate([first + np.arange(count) * n // count for first, n, count in own])
        # Blocks of finite length are still correlated, and their mean is taken from the data.
        missed = np.minimum((self.times - 1 / self.times) * self._n_blocks / (2 * self.counts), 0.75)
        self._widening = np.sqrt(self._n_blocks / (self._n_blocks - 1) / (1 - missed))

    def _weights(self, controls: np.ndarray) -> np.ndarray:
        """Of one snapshot of each level, [level, point]."""
        if self.is_reweighted:
            exponents = -np.outer(self._energies, 1 / controls) - self._log_mixture[:, None]
            weights = np.exp(exponents - exponents.max(axis=0))
        else:
            weights = np.equal.outer(self.controls, controls).astype(float)
        return weights / (self._histogram @ weights)

    def reached(self, controls: np.ndarray) -> np.ndarray:
        """These control values, with the nearest run's in place of any that is out of reach. Rising and distinct."""
        nearest = abs(np.subtract.outer(controls, self.controls)).argmin(axis=1)
        if not self.is_reweighted:
            return np.unique(self.controls[nearest])
        controls = np.maximum(controls, self.controls[0] / 2)
        worth = 1 / (self._histogram @ self._weights(controls) ** 2)
        # A cold run keeps its worth however far it is taken, although it has seen nothing of what happens there.
        reaches = np.array([reach(run.control, np.asarray(run.energies).std()) for run in self.runs])
        is_near = (abs(np.subtract.outer(controls, self.controls)) <= 1.2 * reaches).any(axis=1)
        return np.unique(
            np.where(is_near & (worth > MIN_WORTH * self.counts[nearest]), controls, self.controls[nearest])
        )

    def averages(self, quantities: Callable[[Run], np.ndarray], controls: np.ndarray) -> Averages:
        """Of `quantities`, which gives [quantity, snapshot] for a run, at control values that are `reached`."""
        weights, ones = self._weights(controls), np.ones(len(self._level))

        def by_block(series: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((series, (self._block, self._level)))  # [block, level]

        tally = by_block(ones)
        block_weights, block_origins = tally @ weights, tally @ self._origins
        values, pulls = [], []
        for series in np.hstack([quantities(run) for run in self.runs]):
            sums = by_block(series.astype(float))
            totals = sums.sum(axis=0)
            values.append(mean := totals @ weights)
            # A block moves an average directly, and through the free energies.
            sensitivity = self._origins.T @ (weights * (totals[:, None] - np.outer(self._histogram, mean)))
            pulls.append(sums @ weights - block_weights * mean + block_origins @ (self._compliance @ sensitivity))
        ends = np.cumsum(self._n_blocks)[:-1]
        by_run = zip(np.split(np.stack(pulls, axis=1), ends), np.split(tally.sum(axis=1), ends), strict=True)
        centred = [own - np.multiply.outer(lengths / lengths.sum(), own.sum(axis=0)) for own, lengths in by_run]
        return Averages(np.array(values), np.concatenate(list(map(np.multiply, centred, self._widening, strict=True))))
