"""Binder's cumulant of any order parameter as a function of temperature, with its Monte Carlo error."""

from typing import NamedTuple

import numpy as np

from spinbayes.errors import UserError

MIN_WORTH = 0.3  # the share of a run's effective sample size that must survive reweighting
BLOCKS = 25
RESAMPLES = 200
POINTS_PER_RUN = 17


class Run(NamedTuple):
    """Measurements on the snapshots at one temperature, in the order in which they were taken."""

    temperature: float
    order: np.ndarray  # [variant, snapshot]: several order parameters, such as one for each posterior draw
    energies: np.ndarray | None  # of the whole lattice, [snapshot]


class Curve(NamedTuple):
    temperatures: np.ndarray  # rising, [point]
    cumulant: np.ndarray  # [variant, point]
    resampled: np.ndarray  # under a block bootstrap, [resample, variant, point]

    def of(self, variants: slice) -> Curve:
        return Curve(self.temperatures, self.cumulant[variants], self.resampled[:, variants])


def reach(temperature: float, energies: np.ndarray) -> float:
    """How far in T a run can be reweighted, if its energies are normal."""
    spread = energies.std()
    return min(temperature**2 * np.sqrt(-np.log(MIN_WORTH)) / spread, temperature / 4) if spread else 0.0


def reweight(energies: np.ndarray, temperature: float, target: float) -> tuple[np.ndarray, float]:
    """The snapshots' weights at `target`, [snapshot], and the share of their effective sample size that is left."""
    exponent = (1 / temperature - 1 / target) * energies
    weights = np.exp(exponent - exponent.max())
    return weights, weights.mean() ** 2 / np.square(weights).mean()


def require_blocks(temperature: float, count: int) -> None:
    if count < BLOCKS:
        raise UserError(f"T = {temperature:g} has {count} snapshots; error bars need at least {BLOCKS} of each")


def cumulant_curve(runs: list[Run], generator: np.random.Generator) -> Curve:
    """U = 1 − ⟨o⁴⟩/3⟨o²⟩² wherever some run has enough worth; with no energies, only at the runs' temperatures."""
    reaches = [0.0 if run.energies is None else reach(run.temperature, run.energies) for run in runs]
    steps = np.linspace(-1, 1, POINTS_PER_RUN)
    grid = np.unique([run.temperature + own * steps for run, own in zip(runs, reaches, strict=True)])
    total = np.zeros((1 + RESAMPLES, len(runs[0].order), len(grid)))
    total_share = np.zeros(len(grid))
    for run, own_reach in zip(runs, reaches, strict=True):
        count = run.order.shape[1]
        require_blocks(run.temperature, count)
        starts = np.arange(BLOCKS) * count // BLOCKS
        picks = np.vstack([np.ones(BLOCKS), generator.multinomial(BLOCKS, np.full(BLOCKS, 1 / BLOCKS), RESAMPLES)])
        squares = np.square(run.order, dtype=float)
        powers = np.concatenate([np.ones((1, count)), squares, squares**2])
        blocks = np.split(powers, starts[1:], axis=1)
        for point in np.flatnonzero(np.abs(grid - run.temperature) <= 1.5 * own_reach):
            energies = np.zeros(count) if run.energies is None else run.energies
            weights, worth = reweight(energies, run.temperature, grid[point])
            if worth > MIN_WORTH:
                sums = np.array([block @ own for block, own in zip(blocks, np.split(weights, starts[1:]), strict=True)])
                norm, second, fourth = np.split(picks @ sums, [1, 1 + len(squares)], axis=1)
                share = count * (worth - MIN_WORTH)  # fading a run out keeps the curve continuous
                total[..., point] += share * (1 - fourth * norm / np.maximum(3 * second**2, 1e-300))
                total_share[point] += share
    reached = total_share > 0
    cumulant = total[..., reached] / total_share[reached]
    return Curve(grid[reached], cumulant[0], cumulant[1:])
