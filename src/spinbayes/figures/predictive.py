"""Predictions with their uncertainty, whatever the inputs are."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from spinbayes.figures.style import BLUE, GREY, SKY, panels, styled

MAX_INTERVALS = 150


def _spread_out(values: np.ndarray) -> np.ndarray:
    """Rows that are evenly spaced in the order of `values`."""
    return np.argsort(values)[np.unique(np.linspace(0, len(values) - 1, MAX_INTERVALS).round().astype(int))]


@styled()
def class_uncertainty(aleatoric: np.ndarray, epistemic: np.ndarray) -> Figure:
    """Each is [input], in nats."""
    figure, axis = panels(1, 1, 3.8, 3.2)
    axis.plot(aleatoric, np.nan_to_num(epistemic), "o", alpha=0.5, markeredgewidth=0)
    axis.set(xlabel="aleatoric (nats)", ylabel="epistemic (nats)", title="Uncertainty of each prediction")
    return figure


@styled()
def predictive_intervals(mean: np.ndarray, low: np.ndarray, high: np.ndarray) -> Figure:
    """Each is [input]."""
    figure, axis = panels(1, 1, 4.6, 3.2)
    rows = _spread_out(mean)
    axis.vlines(np.arange(len(rows)), low[rows], high[rows], color=SKY, linewidth=1, label="95% interval")
    axis.plot(mean[rows], "o", color=BLUE, markersize=2, label="mean")
    axis.set(xlabel="inputs, in the order of their predictions", ylabel="prediction", xticks=[])
    axis.legend(loc="upper left")
    return figure


@styled()
def regression_check(
    targets: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray, below: np.ndarray
) -> Figure:
    """Predictions against held-out targets, and how often intervals hold them. `below` is their predictive CDF."""
    figure, (left, right) = panels(1, 2, 7.0, 3.4)
    rows = _spread_out(mean)
    left.vlines(mean[rows], low[rows], high[rows], color=SKY, linewidth=0.8, label="95% interval")
    left.plot(mean[rows], targets[rows], "o", color=BLUE, markersize=2.5, label="held-out target")
    left.set(xlabel="prediction", ylabel="target", title="Predictions")
    left.legend(loc="upper left")

    stated = np.linspace(0, 1, 101)
    chance = ndtri(0.975) * np.sqrt(stated * (1 - stated) / len(below))
    held = np.searchsorted(np.sort(np.abs(2 * below - 1)), stated, side="right") / len(below)
    right.fill_between(
        stated, stated - chance, stated + chance, color=GREY, alpha=0.2, linewidth=0, label="if calibrated"
    )
    right.plot(stated, held, color=BLUE, label="measured")
    right.set(xlabel="an interval's stated probability", ylabel="share of targets inside", title="Coverage")
    right.set(xlim=(0, 1), ylim=(0, 1))
    right.legend(loc="upper left")
    return figure
