"""The magnetisation of snapshots, and how correlated a series of them is."""

import numpy as np
from scipy.signal import fftconvolve


def magnetisation(spins: np.ndarray) -> np.ndarray:
    """Mean spin of each state: [state, ...] → [state]."""
    flat = spins.reshape(len(spins), -1)
    return flat.sum(axis=1, dtype=np.int32) / flat.shape[1]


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
