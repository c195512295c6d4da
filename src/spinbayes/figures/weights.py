"""What the posterior says of the weights."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import BLUE, GREY, RED, panels, styled


class LayerPosterior(NamedTuple):
    name: str
    mean: np.ndarray  # [weight]
    sd: np.ndarray  # [weight]; NaN for a point estimate
    prior_sd: float


@styled()
def layer_histograms(layers: list[LayerPosterior]) -> Figure:
    """Each layer's posterior means above its posterior sds."""
    rows = 2 if np.isfinite(layers[-1].sd).all() else 1
    figure, axes = panels(rows, len(layers), max(1.9 * len(layers), 3.5), 1.9 * rows, squeeze=False)
    for column, layer in zip(axes.T, layers, strict=True):
        bins = int(np.clip(np.sqrt(len(layer.mean)), 10, 60))
        column[0].stairs(*np.histogram(layer.mean, bins), fill=True, color=BLUE)
        column[0].set(title=f"{layer.name or 'all'}: {len(layer.mean):,} weights", xlabel="posterior mean")
        if rows == 2 and np.isnan(layer.sd).any():
            column[1].set_visible(False)
        elif rows == 2:
            widest = 1.1 * max(layer.prior_sd, layer.sd.max())
            column[1].stairs(*np.histogram(layer.sd, 50, (0, widest)), fill=True, color=RED)
            column[1].axvline(layer.prior_sd, color=GREY, linestyle="--", linewidth=1, label="prior sd")
            column[1].set(xlabel="posterior sd")
    for axis in axes.flat:
        axis.set_yticks([])
        axis.spines["left"].set_visible(False)
        axis.locator_params(axis="x", nbins=3)
        axis.ticklabel_format(axis="x", scilimits=(-2, 3), useMathText=True)
    if rows == 2:
        figure.legend(*axes[1, -1].get_legend_handles_labels(), loc="outside lower right")
    return figure
