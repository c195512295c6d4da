"""Energy and magnetisation of snapshots, and how correlated a series of them is."""

import numpy as np
from scipy.signal import fftconvolve

_SPINS_PER_CHUNK = 2**22


def magnetisation(spins: np.ndarray) -> np.ndarray:
    """Mean spin of each state: [state, ...] → [state]."""
    return spins.reshape(len(spins), -1).mean(axis=1)


def energy_per_site(spins: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Energy per site at J = 1: [state, ...] and [site, neighbour] → [state]."""
    flat = spins.reshape(len(spins), -1)
    energies = []
    for chunk in np.array_split(flat, 1 + flat.size // _SPINS_PER_CHUNK):
        field = sum(chunk.take(column, axis=1) for column in neighbours.T)
        energies.append(-(chunk * field).mean(axis=1) / 2)
    return np.concatenate(energies)


def autocorrelation_time(series: np.ndarray) -> float:
    """How many steps of `series`, [step] or [step, component], are worth one independent sample.

    Sums the autocorrelation up to the first lag past five times the running sum (Sokal's window).
    """
    centred = (series - series.mean(axis=0)).reshape(len(series), -1)
    covariance = fftconvolve(centred, centred[::-1], axes=0)[len(series) - 1 :].sum(axis=1)
    if covariance[0] <= 1e-20 * np.square(series, dtype=float).sum():
        return 1.0
    running = 2 * np.cumsum(covariance / covariance[0]) - 1
    window = np.argmax(np.arange(len(running)) >= 5 * running)
    return max(1.0, float(running[: window + 1].max()))
