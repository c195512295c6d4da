"""One-dimensional posteriors with their highest-density intervals."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import BLUE, GREY, RED, SKY, panels, styled
from spinbayes.intervals import highest_density


class Panel(NamedTuple):
    title: str
    grid: np.ndarray  # [point]
    density: np.ndarray  # [point]
    at_zero: float = 0.0  # the mass that is not in the density
    truth: float | None = None


@styled()
def density_panels(posteriors: list[Panel], label: str) -> Figure:
    """A panel for each (title, grid, density), with `label` on the x axis. The arrays are [point].

    >>> grid = np.linspace(0, 5, 100)
    >>> len(density_panels([("decay", grid, np.exp(-grid))], "time").axes)
    1
    """
    figure, axes = panels(1, len(posteriors), 3.5 * len(posteriors), 2.9, squeeze=False)
    for axis, posterior in zip(axes[0], posteriors, strict=True):
        title, grid, density, at_zero, truth = Panel(*posterior)
        axis.plot(grid, density, color=BLUE)
        inside = highest_density(grid, density, held_elsewhere=at_zero)
        axis.fill_between(grid, density, where=inside, color=SKY, alpha=0.6, label="95% highest-density interval")
        if truth is not None:
            axis.axvline(truth, color=GREY, linestyle="--", linewidth=1, label="true value")
        if at_zero:
            axis.plot([0, 0], [0, at_zero], color=RED, linewidth=3, transform=axis.get_xaxis_transform())
            title += f"\nexactly 0 with probability {at_zero:.3f}"
        axis.set(title=title, xlabel=label, ylabel="posterior density", ylim=(0, None))
        axis.locator_params(axis="x", nbins=4)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
