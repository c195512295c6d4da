"""A stand-in for the energy, where that is unknown: the local quantity that the control acts on.

If p(state) ∝ exp(θ w·φ) for local features φ, their means move by Δμ = (∫ cov(φ) dθ) w, which gives w. The variance of
w·φ is then the Fisher information along the scan, as the specific heat is along a scan in temperature.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from spinbayes.transitions.scan import Scan
from spinbayes.transitions.survey import state_shares


def local_features(codes: np.ndarray, classes: np.ndarray, is_periodic: bool) -> np.ndarray:
    """[snapshot, *shape] → [snapshot, feature]: how often near sites agree, and the share of each class of states."""
    axes = range(1, codes.ndim)

    def agree(one: np.ndarray, steps: dict[int, int]) -> np.ndarray:
        same = one == np.roll(one, tuple(steps.values()), tuple(steps))
        inside = {axis: slice(1, None) if step > 0 else slice(-1) for axis, step in steps.items() if not is_periodic}
        return same[tuple(inside.get(axis, slice(None)) for axis in range(codes.ndim))]

    bonds = {axis: agree(codes, {axis: 1}) for axis in axes}
    tests = list(bonds.values())
    for one, other in combinations(axes, 2):
        tests += [agree(codes, {one: 1, other: 1}), agree(codes, {one: 1, other: -1}), agree(bonds[one], {other: 1})]
    shares = state_shares(codes, len(classes)) @ np.eye(classes.max() + 1)[classes, 1:]
    return np.column_stack([*(test.reshape(len(codes), -1).mean(axis=1, dtype=np.float32) for test in tests), shares])


def learn_heat(scan: Scan, classes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """w·φ for each site, [snapshot, *shape] → [snapshot], with w from the largest size."""

    def features(codes: np.ndarray) -> np.ndarray:
        return local_features(codes, classes, scan.boundary == "periodic")

    runs = {control: scan.largest.measure(features, rows) for control, rows in scan.largest.sampled_rows(2**26).items()}
    own = list(runs.values())
    spread = np.trapezoid([np.atleast_2d(np.cov(run.T)) for run in own], list(runs), axis=0)
    weights = np.linalg.pinv(spread, rcond=1e-6) @ (own[-1].mean(axis=0) - own[0].mean(axis=0))
    return lambda codes: features(codes) @ weights / (abs(weights).sum() or 1)
