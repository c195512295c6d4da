"""One Bayesian fit of finite-size scaling to every size, control value and observable. No known value goes in.

Each observable follows A(x, L) = c ln L + f(u) + corrections, with u = (x − x_c) L^(1/ν). One with an exponent c is
fitted as its logarithm. f and the corrections' shapes have Gaussian-process priors (Harada, arXiv:1102.4149), so that
they and c are integrated out exactly. Only the few `Parameters` are sampled.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, stats

from spinbayes.physics.importance import importance_draws

MAX_LENGTH = 1.5  # of correlation in f, in asinh(u / width)
SHAPE_SD = 2.0  # of f, in an observable's units
INDEPENDENT_SHARE = 0.04  # added to each variance, since a covariance's smallest directions are poorly known
EDGES = 3.0  # their correction at L = 1, in an observable's units
SLOW, SLOW_POWER = 0.5, 0.8  # a correction that is always allowed for, likewise
CHUNK = 50  # draws whose matrices are held at once

# The mean and the sd of each logarithm.
INVERSE_NU_PRIOR = (np.log(1.2), 0.7)
OMEGA_PRIOR = (np.log(1.2), 0.4)
CORRECTION_PRIOR = (0.0, 0.7)  # at L = 1, in an observable's units
BENDING_PRIOR = (np.log(2.5), 0.6)
BACKGROUND_PRIOR = (np.log(4), 0.8)
EXCESS_PRIOR = (-3.0, 1.5)  # the share by which the points scatter more than their errors say
LENGTH_PRIOR = (1.5, 1.2)  # the odds of its share of `MAX_LENGTH`


class Observable(NamedTuple):
    name: str
    unit: float  # a large change in it
    has_exponent: bool


@dataclass(frozen=True)
class Points:
    observables: tuple[Observable, ...]
    sizes: np.ndarray  # [point]
    controls: np.ndarray  # [point]
    values: np.ndarray  # [observable, point]
    covariance: np.ndarray  # [observable × point, observable × point]
    has_edges: bool = False  # which bring corrections in 1/L

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance)).reshape(self.values.shape)

    def merged(self, weights: np.ndarray) -> Self:
        """Each row of `weights`, [new point, point], averages some points of one size."""
        each = np.kron(np.eye(len(self.observables)), weights)
        sizes, covariance = self.sizes[weights.argmax(axis=1)], each @ self.covariance @ each.T
        values = self.values @ weights.T
        return replace(self, sizes=sizes, controls=weights @ self.controls, values=values, covariance=covariance)

    def only(self, kept: np.ndarray) -> Self:
        """The points that are marked in `kept`, [point]."""
        each = np.tile(kept, len(self.observables))
        values, covariance = self.values[:, kept], self.covariance[np.ix_(each, each)]
        return replace(self, sizes=self.sizes[kept], controls=self.controls[kept], values=values, covariance=covariance)


class Parameters(NamedTuple):
    """Each is [draw]."""

    critical: np.ndarray
    inverse_nu: np.ndarray
    width: np.ndarray  # in the control, over which f changes, at the size `Scaling.reference`
    omega: np.ndarray
    correction: np.ndarray
    bending: np.ndarray
    background: np.ndarray
    scatter: np.ndarray  # a factor on the errors
    length: np.ndarray  # of correlation in f and in the corrections

    @classmethod
    def of(cls, free: np.ndarray) -> Self:
        """From [draw, parameter] with no bounds."""
        inverse_nu, width, omega, *amplitudes, excess, odds = np.exp(free[:, 1:].clip(-60, 60)).T
        correction, bending, background = np.minimum(amplitudes, 100)
        scatter, length = 1 + excess, MAX_LENGTH * odds / (1 + odds)
        return cls(free[:, 0], inverse_nu.clip(0.02, 8), width, omega, correction, bending, background, scatter, length)

    def at(self, draws: slice) -> Self:
        return type(self)(*(own[draws] for own in self))

    def median(self) -> Self:
        return type(self)(*(np.median(own, keepdims=True) for own in self))


class Guess(NamedTuple):
    """Where the search starts. It also centres the priors that have the control's units."""

    critical: float
    spread: float
    inverse_nu: float
    width: float
    log_width_sd: float


class Goodness(NamedTuple):
    chi_square: float
    expected: float  # if the model holds and the errors are right
    p_value: float


def _similarity(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """[..., point] and [..., other point] → [..., point, other point]."""
    return np.exp(-0.5 * np.square(one[..., None] - other[..., None, :]))


class Scaling:
    """The model of some points. What takes one draw takes `Parameters` of length 1."""

    def __init__(self, points: Points, reference: float, rough_inverse_nu: float = 1.0) -> None:
        """The rough 1/ν sets a correction's size. If the fitted one did, it would rise to make that smaller."""
        self.points, self.reference, self.rough_inverse_nu = points, reference, rough_inverse_nu
        self.floor = np.diag(INDEPENDENT_SHARE * np.diag(points.covariance))
        self.units = np.array([own.unit for own in points.observables])
        self.design = self._design(points.sizes)

    def _design(self, sizes: np.ndarray) -> np.ndarray:
        """What each observable's level multiplies, and then each exponent: [coefficient, observable × point]."""
        each = np.eye(len(self.units))
        scaled = each[[own.has_exponent for own in self.points.observables]]
        return np.vstack([np.kron(each, np.ones(len(sizes))), np.kron(scaled, np.log(sizes / self.reference))])

    def position(self, draws: Parameters, sizes: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """f's argument, [draw, point]. It draws in the tails, where f is flat or a power law."""
        growth = (sizes / self.reference) ** draws.inverse_nu[:, None]
        return np.arcsinh((controls - draws.critical[:, None]) * growth / draws.width[:, None])

    def _kernel(self, draws: Parameters, sizes: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """The prior covariance of an observable of unit 1 at these points, [draw, point, point]."""
        position = self.position(draws, sizes, controls)
        amplitudes = [
            np.full(position.shape, SHAPE_SD),
            draws.correction[:, None] * sizes ** -draws.omega[:, None],  # the leading irrelevant field
            draws.bending[:, None] * position * sizes**-self.rough_inverse_nu,  # x is not quite the scaling field
            draws.background[:, None] * sizes**-2.0,  # the lattice, and the regular background
            np.broadcast_to(EDGES * self.points.has_edges / sizes, position.shape),
            np.broadcast_to(SLOW * sizes**-SLOW_POWER, position.shape),  # which a faster one would hide from ω
        ]
        terms, stretched = np.stack(amplitudes, axis=2), position / draws.length[:, None]
        return _similarity(stretched, stretched) * (terms @ terms.mT)

    def _covariance(self, draws: Parameters) -> np.ndarray:
        """Of all the values: [draw, observable × point, observable × point]."""
        n = len(self.points.sizes)
        shared = self._kernel(draws, self.points.sizes, self.points.controls) + 1e-11 * np.eye(n)
        total = draws.scatter[:, None, None] ** 2 * self.points.covariance + self.floor
        for index, unit in enumerate(self.units):
            total[:, index * n : (index + 1) * n, index * n : (index + 1) * n] += unit**2 * shared
        return total

    def _linear_fit(self, draws: Parameters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log likelihood, [draw], and the mean and the precision of the coefficients of `design`."""
        rows, n = np.vstack([self.design, self.points.values.ravel()]), self.points.values.size
        # Bordering the matrix makes one batched factorisation whiten the rows as well.
        bordered = np.tile(1e60 * np.eye(n + len(rows)), (len(draws.critical), 1, 1))
        bordered[:, :n, :n], bordered[:, n:, :n] = self._covariance(draws), rows
        root = np.linalg.cholesky(bordered)
        design, values = root[:, n:-1, :n], root[:, -1, :n]
        precision = design @ design.mT
        mean = np.linalg.solve(precision, design @ values[..., None])[..., 0]
        misfit = np.square(values - np.vecmat(mean, design)).sum(axis=1)
        log_volume = np.log(root.diagonal(axis1=1, axis2=2)[:, :n]).sum(axis=1) + np.linalg.slogdet(precision)[1] / 2
        return -misfit / 2 - log_volume, mean, precision

    def linear_fit(self, draws: Parameters) -> list[np.ndarray]:
        chunks = (draws.at(slice(start, start + CHUNK)) for start in range(0, len(draws.critical), CHUNK))
        return list(map(np.concatenate, zip(*map(self._linear_fit, chunks), strict=True)))

    def sample(self, guess: Guess, worth: int, generator: np.random.Generator) -> tuple[Parameters, float]:
        """Posterior draws, and how many independent ones they are worth."""
        low, high = self.points.controls.min(), self.points.controls.max()
        of_data = [((low + high) / 2, high - low), INVERSE_NU_PRIOR, (np.log(guess.width), guess.log_width_sd)]
        means, sds = np.array(
            [*of_data, OMEGA_PRIOR, CORRECTION_PRIOR, BENDING_PRIOR, BACKGROUND_PRIOR, EXCESS_PRIOR, LENGTH_PRIOR]
        ).T

        def log_density(free: np.ndarray) -> np.ndarray:
            return self.linear_fit(Parameters.of(free))[0] - np.square((free - means) / sds).sum(axis=1) / 2

        centre = np.array([guess.critical, np.log(guess.inverse_nu), *means[2:]])
        spread = np.array([guess.spread, 0.3, *sds[2:]])
        free, found = importance_draws(log_density, centre, spread, worth, generator)
        return Parameters.of(free), found

    def exponents(self, draws: Parameters, generator: np.random.Generator) -> dict[str, np.ndarray]:
        """A c for each draw, [draw], of each observable that has one."""
        _, mean, precision = self.linear_fit(draws)
        noise = np.matvec(np.linalg.cholesky(np.linalg.inv(precision)), generator.normal(size=mean.shape))
        names = [own.name for own in self.points.observables if own.has_exponent]
        return dict(zip(names, (mean + noise).T[len(self.units) :], strict=True))

    def _projected_precision(self, draw: Parameters) -> np.ndarray:
        """Of the values, with nothing known of the levels and exponents."""
        (covariance,) = self._covariance(draw)
        precision = linalg.cho_solve(linalg.cho_factor(covariance), np.eye(len(covariance)))
        along = precision @ self.design.T
        return precision - along @ np.linalg.solve(self.design @ along, along.T)

    def _pull(self, draw: Parameters) -> np.ndarray:
        """The covariance's inverse times the values, less their levels and exponents: [observable × point]."""
        centred = self.points.values.ravel() - self.linear_fit(draw)[1][0] @ self.design
        return linalg.cho_solve(linalg.cho_factor(self._covariance(draw)[0]), centred)

    def residuals(self, draw: Parameters) -> np.ndarray:
        """From the fit with its corrections, [observable, point]."""
        noise = draw.scatter**2 * self.points.covariance + self.floor
        return (noise @ self._pull(draw)).reshape(self.points.values.shape)

    def master(self, draw: Parameters, positions: np.ndarray) -> np.ndarray:
        """f, [observable, position], as it is at the reference size."""
        (known,) = self.position(draw, self.points.sizes, self.points.controls)
        levels, pull = self.linear_fit(draw)[1][0, : len(self.units)], self._pull(draw).reshape(len(self.units), -1)
        return levels[:, None] + np.square(SHAPE_SD * self.units)[:, None] * (
            pull @ _similarity(known / draw.length, positions / draw.length)
        )

    def goodness(self, draw: Parameters) -> Goodness:
        """Against the errors as they were given."""
        draw = draw._replace(scatter=np.ones(1))
        pull, precision, noise = self._pull(draw), self._projected_precision(draw), self.points.covariance + self.floor
        shares = precision @ noise @ (np.eye(len(noise)) - precision @ self.floor)  # the floor is not in the data
        chi_square, expected, half_variance = pull @ noise @ pull, shares.trace(), np.sum(shares * shares.T)
        p_value = stats.gamma.sf(chi_square, expected**2 / half_variance / 2, scale=2 * half_variance / expected)
        return Goodness(float(chi_square), float(expected), float(p_value))

    def predict(self, draw: Parameters, sizes: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """The fit with its corrections, [observable, point]."""
        points, n = self.points, len(self.points.sizes)
        (kernel,) = self._kernel(draw, np.append(points.sizes, sizes), np.append(points.controls, controls))
        trend = (self.linear_fit(draw)[1][0] @ self._design(sizes)).reshape(len(self.units), -1)
        return trend + np.square(self.units)[:, None] * (self._pull(draw).reshape(-1, n) @ kernel[:n, n:])

    def jacobian(self, draw: Parameters) -> np.ndarray:
        """Of f by the critical value and by 1/ν, [2, observable × point]."""
        sizes, controls = self.points.sizes, self.points.controls
        (position,), step = self.position(draw, sizes, controls), 1e-2
        slope = (self.master(draw, position + step) - self.master(draw, position - step)) / (2 * step)
        by_critical = -((sizes / self.reference) ** draw.inverse_nu) / draw.width / np.cosh(position)
        by_exponent = np.tanh(position) * np.log(sizes / self.reference)
        return np.array([(slope * own).ravel() for own in (by_critical, by_exponent)])

    def forecast(self, draw: Parameters, jacobian: np.ndarray) -> np.ndarray:
        """The variances of the critical value and of 1/ν that the errors would leave, near this draw."""
        return np.diag(np.linalg.inv(jacobian @ self._projected_precision(draw) @ jacobian.T))
