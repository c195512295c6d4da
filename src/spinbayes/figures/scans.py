"""Each size along a scan."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.collapse import Axis, size_styles
from spinbayes.figures.style import BLUE, RED, panels, styled
from spinbayes.intervals import TAILS
from spinbayes.transitions.crossover import Crossover
from spinbayes.transitions.curves import ORDER, Curves


@styled()
def overview(curves: Sequence[Curves], names: Axis) -> Figure:
    """With bands of two standard errors, and markers where the runs are."""
    figure, axes = panels(1, 3, 9.9, 3.1)
    for own, style in zip(curves, size_styles([own.size for own in curves]), strict=True):
        runs = np.isin(own.grid, own.pool.controls).tolist()
        series = [(own.order, own.order * own.errors[ORDER]), own.cumulant, tuple(own.specific_heat)]
        for axis, (values, errors) in zip(axes, series, strict=True):
            axis.plot(own.grid, values, linewidth=0.9, markevery=runs, markersize=2.5, **style)
            axis.fill_between(
                own.grid, values - 2 * errors, values + 2 * errors, color=style["color"], alpha=0.25, linewidth=0
            )
    heat = "specific heat" if curves[0].pool.is_reweighted else "fluctuation of the energy's stand-in"
    for axis, label in zip(axes, [r"order parameter $\langle|o|\rangle$", "Binder cumulant $U$", heat], strict=True):
        axis.set(xlabel=names.label, ylabel=label)
        axis.locator_params(axis="x", nbins=6)
    axes[0].legend()
    return figure


@styled()
def crossover(found: Crossover, names: Axis) -> Figure:
    """The measured curve and its slope, with 95% bands."""
    figure, (left, right) = panels(1, 2, 7.2, 3.1)
    points, slopes = found.points, np.gradient(found.curves, found.grid, axis=1)
    left.errorbar(
        points.controls, points.values[0], points.errors[0], fmt="o", color="k", markersize=2.5, label="measured"
    )
    for axis, draws, label in [(left, found.curves, points.observables[0].name), (right, slopes, "its slope")]:
        axis.plot(found.grid, draws.mean(axis=0), color=BLUE, linewidth=1, label="fit")
        axis.fill_between(found.grid, *np.quantile(draws, TAILS, axis=0), color=BLUE, alpha=0.25, linewidth=0)
        axis.axvspan(*np.quantile(found.steepest, TAILS), color=RED, alpha=0.2, linewidth=0, label="steepest, 95%")
        axis.set(xlabel=names.label, ylabel=label)
    left.legend()
    return figure
