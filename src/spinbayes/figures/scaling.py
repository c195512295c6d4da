"""Finite-size scaling of the learned order parameter."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import BLUE, GREY, RED, panels, styled
from spinbayes.physics.reweighting import Curve
from spinbayes.physics.scaling import Scaling


@styled()
def cumulant_curves(curves: dict[int, Curve], fit: Scaling, exact: float | None) -> Figure:
    """Each size's curve with a 95% band of posterior and Monte Carlo error, and the same curves collapsed."""
    figure, (left, right) = panels(1, 2, 8.0, 3.4, sharey=True)
    colours = matplotlib.colormaps["viridis"](np.linspace(0.85, 0, len(curves)))
    for (size, curve), colour in zip(sorted(curves.items()), colours, strict=True):
        mean = curve.cumulant.mean(axis=0)
        band = 1.96 * np.hypot(curve.cumulant.std(axis=0), curve.resampled.mean(axis=1).std(axis=0))
        scaled = (curve.temperatures - fit.tc.mean) * size ** (1 / fit.nu.mean)
        for axis, x in ((left, curve.temperatures), (right, scaled)):
            axis.plot(x, mean, color=colour, linewidth=1, label=f"$L$ = {size}")
            axis.fill_between(x, mean - band, mean + band, color=colour, alpha=0.3, linewidth=0)
    if exact:
        left.axvline(exact, color=GREY, linestyle="--", linewidth=1, label="exact $T_c$")
    left.set(
        xlabel="temperature $T$", ylabel="cumulant of the learned order parameter", title="Each size, with 95% bands"
    )
    left.legend(loc="lower left")
    right.set(
        xlabel=r"$(T - T_c)\,L^{1/\nu}$", title=rf"Collapse at $T_c$ = {fit.tc.mean:.4f}, $\nu$ = {fit.nu.mean:.3f}"
    )
    return figure


@styled()
def extrapolation(sizes: list[int], fits: dict[str, Scaling], exact: float | None) -> Figure:
    """The temperature at which each size reaches the crossing's cumulant, and the limit of infinite size."""
    figure, axis = panels(1, 1, 5.2, 3.5)
    for number, ((name, fit), colour) in enumerate(zip(fits.items(), (BLUE, RED), strict=False)):
        x = 1 / np.array(sizes) + number * 0.015 / min(sizes)
        axis.errorbar(
            x, fit.at_level.mean, fit.at_level.high - fit.at_level.mean, fmt="o", color=colour, elinewidth=0.8
        )
        tc = fit.tc.summary()
        label = f"{name}: $T_c$ = {tc.mean:.4f} ± {tc.high - tc.mean:.4f}"
        axis.errorbar(x[0] - 1 / sizes[0], tc.mean, tc.high - tc.mean, fmt="s", color=colour, capsize=3, label=label)
    if exact:
        axis.axhline(exact, color=GREY, linestyle="--", linewidth=1, label=f"exact: {exact:.4f}")
    axis.set(xlabel="$1/L$", ylabel="$T$ at the crossing's cumulant", title="Extrapolation, with 95% intervals")
    axis.ticklabel_format(useOffset=False)
    figure.legend(loc="outside lower center", ncols=2)
    return figure
