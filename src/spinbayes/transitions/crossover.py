"""Where one size's curve is steepest, under a Gaussian process whose smoothness is integrated out."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import special, stats
from sklearn.gaussian_process.kernels import RBF, Matern

from spinbayes.physics.scaling import Points

DRAWS = 2_000
GRID_POINTS = 150
LENGTHS = np.geomspace(0.06, 2, 12)  # in shares of the range
SCATTERS = (1, 1.5, 2.5, 4, 8)  # factors on the errors, whose prior falls as their square
FLAT = 0.03  # of the whole change, at either end


@dataclass(frozen=True)
class Crossover:
    points: Points  # of one observable and size
    grid: np.ndarray  # [grid point]
    curves: np.ndarray  # [draw, grid point]
    steepest: np.ndarray  # [draw]

    @classmethod
    def of(cls, points: Points, generator: np.random.Generator) -> Self:
        (values,), controls = points.values, points.controls
        grid = np.linspace(controls[0], controls[-1], GRID_POINTS)
        scaled, n = (np.append(controls, grid)[:, None] - controls[0]) / np.ptp(controls), len(controls)
        centred, options, log_evidence = values - values.mean(), [], []
        for kernel, scatter in product([*map(RBF, LENGTHS), *(Matern(2 * own, nu=2.5) for own in LENGTHS)], SCATTERS):
            prior = np.ptp(values) ** 2 * (kernel(scaled) + 1e-11 * np.eye(len(scaled))) / 2
            total = prior[:n, :n] + points.covariance + (scatter**2 - 1) * np.diag(points.errors[0] ** 2)
            spread = stats.Covariance.from_cholesky(np.linalg.cholesky(total))
            log_evidence.append(stats.multivariate_normal(np.zeros(n), spread).logpdf(centred) - 2 * np.log(scatter))
            options.append((prior, total))
        curves = []
        for (prior, total), count in zip(
            options, generator.multinomial(DRAWS, special.softmax(log_evidence)), strict=True
        ):
            if count:
                gain = np.linalg.solve(total, prior[:n, n:]).T
                left = prior[n:, n:] - gain @ prior[:n, n:]
                curves.append(generator.multivariate_normal(gain @ centred, left, count, "ignore", method="eigh"))
        drawn = np.concatenate(curves) + values.mean()
        at = (np.diff(drawn) * np.sign(values[-1] - values[0])).argmax(axis=1)
        return cls(points, grid, drawn, grid[at] + generator.random(DRAWS) * (grid[1] - grid[0]))

    @property
    def is_inside(self) -> bool:
        """Whether the curve has been seen to flatten on both sides."""
        controls = self.points.controls
        margins = controls[[0, -1]] + (controls[[1, -2]] - controls[[0, -1]]) / 2
        return np.mean((self.steepest < margins[0]) | (self.steepest > margins[1])) < 0.1


def changing_part(values: np.ndarray) -> np.ndarray:
    """Which of [point] are not in the flat ends, which would make a smooth curve seem rough at its step."""
    margin, place = FLAT * np.ptp(values), np.arange(len(values))
    first, last = (abs(values - values[0]) > margin).argmax(), place[abs(values - values[-1]) > margin].max(initial=0)
    return (first - 3 <= place) & (place <= last + 3)
