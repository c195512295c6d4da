"""Finding a transition in snapshots."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from threadpoolctl import threadpool_limits

from spinbayes.data.measured import groups_of
from spinbayes.data.scans import ScanData
from spinbayes.data.splitters import PhaseSplitter, checked_windows
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.nets.order import OrderNet
from spinbayes.physics import audit
from spinbayes.tasks.audit import audit_groups
from spinbayes.tasks.order import learned_order, train_order_net
from spinbayes.tasks.presets import preset
from spinbayes.tasks.snapshots import Snapshots, as_arguments, naming_arguments
from spinbayes.tasks.transition_result import Transition
from spinbayes.transitions.analysis import Analysis
from spinbayes.transitions.measuring import measure_curves
from spinbayes.transitions.order import GivenOrder, OrderParameter, WaveOrder
from spinbayes.transitions.scan import Scan
from spinbayes.validation import checked

DrawCount = Annotated[int, Field(ge=1, le=200)]
# Wave vectors in units of π, or a function of the states.
OwnOrder = Annotated[list[Annotated[list[float], Field(min_length=1)]], Field(min_length=1)] | Callable[[Any], Any]
Refinement = Callable[[OrderParameter, Analysis], Analysis]


def given_order(own: OwnOrder, scan: Scan) -> OrderParameter:
    if callable(own):
        return GivenOrder(own, scan.q)
    if {len(vector) for vector in own} != {dimension := len(scan.largest.shape)}:
        raise UserError(f"study.order needs wave vectors with {dimension} entries, in units of π, and got {own}")
    return WaveOrder.at(np.array(own) / 2, scan.q)


def study_scan(
    data: ScanData,
    order: OrderParameter | None,
    method: Method | None,
    draws: int,
    steps: int | None = None,
    refine: Refinement | None = None,
) -> Transition:
    """With no `order`, that of `method`, or of a network that is trained here if it has none."""
    scan, warnings = data.scan, list(data.warnings)
    if order is None:
        if not (method and isinstance(method.model.network.module, OrderNet)):
            method = train_order_net(data, steps, data.seed)
        order = learned_order(method, data, draws, data.seed)
    with threadpool_limits(1, "blas"):  # its matrices are small, and the samplers use the cores
        curves, generator = measure_curves(scan, order, data.survey.classes), np.random.default_rng(data.seed)
        analysis = Analysis(curves, len(scan.largest.shape), scan.boundary == "open", scan.symbol, generator)
        analysis = refine(order, analysis) if refine else analysis
        verdict = analysis.verdict()
    if not verdict.has_order and verdict.kind in ("undecided", "none") and data.survey.classes.any():
        verdict.evidence.append("The states are not equally common, as in a field or in a chain that never turns over.")
    verdict.warnings[:0] = warnings + ([] if refine else _audit(data, order))
    return Transition(verdict, analysis.curves, order, analysis.dimension, scan.is_thermal, data.critical_temperature)


def _audit(data: ScanData, order: OrderParameter) -> list[str]:
    """It knows the plane ferromagnet."""
    scan, states = data.scan, data.scan.largest.states
    is_uniform = isinstance(order, WaveOrder) and order.vectors.tolist() == [[0, 0]]
    if not (is_uniform and scan.is_thermal and scan.boundary == "periodic" and len(states.planes) == 1):
        return []
    findings, _ = audit_groups(groups_of(states), data.lattice, data.coupling, "")
    # The errors allow for correlation, and near Tc a few states are striped in equilibrium.
    return audit.faults(
        [own._replace(correlation=0, striped=own.striped * (100 * own.striped > own.snapshots / 2)) for own in findings]
    )


@checked
def find_transition(
    snapshots: Snapshots,
    ordered_below: float | None = None,
    disordered_above: float | None = None,
    *,
    order: OwnOrder | None = None,
    between: tuple[float, float] | None = None,
    steps: PositiveInt | None = None,
    draws: DrawCount | None = None,
    seed: NonNegativeInt = 0,
) -> Transition:
    """Finds and classifies the transition in a scan, as `experiment=critical_point` does. It needs no labels.

    A Bayesian network learns the order parameter on the largest size, and one scaling fit takes in every size.

    Args:
        snapshots: of three sizes or more, along a temperature or another control. One size gives a crossover.
        ordered_below, disordered_above: the control values to train on. With neither these nor labels, they are those
            with the most and the least long-range order.
        order: your own order parameter. Either wave vectors in units of π, such as `[[1, 0], [0, 1]]` for stripes, or
            a function from states, [state, *lattice], to [state] or [state, component].
        between: the range of the control to use, where the scan holds two transitions.
        steps: of training; by default those of `net=order`.
        draws: from the network's posterior; 5 by default.
        seed: of the training and the draws.

    >>> found = find_transition(simulate([6, 8, 12], [1.6, 2.1, 2.3, 2.5, 3.4], n=2000), steps=50)
    >>> found.kind, bool(found.tc.covers(2.269))
    ('continuous', True)
    """
    with naming_arguments():
        windows = checked_windows(ordered_below, disordered_above)
        collections = list(snapshots.by_size.values())
        scan = Scan.of(collections, snapshots.lattice, snapshots.coupling, snapshots.boundary, between)
        data = ScanData(scan, windows, PhaseSplitter.batch_size, seed)
        data.lattice, data.coupling = snapshots.lattice, snapshots.coupling
        data.critical_temperature = snapshots.critical_temperature
        n_draws = draws or preset("experiment/critical_point", "study")["draws"]
        found = study_scan(data, given_order(order, scan) if order else None, None, n_draws, steps)
    found.notes = [*snapshots.notes, *data.notes]
    for lines in (found.evidence, found.notes, found.warnings):
        lines[:] = map(as_arguments, lines)
    return found
