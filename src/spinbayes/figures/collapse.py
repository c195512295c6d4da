"""A finite-size scaling fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from spinbayes.figures.style import BLUE, GREY, RED, panels, styled
from spinbayes.intervals import TAILS
from spinbayes.physics.collapse import Collapse
from spinbayes.physics.scaling import Observable, Parameters
from spinbayes.transitions.curves import binder_cumulant

SMOOTHING = 0.38  # of the posterior's draws, in standard deviations
MARKERS = "os^Dv<>ph*"
_LABELS = {"spread": "Binder cumulant $U$", "order": r"$\langle|o|\rangle$", "susceptibility": r"$\chi$"}


class Axis(NamedTuple):
    """The control's names."""

    label: str
    symbol: str

    @classmethod
    def of(cls, is_thermal: bool) -> Axis:
        return cls("temperature $T$", "T") if is_thermal else cls("control $x$", "x")


def size_styles(sizes: Sequence[float] | np.ndarray) -> list[dict[str, Any]]:
    """Darker for larger, and with markers that tell them apart without colour."""
    colours = matplotlib.colormaps["viridis"](np.linspace(0.85, 0, len(sizes)) if len(sizes) > 1 else [0.3])
    return [
        {"color": colour, "marker": MARKERS[index % len(MARKERS)], "label": f"$L$ = {size:.4g}"}
        for index, (size, colour) in enumerate(zip(sizes, colours, strict=True))
    ]


def _as_measured(observable: Observable, values: np.ndarray) -> np.ndarray:
    return (
        binder_cumulant(values)
        if observable.name == "spread"
        else np.exp(values)
        if observable.has_exponent
        else values
    )


def _mark_exact(axis: Any, exact: float | None, names: Axis) -> None:
    if exact:
        axis.axvline(exact, color=GREY, linestyle="--", linewidth=0.8, label=f"known ${names.symbol}_c$")


@styled()
def crossing_and_collapse(fit: Collapse, names: Axis, exact: float | None, is_answer: bool) -> Figure:
    """The fitted points of the first observable, then each observable's collapse above its residuals."""
    model, points, draw = fit.model, fit.model.points, fit.draws.median()
    n = len(points.observables)
    figure = Figure(figsize=(3.3 * (1 + n), 3.7), layout="constrained")
    grid = figure.add_gridspec(2, 1 + n, height_ratios=(3, 1))
    crossing = figure.add_subplot(grid[:, 0])
    scaled = (points.controls - draw.critical) * points.sizes**draw.inverse_nu
    (positions,), residuals = model.position(draw, points.sizes, points.controls), model.residuals(draw)
    fine = np.linspace(positions.min(), positions.max(), 200)
    styles = dict(zip(fit.sizes, size_styles(fit.sizes), strict=True))

    def bars(axis: Any, x: np.ndarray, observable: Observable, values: np.ndarray, errors: np.ndarray) -> None:
        errors = np.where(errors > 10 * observable.unit, np.nan, errors)  # of a missing value
        low, middle, high = (_as_measured(observable, values + sign * errors) for sign in (-1, 0, 1))
        for size, style in styles.items():
            own = points.sizes == size
            axis.errorbar(x[own], middle[own], abs(high - low)[own] / 2, linestyle="", elinewidth=0.8, **style)

    for index, (observable, master) in enumerate(zip(points.observables, model.master(draw, fine), strict=True)):
        values, errors, label = (
            points.values[index],
            points.errors[index],
            _LABELS.get(observable.name, observable.name),
        )
        if index == 0:
            bars(crossing, points.controls, observable, values, errors)
            crossing.set(xlabel=names.label, ylabel=label, title="The fitted region")
            for size, style in styles.items():
                own = points.sizes == size
                controls = np.linspace(points.controls[own].min(), points.controls[own].max(), 60)
                curve = model.predict(draw, np.full(len(controls), size), controls)[0]
                crossing.plot(controls, _as_measured(observable, curve), color=style["color"], linewidth=0.9)
        power = np.median(fit.exponents.get(observable.name, 0))
        top = figure.add_subplot(grid[0, 1 + index])
        bottom = figure.add_subplot(grid[1, 1 + index], sharex=top)
        bars(top, scaled, observable, values - power * np.log(points.sizes), errors)
        u = np.sinh(fine) * draw.width * model.reference**draw.inverse_nu
        top.plot(u, _as_measured(observable, master - power * np.log(model.reference)), color=GREY, linewidth=0.9)
        top.set(ylabel=label + (rf"$\,L^{{{-power:.3f}}}$" if power else ""), title="Collapse, before corrections")
        top.tick_params(labelbottom=False)
        bottom.axhspan(-2, 2, color="0.92")
        for size, style in styles.items():
            own = points.sizes == size
            bottom.plot(scaled[own], (residuals[index] / errors)[own], linestyle="", markersize=2.5, **style)
        bottom.set(xlabel=rf"$({names.symbol} - {names.symbol}_c)\,L^{{1/\nu}}$", ylabel="residual / σ")
    if is_answer:
        low, high = np.quantile(fit.draws.critical, TAILS)
        crossing.axvspan(low, high, color=RED, alpha=0.35, linewidth=0.6, label=f"${names.symbol}_c$, 95%")
    _mark_exact(crossing, exact, names)
    crossing.locator_params(axis="x", nbins=5)
    crossing.legend()
    return figure


@styled()
def posterior(draws: Parameters, with_nu: bool, names: Axis, exact: float | None) -> Figure:
    """The critical value's density and, `with_nu`, the regions that hold 68% and 95% of its joint posterior with ν."""
    figure, axes = panels(1, 1 + with_nu, 3.6 * (1 + with_nu), 3.1, squeeze=False)
    marginal, label = axes[0, 0], f"${names.symbol}_c$"
    grid = draws.critical.mean() + draws.critical.std() * np.linspace(-4, 4, 120)
    density, (low, high) = stats.gaussian_kde(draws.critical, SMOOTHING)(grid), np.quantile(draws.critical, TAILS)
    marginal.plot(grid, density, color=BLUE)
    marginal.fill_between(grid, density, where=(low <= grid) & (grid <= high), alpha=0.3, label="95%")
    marginal.set(ylabel="posterior density", yticks=[], ylim=(0, None))
    if with_nu:
        both = np.array([draws.critical, 1 / draws.inverse_nu])
        kernel = stats.gaussian_kde(both, SMOOTHING)
        mesh = np.meshgrid(grid[::2], both[1].mean() + both[1].std() * np.linspace(-4, 4, 60))
        heights, levels = (
            kernel(np.reshape(mesh, (2, -1))).reshape(mesh[0].shape),
            np.quantile(kernel(both), [0.05, 0.32]),
        )
        axes[0, 1].contourf(*mesh, heights, [*levels, np.inf], colors=["#C6DDEE", "#6FAAD3"])
        axes[0, 1].set(ylabel=r"$\nu$", title="68% and 95% of the posterior")
    for axis in axes[0]:
        _mark_exact(axis, exact, names)
        axis.set(xlabel=label)
        axis.ticklabel_format(axis="x", useOffset=False)
        axis.locator_params(axis="x", nbins=4)
    marginal.legend()
    return figure


@styled()
def extrapolation(fit: Collapse, names: Axis, exact: float | None) -> Figure:
    """How far each size's first observable lies beside the scaling function, as a critical value of its own."""
    model, points, draw = fit.model, fit.model.points, fit.draws.median()
    (positions,) = model.position(draw, points.sizes, points.controls)
    power = np.median(fit.exponents.get(points.observables[0].name, 0))
    excess = points.values[0] - power * np.log(points.sizes / model.reference) - model.master(draw, positions)[0]
    slopes, errors = model.jacobian(draw)[0, : len(positions)], points.errors[0]
    nearest = [np.where(points.sizes == size, abs(positions), np.inf).argmin() for size in fit.sizes]
    figure, axis = panels(1, 1, 4.6, 3.2)
    shifts, widths = (excess / slopes)[nearest], 1.96 * abs(errors / slopes)[nearest]
    axis.errorbar(1 / fit.sizes, draw.critical + shifts, widths, fmt="o", color=BLUE, elinewidth=0.8, label="each size")
    low, high = np.quantile(fit.draws.critical, TAILS)
    axis.errorbar(0, (low + high) / 2, (high - low) / 2, fmt="s", color=RED, capsize=3, label="the fit")
    if exact:
        axis.axhline(exact, color=GREY, linestyle="--", linewidth=0.8, label="known")
    axis.set(xlabel="$1/L$", ylabel=f"${names.symbol}_c$, with 95% intervals")
    axis.ticklabel_format(useOffset=False)
    figure.legend(loc="outside upper center", ncols=3)
    return figure
