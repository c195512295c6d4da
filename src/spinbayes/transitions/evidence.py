"""What the curves show before anything is fitted: a crossing, several steps, a sharpening peak, two phases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import interpolate, signal

from spinbayes.physics.reweighting import Run
from spinbayes.transitions.curves import ORDER, SPREAD, SUSCEPTIBILITY, Curves

MIN_SIGMAS = 3.0
MAX_ERROR = 0.6  # of a logarithm; a larger one rests on a rare event or two
ON, OFF = 0.55, 0.3  # levels of order
MIN_CONTRAST = 2.0  # of the order along a scan, for it to be more than noise
LONG_RANGE = 0.1  # the power of L with which the order may fall in an ordered phase; it is larger at any Tc
MIN_GROWTH = {False: 0.12, True: 0.3}  # the power of L in a sharpening peak, by whether edges add to it
JUMP = 0.75  # of the whole change, between two neighbouring control values
HISTOGRAM_POINTS, HISTOGRAM_SMOOTHING = 21, 0.15  # the latter in standard deviations


class Measured(NamedTuple):
    value: float
    error: float


class Crossing(NamedTuple):
    control: float
    spread: float  # how far off that may be
    is_ordered_below: bool


def has_contrast(curves: Curves) -> bool:
    return curves.order.max() > MIN_CONTRAST * curves.order.min()


def _difference(small: Curves, large: Curves, observable: int) -> tuple[np.ndarray, np.ndarray]:
    """Large less small on the former's grid, with its error. NaN where the smaller size has not been."""
    known, values = small.grid, small.values[observable]
    smooth = interpolate.pchip(known, values, extrapolate=False)(large.grid)
    errors = [large.errors[observable], np.interp(large.grid, known, small.errors[observable])]
    doubt = smooth - np.interp(large.grid, known, values)
    return large.values[observable] - smooth, np.linalg.norm([*errors, doubt], axis=0) + 1e-6


def order_decay(small: Curves, large: Curves) -> np.ndarray:
    """The power of L with which the order falls, on the larger size's grid: 0 in an ordered phase, d/2 in disorder."""
    return -_difference(small, large, ORDER)[0] / np.log(large.size / small.size)


def spans_two_phases(small: Curves, large: Curves, dimension: int) -> bool:
    """Whether the order outlasts the size in one part of the scan, and fades with it in another."""
    decay = order_decay(small, large)
    lasts = (decay < LONG_RANGE) & (large.order > large.order.max() / 2)
    return bool(has_contrast(large) and lasts.any() and (decay > dimension / 4).any())


def find_crossing(small: Curves, large: Curves, dimension: int) -> Crossing | None:
    """Where a larger lattice stops being the more sharply ordered one."""
    difference, error = _difference(small, large, SPREAD)
    decay = order_decay(small, large)
    is_ordered_below = large.order[0] > large.order[-1]
    from_order = np.flatnonzero(np.isfinite(difference))[:: 1 if is_ordered_below else -1]
    sigmas = np.where(error < 2 * MAX_ERROR, difference / error, 0).clip(-2 * MIN_SIGMAS, 2 * MIN_SIGMAS)[from_order]
    has_decayed = decay[from_order] > dimension / 4
    candidates = sigmas[: has_decayed.argmax() if has_decayed.any() else None]
    if not len(candidates):
        return None
    last = np.cumsum(candidates).argmin()  # a running sum is not fooled by noise
    is_own = np.isin(large.grid[from_order], large.pool.controls)  # reweighted points repeat their evidence
    ordered, disordered = sigmas[: last + 1][is_own[: last + 1]], sigmas[last + 1 :]
    evidence = -np.cumsum(ordered[::-1]) / np.sqrt(np.arange(len(ordered)) + 1)
    if evidence.max(initial=0) < MIN_SIGMAS or not (has_decayed.any() or disordered.max(initial=0) > MIN_SIGMAS):
        return None
    ends = large.grid[from_order[last : last + 2]]
    gap = abs(large.pool.controls - ends.mean())
    return Crossing(ends.mean(), np.sort(gap)[1], is_ordered_below)


def steps(curves: Sequence[Curves]) -> list[float]:
    """Roughly where the order of the largest size changes, once for each transition."""
    small, large = curves[0], curves[-1]
    if not has_contrast(large):
        return []
    level = (large.order - large.order.min()) / np.ptp(large.order)
    clear = np.flatnonzero((level > ON) | (level < OFF))
    changes = np.flatnonzero(np.diff(level[clear] > ON))
    found = [(large.grid[clear[at]] + large.grid[clear[at + 1]]) / 2 for at in changes]
    if len(found) > 1 or small is large:
        return found
    # Order may also come in two stages, each with a peak in the susceptibility that grows with the size.
    growth, error = _difference(small, large, SUSCEPTIBILITY)
    peaks, shape = signal.find_peaks(large.values[SUSCEPTIBILITY], prominence=np.log(2))
    stages = [
        large.grid[peak]
        for peak, prominence in zip(peaks, shape["prominences"], strict=True)
        if min(growth[peak] - np.log(large.size / small.size) / 2, prominence) > MIN_SIGMAS * error[peak]
    ]
    levels = np.interp(stages, large.grid, level)
    return stages if len(stages) > 1 and abs(np.diff(levels)).min() > 0.15 else found


def jump(controls: np.ndarray, values: np.ndarray) -> tuple[float, float] | None:
    """The neighbouring control values between which almost all of the change happens, if there are any."""
    at = abs(np.diff(values)).argmax()
    return (controls[at], controls[at + 1]) if abs(np.diff(values)[at]) > JUMP * np.ptp(values) > 0 else None


def heat_peak(curves: Curves) -> int:
    """Where on its grid the specific heat is highest, beyond doubt."""
    values, errors = curves.specific_heat
    return int((values - errors).argmax())


def _peak_growth(small: Curves, large: Curves) -> Measured:
    """The power of L with which that peak grows."""
    peaks = [own.specific_heat[:, heat_peak(own)] for own in (small, large)]
    (heights, errors), lever = np.transpose(peaks), np.log(large.size / small.size)
    return Measured(np.log(heights[1] / heights[0]) / lever, float(np.hypot(*errors / heights)) / lever)


def sharpening(curves: Sequence[Curves], has_edges: bool) -> float | None:
    """That power over all the sizes, if the peak is inside the scan, grows clearly, and has not stopped."""
    small, large = curves[0], curves[-1]
    middle = [own for own in curves if own.size <= large.size / 1.3 or own is small][-1]
    growth, late = _peak_growth(small, large), _peak_growth(middle, large)
    grows = growth.value > max(MIN_GROWTH[has_edges], MIN_SIGMAS * growth.error)
    is_inside = 0 < heat_peak(large) < len(large.grid) - 1
    return growth.value if is_inside and grows and late.value + late.error > growth.value / 2 else None


def barrier(curves: Curves) -> Measured:
    """The depth of the valley between two peaks of the heat's distribution, as a logarithm; 0 for one peak.

    It is measured from their common tangent, which a change of the control only tilts.
    """
    peak = heat_peak(curves)
    mean, sd = curves.heat[0].values[0, peak], np.sqrt(curves.heat[1].values[0, peak] / curves.n_sites)
    levels = np.unique(np.concatenate([run.heat[:2_000] for run in curves.pool.runs]))
    nearby = np.diff(levels[abs(levels - mean) < 2 * sd].round(9))
    smoothing = max(HISTOGRAM_SMOOTHING * sd, np.quantile(nearby, 0.9) if len(nearby) else sd, 1e-12)
    centres = mean + sd * np.linspace(-2.5, 2.5, HISTOGRAM_POINTS)

    def kernels(run: Run) -> np.ndarray:
        return np.exp(-0.5 * np.square((run.heat - centres[:, None]) / smoothing), dtype=np.float32)

    density = curves.pool.averages(kernels, curves.grid[peak : peak + 1])
    height = density.values[:, 0] + 1e-4 * density.values.max() + 1e-300
    logs, pulls = np.log(height), density.deviations[..., 0] / height
    seen = np.flatnonzero(height > 0.1 * height.max())
    best = Measured(0.0, 0.0)
    for left, right in ((left, right) for left in seen for right in seen if right > left + 1):
        shares = np.linspace(0, 1, right - left + 1)
        depths = (1 - shares) * logs[left] + shares * logs[right] - logs[left : right + 1]
        if depths[at := depths.argmax()] > best.value:
            pull = (1 - shares[at]) * pulls[:, left] + shares[at] * pulls[:, right] - pulls[:, left + at]
            best = Measured(float(depths[at]), float(np.linalg.norm(pull)))
    return best
