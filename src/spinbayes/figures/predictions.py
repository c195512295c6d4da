"""Single inputs beside what the posterior predicts for them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spinbayes.figures.style import BLUE, GREY, RED, SKY, panels, styled


def _show(axis: Axes, image: np.ndarray, title: str) -> None:
    """Spins get a fixed scale, so that an all-up and an all-down state look different."""
    low, high = (-1, 1) if np.isin(image, (-1, 1)).all() else (None, None)
    axis.imshow(image, cmap="gray_r", vmin=low, vmax=high, interpolation="nearest")
    axis.set(title=title, xticks=[], yticks=[])
    axis.spines[:].set(visible=True, color=GREY)


@styled()
def prediction_panels(images: np.ndarray, draws: np.ndarray, titles: Sequence[str], classes: Sequence[str]) -> Figure:
    """Images [input, H, W] above their class probabilities [draw, input, class]: each draw, and the mean."""
    figure, axes = panels(2, len(images), 1.55 * len(images) + 0.5, 3.5, squeeze=False, sharey="row")
    positions = np.arange(len(classes))
    offsets = np.linspace(-0.3, 0.3, len(draws))[:, None] * (len(draws) > 1)
    for (above, below), image, own, title in zip(axes.T, images, draws.swapaxes(0, 1), titles, strict=True):
        _show(above, image, title)
        bars = below.bar(positions, own.mean(axis=0), color=SKY, label="predictive probability")
        dots = below.scatter(positions + offsets, own, s=3, color="black", linewidths=0, label="one posterior draw")
        below.set_xticks(positions, classes, fontsize=7.5)
    axes[1, 0].set(ylabel="probability", ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
    figure.legend(handles=[bars, dots], loc="outside lower center", ncols=2, markerscale=2)
    return figure


@styled()
def gallery(rows: dict[str, tuple[np.ndarray, Sequence[str]]]) -> Figure:
    """A labelled row for each entry of images [input, H, W] and their titles."""
    columns = max(len(images) for images, _ in rows.values())
    figure, axes = panels(len(rows), columns, 1.15 * columns + 0.4, 1.55 * len(rows), squeeze=False)
    for row, (label, (images, titles)) in zip(axes, rows.items(), strict=True):
        for axis, image, title in zip(row, images, titles, strict=False):
            _show(axis, image, title)
            axis.title.set_fontsize(8)
        for axis in row[len(images) :]:
            axis.set_axis_off()
        row[0].set_ylabel(label)
    return figure


@styled()
def rotation(
    angles: np.ndarray, images: np.ndarray, probabilities: np.ndarray, aleatoric: np.ndarray, epistemic: np.ndarray
) -> Figure:
    """One image turned through [angle] degrees: [angle, H, W], probabilities [angle, class], uncertainties [angle]."""
    figure, (strip, middle, bottom) = panels(3, 1, 6.5, 4.6, sharex=True, height_ratios=[1, 3, 3])
    for angle, image in zip(angles[::3], images[::3], strict=True):
        half = (angles[3] - angles[0]) / 2
        strip.imshow(image, cmap="gray_r", extent=(angle - half, angle + half, -half, half))
    strip.set_axis_off()
    for label in np.flatnonzero(probabilities.max(axis=0) > 0.3):
        middle.plot(angles, probabilities[:, label], label=f"class {label}")
    middle.set(ylabel="probability")
    bottom.plot(angles, aleatoric, color=BLUE, label="aleatoric")
    if np.isfinite(epistemic).all():
        bottom.plot(angles, epistemic, color=RED, label="epistemic")
    bottom.set(xlabel="rotation (degrees)", ylabel="uncertainty (nats)", xlim=(angles[0] - half, angles[-1] + half))
    for axis in (middle, bottom):
        if axis.lines:
            axis.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
