"""Energy and magnetisation of snapshots, and how correlated a series of them is."""

import numpy as np
from scipy.signal import fftconvolve

from spinbayes.compiling import compiled
from spinbayes.physics.lattices import slots_of


def magnetisation(spins: np.ndarray) -> np.ndarray:
    """Mean spin of each state: [state, ...] → [state]."""
    flat = spins.reshape(len(spins), -1)
    return flat.sum(axis=1, dtype=np.int32) / flat.shape[1]


def energy_per_site(spins: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Energy per site at J = 1: [state, ...] and [site, neighbour] → [state]."""
    return -_bond_sums(spins.reshape(len(spins), -1), neighbours.ravel(), slots_of(neighbours)) / (2 * len(neighbours))


@compiled(nogil=True)
def _bond_sums(spins: np.ndarray, table: np.ndarray, slots: tuple[int, ...]) -> np.ndarray:
    sums = np.empty(len(spins))
    for state in range(len(spins)):
        own, total = spins[state], 0
        for site in range(len(own)):
            field = 0
            for k in range(len(slots)):
                field += own[table[np.uint64(site * len(slots) + k)]]
            total += own[site] * field
        sums[state] = total
    return sums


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
