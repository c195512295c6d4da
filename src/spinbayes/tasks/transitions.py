"""Tc and ν from the order parameter that a trained network has learned."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.bayes.likelihoods import Categorical
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Normal
from spinbayes.data.meaning import faulty_energies, require_labels_in_order, require_plain_spins, require_single_counts
from spinbayes.data.measured import Group, groups_of
from spinbayes.data.splitters import PhaseSplitter, Windows, checked_windows, rows_by_phase
from spinbayes.errors import UserError
from spinbayes.figures.scaling import cumulant_curves, extrapolation
from spinbayes.gathering import concatenated
from spinbayes.intervals import Marginals
from spinbayes.limits import require_memory
from spinbayes.methods.base import Method
from spinbayes.methods.svi import SVI
from spinbayes.nets.periodic import Periodic
from spinbayes.physics.lattices import Lattice
from spinbayes.physics.observables import magnetisation
from spinbayes.physics.reweighting import Curve, Run, cumulant_curve, require_blocks
from spinbayes.physics.scaling import MIN_SIZES, Estimate, scale
from spinbayes.reading.states import States
from spinbayes.tasks.audit import audit_groups
from spinbayes.tasks.presets import preset
from spinbayes.tasks.snapshots import Snapshots, as_arguments, naming_arguments
from spinbayes.validation import checked

Measure = Callable[[Group], np.ndarray]  # → order parameters, [variant, snapshot]
DrawCount = Annotated[int, Field(ge=1, le=200)]
_MAGNETISATION, _LEARNED = slice(1), slice(1, None)  # the variants of `order_parameters`


def measure_magnetisation(group: Group) -> np.ndarray:
    return magnetisation(group.spins)[None]


def order_parameters(method: Method, n_draws: int, seed: int) -> Measure:
    """Measures m, and then the network's output under each draw, from its output for no spins at all."""

    def measure(group: Group) -> np.ndarray:
        spins = torch.from_numpy(group.spins).unsqueeze(1)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)  # every size and temperature meets the same draws
            draws = method.output_draws(torch.cat([torch.zeros_like(spins[:1]), spins]), n_draws)
            outputs = concatenated(draw.T for draw in draws).numpy()
        return np.vstack([measure_magnetisation(group), outputs[:, 1:] - outputs[:, :1]])

    return measure


def measured_curve(
    groups: Iterable[Group],
    measure: Measure,
    lattice: Lattice | None,
    coupling: float | None,
    generator: np.random.Generator,
) -> Curve:
    """The cumulants of one size. Groups at one temperature are joined."""
    parts: dict[float, list[tuple[np.ndarray, np.ndarray | None]]] = {}
    for group in groups:
        assert group.temperature is not None
        parts.setdefault(group.temperature, []).append((measure(group), group.energy(lattice, coupling)))
    runs = []
    for temperature, own in parts.items():
        orders, energies = zip(*own, strict=True)
        runs.append(Run(temperature, np.hstack(orders), None if energies[0] is None else np.hstack(energies)))
    return cumulant_curve(runs, generator)


def require_sizes(sizes: list[int]) -> None:
    if len(sizes) < MIN_SIZES:
        raise UserError(
            f"finding Tc needs at least {MIN_SIZES} lattice sizes, to tell how far the extrapolation can be "
            f"trusted, and has only L = {', '.join(map(str, sizes))}"
        )


def require_scan(snapshots: Snapshots) -> None:
    """Refuses before training what could not be analysed after it."""
    for states in snapshots.by_size.values():
        require_plain_spins(states, "finding Tc")
        require_single_counts(states, "finding Tc")
        if states.shape != (states.shape[0],) * 2:
            raise UserError(f"finding Tc needs states of shape (L, L), and these have {states.shape}")
    if snapshots.control and not snapshots.temperatures:
        raise UserError("finding Tc cannot use data.control yet: it needs a scan in temperature")
    if not snapshots.temperatures:
        raise UserError("finding Tc needs temperatures: set data.temperatures, or name the files T=2.25")
    require_sizes(snapshots.sizes)
    for temperatures in snapshots.temperatures.values():
        for temperature, count in zip(*np.unique(temperatures, return_counts=True), strict=True):
            require_blocks(temperature, count)


class Transition:
    """What `find_transition` gives. It prints as its headline.

    Attributes:
        tc, nu: each has the numbers `mean`, `sd`, and the 95% interval from `low` to `high`.
        metrics: by their names in `metrics.json`, with each source of error and the magnetisation's own estimates.
        cumulants: a DataFrame with the columns of `cumulants.csv`.
        warnings, notes: reasons not to trust the result, and what was assumed.

    >>> found = find_transition(simulate([6, 8, 12], [1.6, 2.1, 2.3, 2.5, 3.4], n=2000), steps=100, draws=2)
    >>> sorted(found.cumulants["size"].unique().tolist())
    [6, 8, 12]
    """

    def __init__(self, curves: dict[int, Curve], exact: float | None) -> None:
        """From each size's curves of `order_parameters`. The `exact` Tc is only shown."""
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._curves, self._exact = curves, exact
        self._fits = {"network": scale(self._variants(_LEARNED))}
        try:
            self._fits["Binder"] = scale(self._variants(_MAGNETISATION))
        except UserError as error:
            self.warnings.append(f"The magnetisation gives no Binder estimate: {error}")
        self.tc, self.nu = _summary(self._fits["network"].tc), _summary(self._fits["network"].nu)

    @classmethod
    def of_snapshots(cls, snapshots: Snapshots, measure: Measure, generator: np.random.Generator) -> Self:
        lattice, coupling = snapshots.lattice, snapshots.coupling
        faults = faulty_energies(list(snapshots.by_size.values()), lattice, coupling)

        def curve(groups: Iterable[Group]) -> Curve:
            if faults:
                return measured_curve((own._replace(energies=None) for own in groups), measure, None, None, generator)
            return measured_curve(groups, measure, lattice, coupling, generator)

        curves = {size: curve(groups_of(states)) for size, states in snapshots.by_size.items()}
        transition = cls(curves, snapshots.critical_temperature)
        transition.warnings += faults
        if not snapshots.energies and not snapshots.lattice:
            transition.notes.append(
                "With no data.energies, nor data.lattice and data.coupling, the curves are interpolated between the "
                "temperatures and not reweighted."
            )
        return transition

    def _variants(self, variants: slice) -> dict[int, Curve]:
        return {size: curve.of(variants) for size, curve in self._curves.items()}

    @cached_property
    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for fit, prefix in zip(self._fits.values(), ("", "binder_"), strict=False):
            for name, estimate in {"tc": fit.tc, "nu": fit.nu}.items():
                errors = {f"{source}_sd": sd for source, sd in estimate._asdict().items() if source != "mean"}
                values = _summary(estimate)._asdict() | errors
                metrics |= {f"{prefix}{name}/{part}": float(value) for part, value in values.items()}
        return metrics | ({"tc/exact": self._exact} if self._exact else {})

    @cached_property
    def cumulants(self) -> pd.DataFrame:
        def columns(name: str, curve: Curve) -> dict[str, np.ndarray]:
            return {name: curve.cumulant.mean(axis=0), f"{name}_sd": curve.resampled.mean(axis=1).std(axis=0)}

        tables = (
            {"size": size, "temperature": curve.temperatures}
            | columns("network", curve.of(_LEARNED))
            | columns("binder", curve.of(_MAGNETISATION))
            for size, curve in self._curves.items()
        )
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    def __repr__(self) -> str:
        tc, nu, sizes = self.tc, self.nu, ", ".join(map(str, self._curves))
        headline = (
            f"Tc = {tc.mean:.5g} ± {tc.high - tc.mean:.2g} and ν = {nu.mean:.3g} ± {nu.high - nu.mean:.2g} (95%), "
            f"from L = {sizes}"
        )
        return "\n".join([headline, *self.notes, *(f"Warning: {warning}" for warning in self.warnings)])

    def plot(self) -> Figure:
        """Each size's cumulant of the learned order parameter, and their collapse."""
        return cumulant_curves(self._variants(_LEARNED), self._fits["network"], self._exact)

    def plot_extrapolation(self) -> Figure:
        """How the sizes approach Tc, by the network and by the magnetisation."""
        return extrapolation(list(self._curves), self._fits, self._exact)


def _summary(estimate: Estimate) -> Marginals:
    return Marginals._make(map(float, estimate.summary()))


@checked
def find_transition(
    snapshots: Snapshots,
    ordered_below: PositiveFloat | None = None,
    disordered_above: PositiveFloat | None = None,
    *,
    steps: PositiveInt | None = None,
    draws: DrawCount | None = None,
    seed: NonNegativeInt = 0,
) -> Transition:
    """Tc and ν of a transition that breaks the spin-flip symmetry, as `experiment=critical_point` finds them.

    A Bayesian network learns the order parameter on the largest size, and the sizes' cumulants of it are scaled.

    Args:
        snapshots: L × L states of at least three sizes, at temperatures that bracket the transition.
        ordered_below, disordered_above: the temperatures to train on. With neither these nor labels, they are the
            coldest and the hottest quarter of the temperatures.
        steps: of training; by default the 3,000 of `net=periodic`.
        draws: from the network's posterior; 5 by default.
        seed: of the training, the draws and the bootstrap.

    >>> snapshots = simulate([6, 8, 12], [1.6, 2.1, 2.3, 2.5, 3.4], n=2000)
    >>> 2.0 < find_transition(snapshots, steps=100, draws=2).tc.mean < 2.5
    True
    """
    largest, notes = snapshots.by_size[snapshots.sizes[-1]], list(snapshots.notes)
    with naming_arguments():
        windows = checked_windows(ordered_below, disordered_above)
        require_scan(snapshots)
        if snapshots.labels and not largest.label_names:
            require_labels_in_order(largest, largest.values["labels"])
        if not windows and not snapshots.labels:
            windows = _outer_quarters(largest.values["temperatures"])
            notes.append(
                f"The network was trained on the coldest and the hottest quarter of the temperatures: below "
                f"{windows[0]:g} as ordered, and above {windows[1]:g} as disordered."
            )
        method = _train(largest, rows_by_phase(largest, windows), steps, seed)
    measure = order_parameters(method, draws or preset("experiment/critical_point", "study")["draws"], seed)
    transition = Transition.of_snapshots(snapshots, measure, np.random.default_rng(seed))
    _, faults = audit_groups(groups_of(largest), snapshots.lattice, snapshots.coupling, "")
    transition.notes = notes + [as_arguments(note) for note in transition.notes]
    transition.warnings[:0] = method.convergence_warnings() + faults
    transition.warnings = list(map(as_arguments, transition.warnings))
    return transition


def _outer_quarters(temperatures: np.ndarray) -> Windows:
    grid = np.unique(temperatures)
    if len(grid) < 2:
        raise UserError(f"training needs both phases, and the largest size has only T = {grid[0]:g}")
    gaps, count = (grid[1:] + grid[:-1]) / 2, (len(grid) + 2) // 4
    return float(gaps[count - 1]), float(gaps[-count])


def _train(states: States, phases: list[np.ndarray], steps: int | None, seed: int) -> Method:
    """With the settings of `net=periodic`, on the rows of each phase."""
    rows, shape = np.concatenate(phases), (1, *states.shape)
    require_memory(len(rows) * states.n_spins, f"{len(rows):,} states", "Use fewer snapshots.")
    labels = np.repeat([0, 1], [len(phase) for phase in phases])
    settings = preset("net/periodic", "suggested")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        net = Periodic(shape, len(phases), **preset("net/periodic", "net"))
        model = BayesianModel(net, Normal(), Categorical(), shape, len(rows))
        rates = {name: settings[name] for name in ("learning_rate", "scale_learning_rate")}
        method = SVI(model, **rates)
    spins, steps = states.spins(rows)[:, None], steps or settings["max_steps"]
    return method.fit(spins, labels, steps=steps, batch_size=PhaseSplitter.batch_size, seed=seed)
