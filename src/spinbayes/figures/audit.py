"""A data set's own physics against temperature."""

import numpy as np
from matplotlib.figure import Figure

from spinbayes.figures.style import BLUE, GREY, panels, styled
from spinbayes.physics.audit import MAX_CORRELATION, Finding


@styled()
def audit_curves(findings: list[Finding], exact: tuple[np.ndarray, np.ndarray] | None) -> Figure:
    """`exact` is the energy per site on a grid of temperatures."""
    rows = Finding(*np.array(findings, float).T)
    has_energy = np.isfinite(rows.energy).all()
    has_correlation = np.isfinite(rows.correlation).any()
    n_panels = 1 + has_energy + has_correlation
    figure, (axes,) = panels(1, n_panels, 2.9 * n_panels, 2.7, sharex=True, squeeze=False)
    if has_energy:
        if exact:
            axes[0].plot(*exact, color=GREY, linewidth=1, label="exact")
        axes[0].errorbar(rows.temperature, rows.energy, rows.energy_error, fmt="o", color=BLUE, label="data")
        axes[0].set(ylabel="energy per site")
        axes[0].legend()
    axes[int(has_energy)].plot(rows.temperature, rows.magnetisation, "o-")
    axes[int(has_energy)].set(ylabel="$|m|$", ylim=(0, 1.05))
    if has_correlation:
        axes[-1].plot(rows.temperature, rows.correlation, "o")
        axes[-1].axhspan(-MAX_CORRELATION, MAX_CORRELATION, color="0.92", zorder=0)
        axes[-1].set(ylabel="correlation of neighbouring rows", ylim=(-0.3, 1))
    for axis in axes:
        axis.set(xlabel="temperature $T$")
    return figure
