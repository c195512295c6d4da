"""The closed-form posterior of a linear regression under the prior N(0, scale² I)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # its optimize and stats are slow to import, and load when they are first used
from scipy import linalg, special

from spinbayes.couplings.statistics import NOISE_FLOOR, Centred, Statistics
from spinbayes.intervals import TAILS, Marginals

NOISE_LEVELS = 41
NOISE_CEILING = 10  # an unknown noise sd is uniform between the floor and this many sds of the targets
TUNED_SCALE_WARNING = (
    "A scale tuned by evidence shrinks strong couplings, and their intervals often miss. If few of them are strong, "
    "use prior=spike_slab."
)


@dataclass
class GaussianPosterior:
    """A normal for each noise level: w = basis (coordinates + √variances ε) + the prior outside the basis."""

    basis: np.ndarray  # [weight, direction]; orthonormal unless it spans every direction
    coordinates: np.ndarray  # [level, direction]
    variances: np.ndarray  # [level, direction]
    noise_variances: np.ndarray  # [level]
    probabilities: np.ndarray  # [level]
    scale: float
    log_evidence: float

    @property
    def mean(self) -> np.ndarray:
        return self.basis @ (self.probabilities @ self.coordinates)

    @property
    def noise_variance(self) -> float:
        return float(self.probabilities @ self.noise_variances)

    @property
    def _unseen_variance(self) -> float:
        """The variance in the directions that the data say nothing of."""
        return self.scale**2 if self.basis.shape[1] < len(self.basis) else 0.0

    def covariance(self) -> np.ndarray:
        """[weight, weight]."""
        shifts = (self.coordinates - self.probabilities @ self.coordinates) @ self.basis.T
        within = (self.basis * (self.probabilities @ self.variances - self._unseen_variance)) @ self.basis.T
        return within + (shifts.T * self.probabilities) @ shifts + self._unseen_variance * np.eye(len(within))

    def components(self, directions: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The means and sds, [row, level], of w itself or of `directions` @ w, for [row, weight]."""
        projected = self.basis if directions is None else directions @ self.basis
        length = 1 if directions is None else np.square(directions).sum(axis=1, keepdims=True)
        squares = np.square(projected)
        unseen = self._unseen_variance * np.maximum(length - squares.sum(axis=1, keepdims=True), 0)
        return projected @ self.coordinates.T, np.sqrt(squares @ self.variances.T + unseen)

    def moments(self, means: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd, [row], of the mixture of `components`."""
        mean = means @ self.probabilities
        return mean, np.sqrt((sds**2 + (means - mean[:, None]) ** 2) @ self.probabilities)

    def marginals(self) -> Marginals:
        means, sds = self.components()
        ends = []
        for tail in TAILS:  # a mixture's quantile lies between those of its components
            own = means + special.ndtri(tail) * sds
            low, high = own.min(axis=1), own.max(axis=1)
            for _ in range(40):
                middle = (low + high) / 2
                short = special.ndtr((middle[:, None] - means) / sds) @ self.probabilities < tail
                low, high = np.where(short, middle, low), np.where(short, high, middle)
            ends.append(low)
        return Marginals(*self.moments(means, sds), *ends)

    def density(self, index: int, grid: np.ndarray) -> np.ndarray:
        """The marginal density of one weight on [point]."""
        means, sds = self.components(np.eye(1, len(self.basis), index))
        return scipy.stats.norm.pdf(grid[:, None], means, sds) @ self.probabilities

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """[draw, weight]."""
        level = generator.choice(len(self.probabilities), count, p=self.probabilities)
        inside = generator.normal(self.coordinates[level], np.sqrt(self.variances[level]))
        if not self._unseen_variance:
            return inside @ self.basis.T
        from_prior = generator.normal(0, self.scale, (count, len(self.basis)))
        return from_prior + (inside - from_prior @ self.basis) @ self.basis.T


def fit_gaussian(
    statistics: Statistics, scale: float, noise_variance: float | None, tune_scale: bool = False
) -> GaussianPosterior:
    """Unknown noise (None) is integrated out. `tune_scale` replaces `scale` by that of the greatest evidence."""
    target_variance = statistics.square / statistics.count
    # A Cholesky factor is several times cheaper, but serves one noise level and needs a well-conditioned precision.
    if (
        noise_variance
        and not (tune_scale or statistics.has_rows)
        and noise_variance > 1e-8 * statistics.count * scale**2
    ):
        return _by_cholesky(statistics.centred(), scale, noise_variance)
    spectrum = _spectrum(statistics)
    log_sd_range = np.log(math.sqrt(target_variance) * np.array([NOISE_FLOOR, NOISE_CEILING]))
    if tune_scale:
        scale = _best_scale(spectrum, noise_variance, log_sd_range)
    if noise_variance:
        levels = np.array([noise_variance])
        log_mass = spectrum.log_evidence(scale, levels)
    else:
        levels, log_mass = _noise_grid(spectrum, scale, log_sd_range)
    variances = 1 / (spectrum.eigenvalues / levels[:, None] + scale**-2)
    coordinates = variances * np.sqrt(spectrum.eigenvalues) * spectrum.explained / levels[:, None]
    evidence = float(special.logsumexp(log_mass))
    return GaussianPosterior(spectrum.basis, coordinates, variances, levels, special.softmax(log_mass), scale, evidence)


def _log_evidence(
    count: int, noise_variance: np.ndarray | float, log_det: np.ndarray, misfit: np.ndarray
) -> np.ndarray:
    """With the intercept integrated out under a prior density of 1, which uses up one datum."""
    return -((count - 1) * np.log(2 * np.pi * noise_variance) + math.log(count) + log_det + misfit) / 2


def _by_cholesky(sums: Centred, scale: float, noise_variance: float) -> GaussianPosterior:
    precision = sums.gram.T  # LAPACK works in place only on column-major arrays
    precision /= noise_variance
    precision[np.diag_indices_from(precision)] += scale**-2
    factor = linalg.cholesky(precision, overwrite_a=True, check_finite=False)
    log_det = 2 * np.log(scale * np.diag(factor)).sum()
    basis, _ = linalg.lapack.dtrtri(factor, overwrite_c=True)
    coordinates = sums.cross @ basis / noise_variance
    evidence = _log_evidence(
        sums.n_rows, noise_variance, log_det, sums.square / noise_variance - coordinates @ coordinates
    )
    one = np.ones(1)
    return GaussianPosterior(
        basis, coordinates[None], np.ones((1, len(basis))), noise_variance * one, one, scale, float(evidence)
    )


class _Spectrum(NamedTuple):
    """The directions in which the centred features vary."""

    n_rows: int
    basis: np.ndarray  # [weight, direction]
    eigenvalues: np.ndarray  # of XᵀX, [direction]
    explained: np.ndarray  # the component of y along each direction's unit column, [direction]
    residual: float  # the square of what is left of y

    def log_evidence(self, scale: float, noise_variances: np.ndarray) -> np.ndarray:
        """[level] → [level]."""
        ratio = self.eigenvalues * scale**2 / noise_variances[:, None]
        misfit = (self.residual + (self.explained**2 / (1 + ratio)).sum(axis=1)) / noise_variances
        return _log_evidence(self.n_rows, noise_variances, np.log1p(ratio).sum(axis=1), misfit)


def _spectrum(statistics: Statistics) -> _Spectrum:
    def nonzero_part(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        first = np.searchsorted(values, 1e-11 * max(values[-1], 1))
        return values[first:], vectors[:, first:]

    if statistics.has_rows:  # XXᵀ has the same eigenvalues and is the smaller matrix
        features, targets = statistics.centred_rows()
        eigenvalues, left = nonzero_part(features @ features.T)
        basis, explained = features.T @ (left / np.sqrt(eigenvalues)), targets @ left
    else:
        sums = statistics.centred()
        eigenvalues, basis = nonzero_part(sums.gram)
        explained = sums.cross @ basis / np.sqrt(eigenvalues)
    residual = max(statistics.square - explained @ explained, 0) if len(eigenvalues) < statistics.count - 1 else 0
    return _Spectrum(statistics.count, basis, eigenvalues, explained, residual)


def _noise_grid(spectrum: _Spectrum, scale: float, log_sd_range: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Noise variances that cover the posterior, and the log of each one's share of the evidence."""
    low, high = log_sd_range
    for _ in range(5):  # each round narrows the grid to where the mass is
        log_sd = np.linspace(low, high, NOISE_LEVELS)
        log_prior = log_sd + math.log((log_sd[1] - log_sd[0]) / np.ptp(np.exp(log_sd_range)))
        log_mass = spectrum.log_evidence(scale, np.exp(2 * log_sd)) + log_prior
        heavy = np.flatnonzero(log_mass > log_mass.max() - 14)
        low, high = log_sd[np.clip([heavy[0] - 1, heavy[-1] + 1], 0, NOISE_LEVELS - 1)]
    return np.exp(2 * log_sd), log_mass


def _best_scale(spectrum: _Spectrum, noise_variance: float | None, log_sd_range: np.ndarray) -> float:
    """Maximises the evidence over the prior's scale, and over the noise where that is unknown."""
    log_spread = log_sd_range[1] - math.log(NOISE_CEILING)

    def loss(logs: np.ndarray) -> float:
        noise = noise_variance or math.exp(2 * logs[1])
        return -spectrum.log_evidence(math.exp(logs[0]), np.array([noise]))[0]

    start = [log_spread - math.log(2 * len(spectrum.basis)) / 2, log_spread - 0.35]  # half signal, half noise
    bounds = [(log_sd_range[0], log_spread + 10), tuple(log_sd_range)]
    return math.exp(scipy.optimize.minimize(loss, start, bounds=bounds, method="SLSQP").x[0])
