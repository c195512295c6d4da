"""`experiment=critical_point`: Tc and ν from the order parameter that a trained network has learned."""

from collections.abc import Callable, Iterable
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from tqdm import tqdm

from spinbayes.data.base import Data, share_out
from spinbayes.data.files import Files
from spinbayes.data.ising2d import Ising2D
from spinbayes.data.measured import Group
from spinbayes.errors import UserError
from spinbayes.figures.scaling import cumulant_curves, extrapolation
from spinbayes.methods.base import Method
from spinbayes.nets.periodic import Periodic
from spinbayes.physics.lattices import neighbour_table
from spinbayes.physics.observables import magnetisation
from spinbayes.physics.reweighting import Curve, Run, cumulant_curve, reach
from spinbayes.physics.scaling import MIN_SIZES, Scaling, crossing, scale
from spinbayes.physics.wolff import sample_chains
from spinbayes.tasks.results import Results
from spinbayes.validation import checked

PILOT_TEMPERATURES = 12
PILOT_SNAPSHOTS = 3_000
SPINS_PER_CHAIN = 2**26  # longer runs are cut into chains, two of which are in memory at a time
SIDE_SHARE = 0.15  # of a size's snapshots, taken on each side of the pilot's estimate

Measure = Callable[[Group], np.ndarray]  # → order parameters, [variant, snapshot]


def _magnetisation(group: Group) -> np.ndarray:
    return magnetisation(group.spins)[None]


class CriticalPoint:
    """For simulated data it takes `snapshots` snapshots at each of the `sizes`. The user's files bring their own."""

    @checked
    def __init__(
        self,
        sizes: list[Annotated[int, Field(ge=8, le=1_024)]],
        snapshots: Annotated[int, Field(ge=1_000, le=10_000_000)],
        draws: Annotated[int, Field(ge=1, le=200)],
        seed: int,
    ) -> None:
        self.sizes, self.snapshots, self.draws, self.seed = sorted(set(sizes)), snapshots, draws, seed
        self.generator = np.random.default_rng(seed)

    def check(self, method: Method, data: Data) -> None:
        """Refuses before training what could not be analysed after it."""
        if not isinstance(method.model.network.module, Periodic):
            raise UserError("experiment=critical_point needs net=periodic, which takes every lattice size")
        if isinstance(data, Files):
            self.sizes = [states.shape[0] for states in data.collections]
            if "temperatures" not in data.states.values:
                raise UserError("finding Tc needs temperatures: set data.temperatures, or name the files T=2.25")
        elif isinstance(data, Ising2D):
            for size in self.sizes:
                neighbour_table(data.lattice, size)
        else:
            raise UserError("experiment=critical_point needs several sizes, from data=ising2d or data=files")
        if len(self.sizes) < MIN_SIZES:
            raise UserError(
                f"finding Tc needs at least {MIN_SIZES} lattice sizes, to tell how far the extrapolation can be "
                f"trusted, and has only L = {', '.join(map(str, self.sizes))}"
            )

    def report(self, results: Results, method: Method, data: Data) -> None:
        def measure(group: Group) -> np.ndarray:
            """m, and then the network's output under each draw, measured from its output for no spins at all."""
            spins = torch.from_numpy(group.spins).unsqueeze(1)
            torch.manual_seed(self.seed)  # every size and temperature meets the same draws
            outputs = method.draws(torch.cat([torch.zeros_like(spins[:1]), spins]), self.draws)[..., 0].numpy()
            return np.vstack([_magnetisation(group), outputs[:, 1:] - outputs[:, :1]])

        if isinstance(data, Ising2D):
            estimate = self._pilot(data)
            curves = {
                size: self._curve(data, self._around(data, size, estimate, self.snapshots), measure)
                for size in tqdm(self.sizes, "Simulating sizes", leave=False, disable=None)
            }
        else:
            assert isinstance(data, Files)
            curves = {own.shape[0]: self._curve(data, data.groups(own), measure) for own in data.collections}
            if "energies" not in data.states.values and not data.lattice:
                results.notes.append(
                    "With no data.energies, nor data.lattice and data.coupling, the curves are interpolated between "
                    "the temperatures and not reweighted."
                )
        learned = {size: curve.of(slice(1, None)) for size, curve in curves.items()}
        network = scale(learned)
        fits = {"network": network}
        try:
            fits["Binder"] = scale({size: curve.of(slice(1)) for size, curve in curves.items()})
        except UserError as error:
            results.warnings.append(f"The magnetisation gives no Binder estimate: {error}")
        _record(results, fits, data.critical_temperature)
        results.tables["cumulants"] = _table(curves)
        results.draw("cumulants", cumulant_curves(learned, network, data.critical_temperature))
        results.draw("extrapolation", extrapolation(self.sizes, fits, data.critical_temperature))

    def _curve(self, data: Data, groups: Iterable[Group], measure: Measure) -> Curve:
        parts: dict[float, list[tuple[np.ndarray, np.ndarray | None]]] = {}
        for group in groups:
            assert group.temperature is not None
            parts.setdefault(group.temperature, []).append((measure(group), group.energy(data.lattice, data.coupling)))
        runs = []
        for temperature, own in parts.items():
            orders, energies = zip(*own, strict=True)
            runs.append(Run(temperature, np.hstack(orders), None if energies[0] is None else np.hstack(energies)))
        return cumulant_curve(runs, self.generator)

    def _pilot(self, data: Ising2D) -> float:
        """A rough Tc, from small sizes across the untrained range and then from larger ones near that first guess."""
        assert data.windows
        temperatures = np.linspace(0.95 * data.windows[0], 1.05 * data.windows[1], PILOT_TEMPERATURES)
        scan: dict[float, int] = dict.fromkeys(temperatures, PILOT_SNAPSHOTS)
        small, large = self.sizes[0], self.sizes[-1]
        guess, _ = crossing(
            *(self._curve(data, self._simulate(data, size, scan), _magnetisation) for size in (small, 2 * small))
        )
        if large > 2 * small:
            groups = (self._around(data, size, guess, 2 * PILOT_SNAPSHOTS) for size in (small, large))
            guess, _ = crossing(*(self._curve(data, own, _magnetisation) for own in groups))
        return guess

    def _around(self, data: Ising2D, size: int, centre: float, count: int) -> Iterable[Group]:
        """Snapshots at `centre`, and on each side as far off as those can be reweighted."""
        (probe,) = self._simulate(data, size, {centre: 300}, chains=1)
        energies = probe.energy(data.lattice, data.coupling)
        assert energies is not None
        step, side = reach(centre, energies), int(SIDE_SHARE * count)
        return self._simulate(data, size, {centre - step: side, centre: count - 2 * side, centre + step: side})

    def _simulate(self, data: Ising2D, size: int, counts: dict[float, int], chains: int = 2) -> Iterable[Group]:
        neighbours = neighbour_table(data.lattice, size)
        for temperature, count in counts.items():
            for own in share_out(count, 1 + count * size**2 // (chains * SPINS_PER_CHAIN)):
                seed = self.generator.integers(2**62, size=1).tolist()
                reduced = [temperature / data.coupling] * chains
                for spins in sample_chains(neighbours, reduced, share_out(own, chains), seed, data.sweeps):
                    yield Group(temperature, spins.reshape(-1, size, size))


def _record(results: Results, fits: dict[str, Scaling], exact: float | None) -> None:
    for name, fit in fits.items():
        prefix = "" if name == "network" else "binder_"
        for key, estimate in {f"{prefix}tc": fit.tc, f"{prefix}nu": fit.nu}.items():
            errors = {f"{source}_sd": sd for source, sd in estimate._asdict().items() if source != "mean"}
            values = estimate.summary()._asdict() | errors
            results.metrics |= {f"{key}/{part}": float(value) for part, value in values.items()}
    if exact:
        results.metrics["tc/exact"] = exact


def _table(curves: dict[int, Curve]) -> pd.DataFrame:
    def columns(name: str, curve: Curve) -> dict[str, np.ndarray]:
        return {name: curve.cumulant.mean(axis=0), f"{name}_sd": curve.resampled.mean(axis=1).std(axis=0)}

    return pd.concat(
        pd.DataFrame(
            {"size": size, "temperature": curve.temperatures}
            | columns("network", curve.of(slice(1, None)))
            | columns("binder", curve.of(slice(1)))
        )
        for size, curve in curves.items()
    )
