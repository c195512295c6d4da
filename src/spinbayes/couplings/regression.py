"""Energies as a linear regression. Its weights are J_ij for i < j, row by row, and then h_i if there are fields."""

import math
from collections.abc import Iterator

import numpy as np

from spinbayes.couplings.gaussian import GaussianPosterior, fit_gaussian
from spinbayes.couplings.requirements import require_signs
from spinbayes.couplings.statistics import Statistics

STATES_PER_CHUNK = 4_096
FEATURES_PER_CHUNK = 2**23


def count_weights(n_spins: int, fields: bool) -> int:
    return math.comb(n_spins, 2) + fields * n_spins


def pair_features(spins: np.ndarray, fields: bool) -> np.ndarray:
    """The energy's derivative with respect to each weight: ±1 in [state, spin] → int8 [state, weight]."""
    require_signs(spins)
    spins = spins.astype(np.int8, copy=False)
    rows = [spins[:, i + 1 :] * -spins[:, i, None] for i in range(spins.shape[1] - 1)]
    return np.concatenate([*rows, -spins] if fields else rows, axis=1)


def feature_chunks(spins: np.ndarray, fields: bool) -> Iterator[np.ndarray]:
    """`pair_features` of a few states at a time, which are few enough to be made into floats."""
    step = max(1, FEATURES_PER_CHUNK // count_weights(spins.shape[1], fields))
    return (pair_features(spins[start : start + step], fields) for start in range(0, len(spins), step))


class EnergyRegression:
    """Gathers the statistics of what the prior's mean, [weight], leaves unexplained. They can be solved once."""

    def __init__(self, fields: bool, prior_mean: np.ndarray, scale: float, known_variance: float | None) -> None:
        self.fields, self.prior_mean, self.scale, self.known_variance = fields, prior_mean, scale, known_variance
        self.statistics = Statistics(len(prior_mean))

    def add_states(self, spins: np.ndarray, energies: np.ndarray) -> None:
        """±1 in [state, spin], and float64 [state]."""
        for start in range(0, len(spins), STATES_PER_CHUNK):
            rows = slice(start, start + STATES_PER_CHUNK)
            features = pair_features(spins[rows], self.fields)
            expected = features @ self.prior_mean if self.prior_mean.any() else 0
            self.statistics.add(features, energies[rows] - expected)

    @property
    def mean_features(self) -> np.ndarray:
        return self.statistics.mean_features

    @property
    def mean_energy(self) -> float:
        return float(self.statistics.mean_target + self.mean_features @ self.prior_mean)

    def closed_form(self, tune_scale: bool = False) -> GaussianPosterior:
        """The posterior of the weights minus the prior's mean, under a normal prior."""
        return fit_gaussian(self.statistics, self.scale, self.known_variance, tune_scale)
