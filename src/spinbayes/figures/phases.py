"""A phase classifier's output against temperature."""

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import BLUE, GREY, RED, panels, styled
from spinbayes.intervals import Marginals


@styled()
def phase_curve(
    temperatures: np.ndarray,
    disorder: Marginals,
    aleatoric: np.ndarray,
    epistemic: np.ndarray,
    untrained: tuple[float, float] | None,
    exact: float | None,
) -> Figure:
    """Means over the snapshots at each [temperature]. `untrained` is the range that training never saw."""
    figure, (left, right) = panels(1, 2, 7.6, 3.1, sharex=True)
    left.plot(temperatures, disorder.mean, "o-", color="black")
    left.set(ylabel="probability of disorder")
    right.plot(temperatures, aleatoric, "o-", color=BLUE, label="aleatoric")
    if np.isfinite(epistemic).all():
        left.fill_between(
            temperatures, disorder.low, disorder.high, color=RED, alpha=0.3, linewidth=0, label="95% of draws"
        )
        right.plot(temperatures, epistemic, "s-", color=RED, label="epistemic")
    right.set(ylabel="uncertainty (nats)")
    for axis in (left, right):
        named = axis is left
        if untrained:
            axis.axvspan(*untrained, color="0.92", zorder=0, label="never trained on" if named else None)
        if exact:
            axis.axvline(
                exact, color=GREY, linestyle="--", linewidth=1, label=f"exact $T_c$ = {exact:.3f}" if named else None
            )
        axis.set(xlabel="temperature $T$")
        if axis.get_legend_handles_labels()[0]:
            axis.legend(loc="upper left")
    return figure
