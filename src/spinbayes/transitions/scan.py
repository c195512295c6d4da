"""Snapshots of one or more sizes along a control, checked and grouped by its values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np

from spinbayes.errors import UserError
from spinbayes.physics.fluctuations import energy_faults
from spinbayes.physics.lattices import Lattice
from spinbayes.physics.models import SpinModel
from spinbayes.physics.observables import autocorrelation_time
from spinbayes.reading.states import States, rows_by_value
from spinbayes.reading.words import sides

Boundary = Literal["periodic", "open"]

MIN_SNAPSHOTS = 25  # at a control value
MIN_CONTROLS, MAX_CONTROLS = 3, 500
MIN_SIDE = 3
MAX_RESHAPING = 1.2  # of the sides' ratios, from one size to another
SITES_PER_CHUNK = 2**19


@dataclass(frozen=True)
class Series:
    """The snapshots of one size."""

    states: States
    controls: np.ndarray  # [state]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.states.shape

    @property
    def size(self) -> float:
        """L: the side of a square or cube with as many sites."""
        return round(self.states.n_spins ** (1 / len(self.shape)), 9)

    @cached_property
    def rows(self) -> dict[float, np.ndarray]:
        """By rising control value, in the order in which they were taken."""
        return dict(rows_by_value(self.controls))

    @cached_property
    def dilution(self) -> float:
        """The share of the sites that never change, if they lie at random, as vacancies do."""
        is_fixed = np.isin(np.arange(self.states.n_spins), self.states.constant_sites()).reshape(self.shape)
        for axis in range(is_fixed.ndim):
            inner = np.moveaxis(is_fixed, axis, 0)[1:-1]  # edges may be pinned
            if not any(np.array_equal(inner[period:], inner[:-period]) for period in range(1, len(inner) // 2 + 1)):
                return float(is_fixed.mean())
        return 0.0

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """uint8 [row, *shape]."""
        return self.states.codes(rows).reshape(-1, *self.shape)

    def measure(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """`function` maps `codes` to [snapshot, ...]. It is given a few at a time."""
        return np.concatenate([function(self.codes(part)) for part in self._chunks(rows)])

    def _chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        step = max(1, SITES_PER_CHUNK // self.states.n_spins)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def sampled_rows(self, n_sites: int) -> dict[float, np.ndarray]:
        """Evenly spaced ones of each control value, with about so many sites in all."""
        count = max(MIN_SNAPSHOTS, n_sites // (self.states.n_spins * len(self.rows)))
        return {control: rows[:: -(-len(rows) // count)] for control, rows in self.rows.items()}


@dataclass
class Scan:
    series: list[Series]  # by rising size
    is_thermal: bool  # whether the control is the temperature, so that energies can reweight it
    boundary: Boundary | None
    energies: list[np.ndarray] | None = None  # of each size, [state], if they can
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        collections: list[States],
        lattice: Lattice | None = None,
        coupling: float | None = None,
        boundary: Boundary | None = None,
        between: tuple[float, float] | None = None,
        trusts_energies: bool = False,
    ) -> Scan:
        """Refuses what cannot be analysed. `between` keeps only a range of the control."""
        kind = _scanned(collections)
        series = [_series(states, kind, between) for states in sorted(collections, key=lambda own: own.n_spins)]
        scan = cls(series, kind == "temperatures", boundary)
        scan._require_one_family()
        scan._leave_out_sparse_runs()
        if boundary is None:
            scan.boundary = "open" if _has_open_edges(scan.largest) else "periodic"
            scan.notes.append(f"The boundary looks {scan.boundary}. If it is not, set data.boundary.")
        if trusts_energies:
            scan.energies = [own.states.values["energies"] for own in scan.series]
        elif scan.is_thermal:
            scan._take_energies(lattice, coupling)
        elif "energies" in scan.largest.states.values:
            scan.notes.append("Energies reweight only a scan in temperature. If the control is 1/T, give T instead.")
        return scan

    @property
    def largest(self) -> Series:
        return self.series[-1]

    @property
    def q(self) -> int:
        return len(self.largest.states.levels)

    @property
    def symbol(self) -> str:
        return "T" if self.is_thermal else "control"

    def _take_energies(self, lattice: Lattice | None, coupling: float | None) -> None:
        if are_given := all("energies" in own.states.values for own in self.series):
            energies = [own.states.values["energies"] for own in self.series]
        elif lattice and coupling:
            if any(own.states.gaps for own in self.series):
                raise UserError(
                    "data.lattice gives no energies where sites are missing. Give data.energies, or neither."
                )
            model = SpinModel(lattice, coupling, self.q if self.q > 2 else None)
            energy = partial(model.energies, is_periodic=self.boundary == "periodic")
            energies = [own.measure(energy, np.arange(len(own.states))) for own in self.series]
        else:
            self.notes.append("With no data.energies, nor data.lattice and data.coupling, the runs are not reweighted.")
            return
        for own, values in zip(self.series, energies, strict=True):
            runs = [(temperature, values[rows]) for temperature, rows in own.rows.items()]
            if faults := energy_faults(runs, are_given, sides(own.shape), own.states.n_spins):
                self.warnings += faults
                return
        self.energies = energies

    def _require_one_family(self) -> None:
        shapes = [own.shape for own in self.series]
        listed = ", ".join(map(sides, shapes))
        if len(shapes) == 2:
            raise UserError(
                f"finding Tc needs at least 3 lattice sizes, and has only {listed}. Simulate one more, such as "
                f"{sides(tuple(2 * side for side in shapes[-1]))}. One size alone gives a crossover."
            )
        if len({len(shape) for shape in shapes}) > 1:
            raise UserError(f"the sizes {listed} differ in their number of axes. Name flat files like L=16.")
        if min(map(min, shapes)) < MIN_SIDE:
            raise UserError(f"a lattice needs at least {MIN_SIDE} sites along each axis, and these are {listed}")
        proportions = np.array([np.sort(own.shape) / own.size for own in self.series])
        if (proportions.max(axis=0) / proportions.min(axis=0)).max() > MAX_RESHAPING**0.5:
            raise UserError(f"scaling compares lattices of one shape, and these are {listed}. Keep the sides' ratio.")
        if len({own.states.levels for own in self.series}) > 1:
            raise UserError("the sizes differ in the states that a site takes. Set data.q.")

    def _leave_out_sparse_runs(self) -> None:
        for index, own in enumerate(self.series):
            counts, where = {control: len(rows) for control, rows in own.rows.items()}, sides(own.shape)
            sparse = [control for control, count in counts.items() if count < MIN_SNAPSHOTS]
            if 4 * len(sparse) > len(counts):
                raise UserError(
                    f"at {where}, {self.symbol} = {sparse[0]:g} has {counts[sparse[0]]} snapshots, and error bars need "
                    f"at least {MIN_SNAPSHOTS} of each. Simulate a thousand or so at each of about ten values."
                )
            if sparse:
                self.notes.append(f"At {where}, {len(sparse)} values with under {MIN_SNAPSHOTS} states were left out.")
                is_kept = ~np.isin(own.controls, sparse)
                self.series[index] = own = Series(own.states.only(is_kept), own.controls[is_kept])
            if len(own.rows) < MIN_CONTROLS:
                raise UserError(
                    f"{where} has only {self.symbol} = {', '.join(f'{control:g}' for control in own.rows)}. Simulate "
                    "about ten values that reach into both phases, with most of them where the states change."
                )
            if len(own.rows) > MAX_CONTROLS:
                raise UserError(f"{where} has over {MAX_CONTROLS} control values. Round them, or set study.between.")


def _scanned(collections: list[States]) -> str:
    """The kind of value that varies."""
    known = [kind for kind in ("temperatures", "control") if all(kind in own.values for own in collections)]
    varied = [kind for kind in known if any(np.ptp(own.values[kind]) for own in collections)]
    if not known and (name := collections[-1].varied_setting):
        raise UserError(f"say what was scanned: data.control={name}, or data.temperatures={name} if that is T itself")
    if not known:
        raise UserError(
            "finding Tc needs temperatures, or what else was scanned: set data.temperatures or data.control, or name "
            "the files T=2.25"
        )
    if len(varied) > 1:
        pairs = np.unique(np.concatenate([np.c_[*map(own.values.get, varied)] for own in collections]), axis=0)
        if len(pairs) > len(np.unique(pairs[:, 1])):
            raise UserError("both the temperature and data.control vary. Name the files of one line through them.")
    return (varied or known)[-1]


def _series(states: States, kind: str, between: tuple[float, float] | None) -> Series:
    if states.has_repeats:
        raise UserError("finding Tc needs the states in their order, and cannot use data.counts. Repeat each row.")
    if (name := states.varied_setting) and kind == "temperatures":
        raise UserError(
            f"{name} differs among these states. If it was scanned, set data.control={name}. Otherwise "
            f"name the files of one {name}."
        )
    if between:
        controls, (low, high) = states.values[kind], sorted(between)
        if not (is_kept := (low <= controls) & (controls <= high)).any():
            raise UserError(f"study.between holds none of the values, from {controls.min():g} to {controls.max():g}")
        states = states.only(is_kept)
    # Files spell one value in several ways, as when one has single precision.
    controls = states.values[kind]
    values, index = np.unique(controls, return_inverse=True)
    is_new = np.diff(values, prepend=-np.inf) > 2e-7 * abs(values)
    return Series(states, values[is_new][np.cumsum(is_new) - 1][index])


def _has_open_edges(series: Series) -> bool:
    """Whether, along some axis, the last layer is tied to the first unlike any other layer is to the next."""
    samples = list(map(series.codes, series.sampled_rows(2**23).values()))
    for axis in range(1, 1 + len(series.shape)):
        means, variances = [], []
        for codes in samples:
            layers = np.moveaxis(codes, axis, 1).reshape(len(codes), codes.shape[axis], -1)
            agreement = (layers == np.roll(layers, -1, axis=1)).mean(axis=2)  # [snapshot, layer]
            excess = agreement[:, -1:] - agreement[:, :-1]
            means.append(excess.mean(axis=0))
            variances.append(excess.var(axis=0) * autocorrelation_time(excess) / len(excess))
        if (abs(np.mean(means, axis=0)) > 0.01 + 3 * np.sqrt(np.sum(variances, axis=0)) / len(samples)).all():
            return True
    return False
