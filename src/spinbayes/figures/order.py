"""An order parameter that is made of waves."""

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import panels, styled
from spinbayes.transitions.order import WaveOrder
from spinbayes.transitions.waves import spell_wave_vector

MAX_WAVES = 4
SIDE = 12  # sites


@styled()
def order_pattern(order: WaveOrder) -> Figure:
    """How each wave weighs the first layer's sites and, for more than two states, which of them it tells apart."""
    vectors, has_states = order.vectors[:MAX_WAVES], len(order.classes) > 2
    n_panels = len(vectors) + has_states
    figure, axes = panels(1, n_panels, 2.3 * n_panels + 0.9, 2.5, squeeze=False)
    dimension = vectors.shape[1]
    sites = np.indices((SIDE,) * dimension).reshape(dimension, -1, SIDE)[:, :SIDE]
    for axis, vector in zip(axes[0], vectors, strict=False):
        image = axis.imshow(np.cos(2 * np.pi * np.tensordot(vector, sites, 1)), cmap="RdBu_r", vmin=-1, vmax=1)
        axis.set_xticks(np.arange(SIDE + 1) - 0.5, [])
        axis.set_yticks(np.arange(sites.shape[1] + 1) - 0.5, [])
        axis.grid(color="w", linewidth=0.6)
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
        axis.set(title=f"$k$ = {spell_wave_vector(vector)}", xlabel="sites")
    if has_states:
        axes[0, -1].imshow(order.state_overlaps()[0], cmap="RdBu_r", vmin=-1, vmax=1)
        axes[0, -1].set(title="How alike the states count", xlabel="state", ylabel="state")
        axes[0, -1].locator_params(integer=True)
    figure.colorbar(image, ax=axes[0], label="weight", shrink=0.8, ticks=[-1, 0, 1])
    return figure
