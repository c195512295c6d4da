"""From points to a finished scaling fit: where the scaling region is, which sizes belong in it, and the posterior."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from spinbayes.physics.scaling import Goodness, Guess, Parameters, Points, Scaling

MIN_SIZES = 3
HALF_WIDTH = 1.5  # of the region, in widths
MIN_POINTS = 3  # of the largest size; on a coarse grid the region grows until it has so many
MAX_POINTS = 12  # of a size; more are averaged with their neighbours
ROUGH_ERROR = 0.05  # in an observable's units
ROUGH_DRAWS, DRAWS = 50, 700
POOR_P_VALUE, GOOD_P_VALUE = 0.002, 0.05
MAX_SCATTER = 2.5  # a misfit beyond this factor on the errors is no mere mistake in them


class Region(NamedTuple):
    """Where scaling is fitted."""

    critical: float
    inverse_nu: float
    width: float  # in the control, over which the first observable changes by its unit, at the `reference` size
    reference: float
    half_width: float = HALF_WIDTH

    def width_at(self, sizes: np.ndarray | float) -> np.ndarray:
        return self.width * (self.reference / np.asarray(sizes)) ** self.inverse_nu

    def distance(self, sizes: np.ndarray | float, controls: np.ndarray) -> np.ndarray:
        """From the critical value, in widths."""
        return abs(controls - self.critical) / self.width_at(sizes)

    def holds(self, sizes: np.ndarray | float, controls: np.ndarray) -> np.ndarray:
        return self.distance(sizes, controls) <= self.half_width

    def widened_for(self, points: Points) -> Self:
        distances = np.sort(self.distance(points.sizes, points.controls)[points.sizes == points.sizes.max()])
        return self._replace(half_width=max(HALF_WIDTH, 1.001 * distances[:MIN_POINTS][-1]))


def thinned(points: Points, most: int = MAX_POINTS) -> Points:
    """With no more than `most` points of each size."""
    precision, rows = 1 / points.errors[0] ** 2, []
    for size in np.unique(points.sizes):
        own = np.flatnonzero(points.sizes == size)
        for part in np.array_split(own[np.argsort(points.controls[own])], min(most, len(own))):
            rows.append(np.bincount(part, precision[part] / precision[part].sum(), len(precision)))
    return points.merged(np.array(rows))


def rough_model(points: Points) -> Scaling:
    """Of the first observable alone, and only to a few per cent, so that points far from the transition do no harm."""
    variances = points.errors[0] ** 2 + (ROUGH_ERROR * points.observables[0].unit) ** 2
    first = replace(points, observables=points.observables[:1], values=points.values[:1], covariance=np.diag(variances))
    return Scaling(first, float(np.exp(np.log(np.unique(points.sizes)).mean())))


def find_region(points: Points, near: float, spread: float, generator: np.random.Generator) -> Region:
    """From a rough collapse, whose search starts within `spread` of `near`."""
    model = rough_model(points)
    draws, _ = model.sample(Guess(near, spread, 1.2, np.ptp(points.controls) / 6, 1.5), ROUGH_DRAWS, generator)
    draw = draws.median()
    (known,) = model.position(draw, points.sizes, points.controls)
    positions = np.linspace(min(known.min(), 0), max(known.max(), 0), 400)
    (curve,), ((centre,),) = model.master(draw, positions), model.master(draw, np.zeros(1))
    changed = abs(positions[abs(curve - centre) >= points.observables[0].unit])
    width = draw.width[0] * np.sinh(changed.min() if len(changed) else abs(positions).max())
    return Region(draw.critical[0], draw.inverse_nu[0], width, model.reference).widened_for(points)


@dataclass(frozen=True)
class Collapse:
    model: Scaling
    region: Region
    draws: Parameters
    worth: float  # of the draws, in independent ones
    exponents: dict[str, np.ndarray]  # the power of L in each observable that has one, [draw]
    goodness: Goodness

    @classmethod
    def of(cls, points: Points, region: Region, generator: np.random.Generator, worth: int = DRAWS) -> Self:
        model = Scaling(points, region.reference, region.inverse_nu)
        spread = float(region.width_at(points.sizes.max())) / 5
        guess = Guess(region.critical, spread, region.inverse_nu, region.width, 0.15)
        draws, found = model.sample(guess, worth, generator)
        return cls(model, region, draws, found, model.exponents(draws, generator), model.goodness(draws.median()))

    @property
    def sizes(self) -> np.ndarray:
        return np.unique(self.model.points.sizes)

    @property
    def scatter(self) -> float:
        return float(np.median(self.draws.scatter))

    @property
    def fits_well(self) -> bool:
        return self.goodness.p_value > POOR_P_VALUE

    @property
    def fails(self) -> bool:
        return not self.fits_well and self.scatter > MAX_SCATTER


def fit_collapse(points: Points, region: Region, generator: np.random.Generator) -> Collapse:
    """Of the points in the region. A poor fit is tried again without the smallest size, and kept if none is good."""
    points = thinned(points.only(region.holds(points.sizes, points.controls)))
    fit = whole = Collapse.of(points, region, generator)
    while not whole.fits_well and len(fit.sizes) > MIN_SIZES:
        fit = Collapse.of(points.only(points.sizes > fit.sizes[0]), region, generator)
        if fit.goodness.p_value > GOOD_P_VALUE:
            return fit
    return whole
