"""What is measured of each size along the control, with its errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from spinbayes.physics.collapse import Region
from spinbayes.physics.reweighting import Averages, Pool, Run
from spinbayes.physics.scaling import Observable, Points

# The spread is ln(⟨o⁴⟩/⟨o²⟩² − 1). It carries what Binder's cumulant does, and stays straight for longer.
# The susceptibility is not fitted: its corrections are larger and of other forms, and they pulled Tc off.
FITTED = (Observable("spread", 1.0, False), Observable("order", 0.3, True))
SPREAD, ORDER, SUSCEPTIBILITY = range(3)
DENSE_POINTS = 60
FROZEN = 1e-7  # a relative variance that single precision cannot tell from none


def binder_cumulant(spread: np.ndarray) -> np.ndarray:
    """U = 1 − ⟨o⁴⟩/3⟨o²⟩²."""
    return (2 - np.exp(spread)) / 3


def _powers(run: Run, variant: int) -> np.ndarray:
    order = run.order[variant].astype(float)
    return np.array([order, order**2, order**4])


@dataclass
class Curves:
    """Of one size."""

    size: float
    n_sites: int
    pool: Pool
    is_thermal: bool = True
    dilution: float = 0.0  # the share of vacancies

    def at(self, controls: np.ndarray, variant: int = 0) -> Averages:
        """The spread, and the logarithms of ⟨|o|⟩ and of the susceptibility."""
        moments, deviations = self.pool.averages(partial(_powers, variant=variant), controls)
        (first, second, fourth), (by_first, by_second, by_fourth) = moments + 1e-100, deviations.swapaxes(0, 1)
        excess = np.maximum(fourth / second**2 - 1, FROZEN)
        variance = np.maximum(second - first**2, FROZEN * second)
        values = np.log([excess, first, self.n_sites * variance])
        by_excess = (by_fourth - 2 * fourth * by_second / second) / second**2
        pulls = [by_excess / excess, by_first / first, (by_second - 2 * first * by_first) / variance]
        return Averages(values, np.stack(pulls, axis=1))

    @cached_property
    def grid(self) -> np.ndarray:
        """The runs' control values, and as many between them as they reach."""
        known = self.pool.controls
        between = max(1, DENSE_POINTS // len(known))
        return self.pool.reached(np.interp(np.arange(between * len(known)) / between, np.arange(len(known)), known))

    @cached_property
    def _dense(self) -> tuple[np.ndarray, np.ndarray]:
        averages = self.at(self.grid)
        return averages.values, averages.errors

    @property
    def values(self) -> np.ndarray:
        """[observable, point] on the grid."""
        return self._dense[0]

    @property
    def errors(self) -> np.ndarray:
        return self._dense[1]

    @cached_property
    def order(self) -> np.ndarray:
        """⟨|o|⟩ on the grid."""
        return np.exp(self.values[ORDER])

    @property
    def cumulant(self) -> tuple[np.ndarray, np.ndarray]:
        """Binder's on the grid, and its errors."""
        return binder_cumulant(self.values[SPREAD]), np.exp(self.values[SPREAD]) * self.errors[SPREAD] / 3

    @cached_property
    def heat(self) -> tuple[Averages, Averages]:
        """The mean of `Run.heat` on the grid, and its variance times the number of sites: each of one quantity."""
        centre = np.mean([run.heat.mean() for run in self.pool.runs])
        moments = self.pool.averages(lambda run: np.array([run.heat - centre, (run.heat - centre) ** 2]), self.grid)
        (first, second), (by_first, by_second) = moments.values, moments.deviations.swapaxes(0, 1)
        variance = np.maximum(second - first**2, 1e-30)[None], (by_second - 2 * first * by_first)[:, None]
        return Averages(first[None] + centre, by_first[:, None]), Averages(*(self.n_sites * own for own in variance))

    @property
    def specific_heat(self) -> np.ndarray:
        """Or its like along another control: the values and their errors, [2, point]."""
        variance = self.heat[1]
        return np.vstack([variance.values, variance.errors]) / (self.grid**2 if self.is_thermal else 1)


def covariance_of(averages: Averages) -> np.ndarray:
    """[quantity × point, quantity × point]."""
    pulls = averages.deviations.reshape(len(averages.deviations), -1)
    return pulls.T @ pulls + 1e-14 * np.eye(pulls.shape[1])


def joined_points(
    observables: tuple[Observable, ...], parts: Sequence[tuple[float, np.ndarray, Averages]], has_edges: bool
) -> Points:
    """From each size, with its control values and the averages there."""
    sizes, controls, averages = zip(*parts, strict=True)
    of_observable = np.concatenate([np.indices(own.values.shape)[0].ravel() for own in averages])
    order = np.argsort(of_observable, kind="stable")
    covariance = linalg.block_diag(*map(covariance_of, averages))[np.ix_(order, order)]
    sizes_by_point, values = np.repeat(sizes, list(map(len, controls))), np.hstack([own.values for own in averages])
    return Points(observables, sizes_by_point, np.concatenate(controls), values, covariance, has_edges)


def with_disorder(points: Points, curves: Sequence[Curves], region: Region) -> Points:
    """One random set of vacancies gives each size a critical point and an order of its own, which no chain shows."""
    covariance = points.covariance.copy()
    for own in curves:
        is_own, spread = points.sizes == own.size, np.sqrt(own.dilution * (1 - own.dilution))
        slopes = [np.interp(points.controls, own.grid, np.gradient(own.values[at], own.grid)) for at in (SPREAD, ORDER)]
        shift = (is_own * np.array(slopes)).ravel() * spread * region.width_at(own.size)
        gain = np.outer([0, 1], is_own).ravel() * 2 * spread / np.sqrt(own.n_sites)
        covariance += np.outer(shift, shift) + np.outer(gain, gain)
    return replace(points, covariance=covariance)


def scaling_points(curves: Sequence[Curves], controls: Sequence[np.ndarray], has_edges: bool) -> Points:
    """The `FITTED` observables of each size at its control values. The network's posterior adds to their errors."""
    chosen = [(own, at) for own, at in zip(curves, controls, strict=True) if len(at)]
    points = joined_points(FITTED, [(own.size, at, own.at(at).first(len(FITTED))) for own, at in chosen], has_edges)
    for variant in range(1, n_variants := len(curves[0].pool.runs[0].order)):
        shift = (np.hstack([own.at(at, variant).values[: len(FITTED)] for own, at in chosen]) - points.values).ravel()
        points.covariance[:] += np.outer(shift, shift) / (n_variants - 1)
    return points
