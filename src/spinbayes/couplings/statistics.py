"""The sufficient statistics of a linear regression on features of ±1."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

NOISE_FLOOR = 1e-6  # the smallest noise sd, relative to the targets' sd, that float64 sums can resolve


class Centred(NamedTuple):
    """Sums over the data with the means taken out, which integrates out an intercept under a flat prior."""

    n_rows: int
    gram: np.ndarray  # XᵀX, [weight, weight]
    cross: np.ndarray  # Xᵀy, [weight]
    square: float  # yᵀy


class Statistics:
    """Accumulates batches. It keeps the rows while they are fewer than the weights, and XᵀX from then on."""

    def __init__(self, n_weights: int) -> None:
        self.count, self.n_weights = 0, n_weights
        self._rows: list[tuple[np.ndarray, np.ndarray]] = []
        self._gram: np.ndarray | None = None
        self._feature_sum, self._cross = np.zeros(n_weights), np.zeros(n_weights)
        self._origin = self._target_sum = self._square = 0.0

    def add(self, features: np.ndarray, targets: np.ndarray) -> None:
        """int8 [row, weight] and [row]."""
        if not self.count:
            self._origin = float(targets.mean())  # a large offset would cancel away the digits that matter
        targets = targets - self._origin
        self.count += len(targets)
        self._feature_sum += features.sum(axis=0, dtype=np.int32)
        self._cross += np.einsum("rw,r->w", features, targets)
        self._target_sum += targets.sum()
        self._square += targets @ targets
        self._rows.append((features, targets))
        if self.count > self.n_weights:
            self._fold_rows()

    @property
    def mean_features(self) -> np.ndarray:
        return self._feature_sum / self.count

    @property
    def mean_target(self) -> float:
        return self._origin + self._target_sum / self.count

    @property
    def square(self) -> float:
        return self._square - self._target_sum**2 / self.count

    @property
    def has_rows(self) -> bool:
        return self._gram is None

    def centred_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """X and y, while `has_rows`."""
        features, targets = map(np.concatenate, zip(*self._rows, strict=True))
        return features - self.mean_features, targets - targets.mean()

    def centred(self) -> Centred:
        """Hands over XᵀX without a copy, so it can be called once."""
        gram = self._fold_rows()
        for j, total in enumerate(self._feature_sum):  # only the upper triangle was summed
            gram[j:, j] = gram[j, j:] = gram[j, j:] - total * self._feature_sum[j:] / self.count
        del self._gram
        return Centred(self.count, gram, self._cross - self.mean_features * self._target_sum, self.square)

    def _fold_rows(self) -> np.ndarray:
        if self._gram is None:
            self._gram = np.zeros((self.n_weights, self.n_weights))
        while self._rows:
            for block in np.array_split(rows := self._rows.pop()[0], 1 + len(rows) // 2**16):
                single = block.astype(np.float32)  # sums of ±1 are exact in float32, at twice the speed
                # SciPy's BLAS, like the solvers that follow: NumPy's own threads would spin against them.
                self._gram += blas.ssyrk(1.0, single.T, lower=True).T
        return self._gram
