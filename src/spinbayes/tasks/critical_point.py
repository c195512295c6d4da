"""`experiment=critical_point`: which snapshots a run measures to find Tc and ν, and what it reports of them."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import Field
from tqdm import tqdm

from spinbayes.data.base import Data, share_out
from spinbayes.data.files import Files
from spinbayes.data.ising2d import Ising2D
from spinbayes.data.measured import Group
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.nets.periodic import Periodic
from spinbayes.physics.lattices import neighbour_table
from spinbayes.physics.reweighting import Curve, reach
from spinbayes.physics.scaling import crossing
from spinbayes.physics.wolff import sample_chains
from spinbayes.tasks.results import Results
from spinbayes.tasks.snapshots import Snapshots
from spinbayes.tasks.transitions import (
    DrawCount,
    Measure,
    Transition,
    measure_magnetisation,
    measured_curve,
    order_parameters,
    require_scan,
    require_sizes,
)
from spinbayes.validation import checked

PILOT_TEMPERATURES = 12
PILOT_SNAPSHOTS = 3_000
SPINS_PER_CHAIN = 2**26  # longer runs are cut into chains, two of which are in memory at a time
SIDE_SHARE = 0.15  # of a size's snapshots, taken on each side of the pilot's estimate


def _snapshots_in(files: Files) -> Snapshots:
    return Snapshots.of_states(files.collections, files.lattice, files.coupling)


class CriticalPoint:
    """For simulated data it takes `snapshots` snapshots at each of the `sizes`. The user's files bring their own."""

    @checked
    def __init__(
        self,
        sizes: list[Annotated[int, Field(ge=8, le=1_024)]],
        snapshots: Annotated[int, Field(ge=1_000, le=10_000_000)],
        draws: DrawCount,
        seed: int,
    ) -> None:
        self.sizes, self.snapshots, self.draws, self.seed = sorted(set(sizes)), snapshots, draws, seed
        self.generator = np.random.default_rng(seed)

    def check(self, method: Method, data: Data) -> None:
        """Refuses before training what could not be analysed after it."""
        if not isinstance(method.model.network.module, Periodic):
            raise UserError("experiment=critical_point needs net=periodic, which takes every lattice size")
        if isinstance(data, Files):
            require_scan(_snapshots_in(data))
        elif isinstance(data, Ising2D):
            for size in self.sizes:
                neighbour_table(data.lattice, size)
            require_sizes(self.sizes)
        else:
            raise UserError("experiment=critical_point needs several sizes, from data=ising2d or data=files")

    def report(self, results: Results, method: Method, data: Data) -> None:
        measure = order_parameters(method, self.draws, self.seed)
        if isinstance(data, Ising2D):
            estimate = self._pilot(data)
            curves = {
                size: self._curve(data, self._around(data, size, estimate, self.snapshots), measure)
                for size in tqdm(self.sizes, "Simulating sizes", leave=False, disable=None)
            }
            transition = Transition(curves, data.critical_temperature)
        else:
            assert isinstance(data, Files)
            transition = Transition.of_snapshots(_snapshots_in(data), measure, self.generator)
        results.notes += transition.notes
        results.warnings += [warning for warning in transition.warnings if warning not in results.warnings]
        results.metrics |= transition.metrics
        results.tables["cumulants"] = transition.cumulants
        results.draw("cumulants", transition.plot())
        results.draw("extrapolation", transition.plot_extrapolation())

    def _curve(self, data: Data, groups: Iterable[Group], measure: Measure = measure_magnetisation) -> Curve:
        return measured_curve(groups, measure, data.lattice, data.coupling, self.generator)

    def _pilot(self, data: Ising2D) -> float:
        """A rough Tc, from small sizes across the untrained range and then from larger ones near that first guess."""
        assert data.windows
        temperatures = np.linspace(0.95 * data.windows[0], 1.05 * data.windows[1], PILOT_TEMPERATURES)
        scan: dict[float, int] = dict.fromkeys(temperatures, PILOT_SNAPSHOTS)
        small, large = self.sizes[0], self.sizes[-1]
        guess, _ = crossing(*(self._curve(data, self._simulate(data, size, scan)) for size in (small, 2 * small)))
        if large > 2 * small:
            groups = (self._around(data, size, guess, 2 * PILOT_SNAPSHOTS) for size in (small, large))
            guess, _ = crossing(*(self._curve(data, own) for own in groups))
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
