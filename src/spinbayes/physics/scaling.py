"""Tc and ν from cumulant curves of several sizes. No exact value or exponent goes in.

Near Tc every size follows one curve of (T − Tc) L^(1/ν). So the temperature at which a size reaches a fixed cumulant
is Tc + a L^(−1/ν), and the width between two fixed cumulants is proportional to L^(−1/ν), up to corrections in L^(−ω).
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from spinbayes.errors import UserError
from spinbayes.intervals import Marginals
from spinbayes.physics.reweighting import Curve

MIN_SIZES = 3
LEVEL_STEP = 0.01
LOWEST_CROSSING = 0.2  # the cumulant is 0 in the disordered phase, where noise makes curves cross anywhere
CORRECTIONS = (1.0, 2.0, 3.0, None)  # guesses at ω; None fits the larger sizes with no correction


class Estimate(NamedTuple):
    """A value with the standard deviation from each source of error. `posterior` is NaN for a single draw."""

    mean: float
    posterior: float
    monte_carlo: float
    extrapolation: float

    def summary(self) -> Marginals:
        return Marginals.of_normal(np.array(self.mean), np.sqrt(np.nansum(np.square(self[1:]))))


class Scaling(NamedTuple):
    tc: Estimate
    nu: Estimate
    level: float  # the cumulant at which the sizes are compared
    at_level: Marginals  # the temperature at which each size reaches it, [size]


def crossing(small: Curve, large: Curve) -> tuple[float, float]:
    """The temperature and the cumulant at which a larger size stops being the more ordered one."""
    low, high = max(small.temperatures[0], large.temperatures[0]), min(small.temperatures[-1], large.temperatures[-1])
    grid = np.linspace(low, high, 2001)
    of_small, of_large = (np.interp(grid, own.temperatures, own.cumulant.mean(axis=0)) for own in (small, large))
    best = np.cumsum(of_large - of_small).argmax()  # a running sum is not fooled by noise
    if low >= high or best in (0, len(grid) - 1) or of_large[best] < LOWEST_CROSSING:
        raise UserError(
            f"the sizes' cumulants do not cross between T = {low:.4g} and {high:.4g}, so these temperatures do not "
            "bracket a transition, or there are too few snapshots"
        )
    return float(grid[best]), float(of_large[best])


def _temperatures_at(levels: np.ndarray, curve: Curve, near: float, size: int) -> np.ndarray:
    """Where the curve falls through each level: [interpolation, version, level].

    The versions are the variants' mean, then each variant, then the mean under each resample.
    """
    versions = np.vstack([curve.cumulant.mean(axis=0), curve.cumulant, curve.resampled.mean(axis=1)])
    known = curve.temperatures
    fine = np.interp(np.arange(8 * len(known) - 7) / 8, np.arange(len(known)), known)
    straight = np.array([np.interp(fine, known, version) for version in versions])
    found = np.empty((2, len(versions), len(levels)))
    rows = np.arange(len(versions))
    # Where temperatures are far apart the two interpolations differ, and that difference is part of the error.
    for kind, values in enumerate([CubicSpline(known, versions, axis=1)(fine), straight]):
        for index, level in enumerate(levels):
            falls = (values[:, :-1] >= level) & (values[:, 1:] < level)
            if not falls[0].any() or falls.any(axis=1).mean() < 0.9:
                raise UserError(
                    f"at L = {size} the cumulant does not clearly fall through {level:.3f} between T = {known[0]:.4g} "
                    f"and {known[-1]:.4g}. The temperatures must bracket the transition, with enough snapshots."
                )
            point = np.where(falls, np.abs(fine[:-1] - near), np.inf).argmin(axis=1)
            above, below = values[rows, point] - level, level - values[rows, point + 1]
            inside = fine[point] + np.diff(fine)[point] * above / np.where(falls.any(axis=1), above + below, 1)
            found[kind, :, index] = np.where(
                falls.any(axis=1), inside, np.where(values[:, 0] < level, fine[0], fine[-1])
            )
    return found


def _first_coefficient(columns: list[np.ndarray], values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of a weighted least-squares fit to each row of [version, size]. Each column is [size] or [version, size]."""
    design = np.stack(np.broadcast_arrays(*columns), axis=-1) * weights[:, None]
    return np.vecdot(np.linalg.pinv(design)[..., 0, :], values * weights)


def _fit(
    sizes: np.ndarray, centres: np.ndarray, log_widths: np.ndarray, weights: np.ndarray, omega: float | None
) -> np.ndarray:
    """Tc and ν, [version, 2], from the temperatures at the level and the log widths, each [version, size].

    `weights`, [2, size], are for those two.
    """
    relative, one = sizes / sizes[-1], np.ones(len(sizes))
    if omega is None:
        weights = weights * (np.arange(len(sizes)) >= (len(sizes) - 1) // 2)
    correction = [] if omega is None else [relative**-omega]
    inverse_nu = _first_coefficient([-np.log(relative), one, *correction], log_widths, weights[1]).clip(0.1, 10)
    shift = relative ** -inverse_nu[:, None]
    tc = _first_coefficient([one, shift, *(shift * term for term in correction)], centres, weights[0])
    return np.stack([tc, 1 / inverse_nu], axis=-1)


def scale(curves: dict[int, Curve]) -> Scaling:
    """Fits every version of the curves in every way, and reads each error from the matching spread."""
    sizes = np.array(sorted(curves))
    near, level = crossing(curves[sizes[0]], curves[sizes[-1]])
    levels = level + LEVEL_STEP * np.array([1, 0, -1])
    found = np.stack([_temperatures_at(levels, curves[size], near, size) for size in sizes], axis=-1)
    centres = found[:, :, 1]  # [interpolation, version, size]
    log_widths = np.log(np.maximum(found[:, :, 2] - found[:, :, 0], 1e-9))
    n_variants = len(curves[sizes[0]].cumulant)
    variants, resamples = slice(1, 1 + n_variants), slice(1 + n_variants, None)
    noise = np.array([values[0, resamples].std(axis=0) for values in (centres, log_widths)])
    # Where one power of L does not describe the corrections, the fit drifts as the smallest size is left out.
    subsets = [sizes >= smallest for smallest in sizes[: 2 if len(sizes) > MIN_SIZES else 1]]
    fits = np.array(
        [
            _fit(sizes, centre, width, kept / noise, omega)
            for centre, width in zip(centres, log_widths, strict=True)
            for kept in subsets
            for omega in CORRECTIONS
        ]
    )  # [way, version, 2]

    def estimate(values: np.ndarray) -> Estimate:
        by_version = values.mean(axis=0)
        posterior = by_version[variants].std(ddof=1) if n_variants > 1 else np.nan
        return Estimate(by_version[0], posterior, by_version[resamples].std(ddof=1), values[:, 0].std(ddof=1))

    return Scaling(estimate(fits[..., 0]), estimate(fits[..., 1]), level, Marginals.of_normal(centres[0, 0], noise[0]))
