"""From a scan's snapshots to its curves."""

import numpy as np

from spinbayes.physics.reweighting import Pool, Run
from spinbayes.transitions.curves import Curves
from spinbayes.transitions.features import learn_heat
from spinbayes.transitions.order import OrderParameter
from spinbayes.transitions.scan import Scan, Series


def measure_curves(scan: Scan, order: OrderParameter, classes: np.ndarray) -> list[Curves]:
    """`classes` are those of `equivalent_states`."""
    energies: list[np.ndarray | None] = [*scan.energies] if scan.energies else [None] * len(scan.series)
    heat = None if scan.energies else learn_heat(scan, classes)

    def run(series: Series, own: np.ndarray | None, control: float, rows: np.ndarray) -> Run:
        sizes = series.measure(order, rows).T
        if own is None:
            assert heat
            return Run(control, sizes, series.measure(heat, rows))
        return Run(control, sizes, own[rows] / series.states.n_spins, own[rows])

    return [
        Curves(
            series.size,
            series.states.n_spins,
            Pool([run(series, own, *item) for item in series.rows.items()]),
            scan.is_thermal,
            series.dilution,
        )
        for series, own in zip(scan.series, energies, strict=True)
    ]
