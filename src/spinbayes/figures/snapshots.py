"""A first look at a set of spin states."""

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import panels, styled

EXAMPLES = 4


@styled()
def snapshot_overview(states: np.ndarray, titles: list[str], curves: dict[int, np.ndarray]) -> Figure:
    """`states` are [example, ...]. Each size's curve, if there are any, is [point, temperature or |m|]."""
    widths = [1.0] * len(states) + [2.0] * bool(curves)
    figure, axes = panels(1, len(widths), 1.7 * sum(widths), 2.4, width_ratios=widths, squeeze=False)
    for axis, state, title in zip(axes[0], states, titles, strict=False):
        axis.imshow(
            state.reshape(-1, state.shape[-1]),
            cmap="gray_r",
            vmin=-1 if states.max() <= 1 else 0,
            vmax=max(1, states.max()),
        )
        axis.set(title=title, xticks=[], yticks=[])
        axis.spines[:].set_visible(True)
    if curves:
        axis = axes[0, -1]
        for size, curve in curves.items():
            axis.plot(*curve.T, "o-", label=f"$L$ = {size}")
        axis.set(xlabel="temperature $T$", ylabel="$|m|$", ylim=(0, 1.05))
        axis.legend()
    return figure
