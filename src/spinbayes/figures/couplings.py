"""Recovered couplings and the energies that they predict."""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import squareform

from spinbayes.figures.style import GREY, panels, styled

COUPLING, REDUCED_COUPLING = "J_{ij}", "J_{ij}/T"
MAX_NAMED = 16  # spins, on an axis


@styled()
def coupling_maps(
    mean: np.ndarray, sd: np.ndarray, truth: np.ndarray | None, symbol: str, names: tuple[str, ...] = ()
) -> Figure:
    """Heat maps of values for each pair i < j, [pair], and grey where they are NaN."""
    signed = {"posterior mean": mean} if truth is None else {"true": truth, "posterior mean": mean}
    figure, axes = panels(1, len(signed) + 1, 3.1 * (len(signed) + 1), 2.9, sharey=True)
    reach = max(np.nanmax(np.abs(values)) for values in signed.values()) or 1

    def matrix(values: np.ndarray) -> np.ndarray:
        square = squareform(values, checks=False)
        return np.where(np.eye(len(square)), np.nan, square)

    for axis, (title, values) in zip(axes, signed.items(), strict=False):
        image = axis.imshow(matrix(values), cmap="RdBu_r", vmin=-reach, vmax=reach)
        axis.set(title=title)
    figure.colorbar(image, ax=axes[:-1], label=f"${symbol}$", shrink=0.9)
    figure.colorbar(axes[-1].imshow(matrix(sd), cmap="viridis", vmin=0), ax=axes[-1], shrink=0.9)
    axes[-1].set(title="posterior sd")
    axes[0].set(ylabel="spin $i$")
    for axis in axes:
        axis.set(xlabel="spin $j$", facecolor="0.75")  # white would look like no coupling
        axis.spines[:].set_visible(True)
        if 0 < len(names) <= MAX_NAMED:
            labels = [name[:14] for name in names]
            axis.set_xticks(range(len(names)), labels, rotation=90, parse_math=False)
            axis.set_yticks(range(len(names)), labels, parse_math=False)
        else:
            axis.locator_params(integer=True)
    return figure


@styled()
def energy_predictions(true: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Figure:
    """Up to 100 states, each array [state]."""
    figure, axis = panels(1, 1, 3.8, 3.6)
    axis.errorbar(
        true[:100], mean[:100], 1.96 * sd[:100], fmt="o", markersize=2.5, elinewidth=0.6, label="95% interval"
    )
    axis.axline((true[0], true[0]), slope=1, color=GREY, linestyle="--", linewidth=1)
    axis.set(xlabel="true energy", ylabel="predicted energy", title="Held-out states")
    axis.legend(loc="upper left")
    return figure
