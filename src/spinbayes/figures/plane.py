"""Classifiers of points in the plane."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from spinbayes.figures.style import BLUE, RED, panels, styled


def _scatter(axis: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    for label, (colour, marker) in enumerate([(BLUE, "o"), (RED, "^")]):
        own = points[labels == label][:250]
        size = 26 if len(points) < 100 else 9
        axis.scatter(
            own[:, 0], own[:, 1], s=size, c=colour, marker=marker, edgecolors="white", linewidths=0.4, zorder=3
        )


@styled()
def predictive_maps(
    grid: np.ndarray, draws: np.ndarray, mode_logit: np.ndarray | None, points: np.ndarray, labels: np.ndarray
) -> Figure:
    """On a grid [2, row, column]: p(class 1) under each draw, [draw, row, column], and the MAP network's logit."""
    maps = {"predictive probability of class 1": draws.mean(axis=0)}
    if mode_logit is not None:
        maps = {"MAP, at activation 0, ±1, ±2": expit(mode_logit)} | maps
    figure, axes = panels(1, len(maps) + (len(draws) > 1), 3.2 * (len(maps) + (len(draws) > 1)), 3.1, squeeze=False)
    for axis, (title, probability) in zip(axes[0], maps.items(), strict=False):
        shading = axis.contourf(*grid, probability, np.linspace(0, 1, 21), cmap="RdBu_r", alpha=0.35)
        axis.contour(*grid, probability, expit([-2, -1, 0, 1, 2]), colors="black", linewidths=[0.4, 0.4, 1.2, 0.4, 0.4])
        axis.set(title=title)
    figure.colorbar(shading, ax=axis, ticks=[0, 0.5, 1], shrink=0.85)
    if len(draws) > 1:
        last = axes[0, -1]
        figure.colorbar(last.contourf(*grid, draws.std(axis=0), 12, cmap="Purples"), ax=last, shrink=0.85)
        last.set(title="its sd over the posterior")
    for axis in axes[0]:
        _scatter(axis, points, labels)
        axis.set(xlabel="$x_1$", aspect="equal")
    axes[0, 0].set(ylabel="$x_2$")
    return figure


@styled()
def posterior_growth(samples: np.ndarray, importance: dict[int, np.ndarray], reach: float) -> Figure:
    """The density of (w₁, w₂), from prior samples [sample, 2] and their weights [sample] after N points."""
    figure, axes = panels(1, len(importance), 2.1 * len(importance) + 0.3, 2.5, sharey=True, squeeze=False)
    edges = np.linspace(-reach, reach, 81)
    centres = (edges[1:] + edges[:-1]) / 2
    for axis, (count, weights) in zip(axes[0], importance.items(), strict=True):
        density = gaussian_filter(np.histogram2d(samples[:, 1], samples[:, 0], edges, weights=weights)[0], 1.5)
        axis.contourf(centres, centres, density, np.linspace(0.04, 1, 9) * density.max(), cmap="Blues")
        axis.axhline(0, color="0.7", linewidth=0.5)
        axis.axvline(0, color="0.7", linewidth=0.5)
        axis.set(title=f"$N$ = {count}", xlabel="$w_1$", aspect="equal")
    axes[0, 0].set(ylabel="$w_2$")
    return figure
