"""Looks for the usual faults in a set of Ising snapshots."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from spinbayes.physics.observables import autocorrelation_time

MAX_CORRELATION = 0.2
MAX_SIGMAS = 4.5


class Series(NamedTuple):
    """The snapshots at one temperature or in a bin of them, in their stored order. Each array is [snapshot]."""

    temperature: float
    magnetisation: np.ndarray  # |m|
    energy: np.ndarray | None  # per site
    exact_energy: float | None
    spins: np.ndarray  # [snapshot, H, W]
    is_mixed: bool = False  # whether their temperatures differ, or are unknown


class Finding(NamedTuple):
    """One row of the audit. What is not known is NaN."""

    temperature: float
    snapshots: int
    magnetisation: float
    energy: float
    energy_error: float
    exact_energy: float
    correlation: float  # between neighbouring rows, of the energy or else of |m|
    striped: int


def examine(series: Series) -> Finding:
    stripes = _striped(series)
    sound = (series.magnetisation if series.energy is None else series.energy)[~stripes]
    varies = not series.is_mixed and len(sound) > 2 and min(np.ptp(sound[1:]), np.ptp(sound[:-1])) > 1e-12
    correlation = np.corrcoef(sound[1:], sound[:-1])[0, 1] if varies else np.nan
    energy = error = np.nan
    if series.energy is not None and len(sound):
        energy, error = sound.mean(), sound.std() * np.sqrt(autocorrelation_time(sound) / len(sound))
    exact = np.nan if series.exact_energy is None else series.exact_energy
    size = len(series.magnetisation)
    return Finding(
        series.temperature, size, series.magnetisation.mean(), energy, error, exact, correlation, stripes.sum()
    )


def _striped(series: Series) -> np.ndarray:
    """States with little |m| and nearly straight walls, or far less magnetised than the rest.

    Heat makes such states by itself on a small lattice. Close to Tc a lone one is natural, so it takes five in a row.
    """
    magnetisation, side = series.magnetisation, min(series.spins.shape[1:])
    median, weak = np.median(magnetisation), magnetisation < 0.7
    straight = weak.copy()
    straight[weak] = _wall_length(series.spins[weak]) <= 1.4
    is_cold = median > 0.99 and side >= 8 and series.temperature > 0
    if series.is_mixed:
        return straight & (side >= 16 or is_cold)
    low = median - magnetisation > max(0.15, 12 * np.median(np.abs(magnetisation - median)))
    return straight & (side >= 16) | low & weak & is_cold | _in_long_runs(low) & (side >= 8)


def _wall_length(spins: np.ndarray) -> np.ndarray:
    """The unlike neighbours of each state, in units of two walls across the lattice: [state, H, W] → [state]."""
    unlike = sum(np.count_nonzero(np.diff(spins, axis=axis), axis=(1, 2)) for axis in (1, 2))
    return unlike / (2 * max(spins.shape[1:]))


def _in_long_runs(flags: np.ndarray) -> np.ndarray:
    runs = [list(run) for _, run in groupby(flags)]
    return np.concatenate([np.array(run) & (len(run) >= 5) for run in runs])


def faults(findings: list[Finding]) -> list[str]:
    """A sentence for each kind of fault that was found."""
    found = [row for row in findings if row.striped]
    striped = [f"{row.striped} at T = {row.temperature:.4g}" for row in found if row.temperature > 0]
    if len(striped) != 1 and found:
        striped.insert(0, f"{sum(row.striped for row in found):,} in all")
    correlated = [
        f"{row.correlation:.2f} at T = {row.temperature:g}"
        for row in findings
        if row.snapshots >= 100 and row.correlation > MAX_CORRELATION + 3 / np.sqrt(row.snapshots)
    ]
    # In the cold, a handful of flipped spins sets the mean, and its error bar means little.
    biased = [
        f"{row.energy:.4f} against {row.exact_energy:.4f} at T = {row.temperature:g}"
        for row in findings
        if row.snapshots >= 100
        and abs(row.energy - row.exact_energy) > MAX_SIGMAS * row.energy_error + 1e-3 * abs(row.energy)
    ]
    kinds = {
        "Some states are striped or out of equilibrium": striped,
        "Neighbouring rows are correlated": correlated,
        "The energy per site is not the exact one": biased,
    }
    return [f"{kind}: {'; '.join(cases)}." for kind, cases in kinds.items() if cases]


def labels_look_reversed(labels: np.ndarray, magnetisation: np.ndarray, temperatures: np.ndarray | None) -> bool:
    """Whether class 1, which should be disordered, is the colder class or clearly the more magnetised."""
    if len(np.unique(labels)) < 2:
        return False
    if temperatures is not None:
        return bool(temperatures[labels == 1].mean() < temperatures[labels == 0].mean())
    return bool(magnetisation[labels == 1].mean() > magnetisation[labels == 0].mean() + 0.2)
