"""The 2D Ising model, simulated on demand."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import data_root
from spinbayes.data.measured import Group
from spinbayes.data.phases import PhaseData
from spinbayes.data.simulation import cached_chains
from spinbayes.physics.exact import CRITICAL_TEMPERATURE
from spinbayes.physics.lattices import PlaneLattice
from spinbayes.physics.models import Coupling, SpinModel
from spinbayes.reading.states import rows_by_value
from spinbayes.transitions.pilot import Simulation
from spinbayes.validation import checked

# The default grid is 1, 2, … 15 of these steps times J. The 8th to the 10th are its critical region.
TEMPERATURE_STEP = {"square": 0.25, "triangular": 0.4, "honeycomb": 0.165}


class Ising2D(PhaseData):
    """Every split, at every temperature, comes from a chain of its own."""

    @checked
    def __init__(
        self,
        size: Annotated[int, Field(ge=3, le=1024)] = 40,
        lattice: PlaneLattice = "square",
        coupling: Coupling = 1.0,
        temperatures: Annotated[list[PositiveFloat], Field(min_length=2)] | None = None,
        ordered_below: PositiveFloat | None = None,
        disordered_above: PositiveFloat | None = None,
        n_train: PositiveInt = 20_000,
        n_val: PositiveInt = 5_000,
        n_test: PositiveInt = 5_000,
        n_critical: NonNegativeInt = 3_000,
        sweeps: PositiveFloat = 3.0,
        batch_size: PositiveInt = 128,
        seed: NonNegativeInt = 0,
        root: str | None = None,
    ) -> None:
        self.size, self.lattice, self.coupling, self.sweeps = size, lattice, coupling, sweeps
        self.model = SpinModel(lattice, coupling)
        self.model.neighbours(size)  # refuses a lattice that cannot be simulated
        given_windows = (ordered_below, disordered_above) if ordered_below and disordered_above else None
        self.simulation = Simulation(self.model, size, sweeps, tuple(temperatures or ()), given_windows)
        self.root = data_root(root)
        self.critical_temperature = abs(coupling) * CRITICAL_TEMPERATURE[lattice]
        grid = [round(k * TEMPERATURE_STEP[lattice] * abs(coupling), 10) for k in range(1, 16)]
        sizes = {"train": n_train, "val": n_val, "test": n_test, "critical": n_critical}
        super().__init__(
            sorted(set(temperatures or grid)),
            ordered_below or grid[7],
            disordered_above or grid[9],
            sizes,
            batch_size,
            seed,
        )

    @classmethod
    def only_reads(cls, root: Path, options: dict[str, Any]) -> bool:
        return False

    def resolved_options(self) -> dict[str, Any]:
        assert self.windows
        windows = dict(zip(["ordered_below", "disordered_above"], self.windows, strict=True))
        return {"temperatures": sorted(self.away + self.between)} | windows

    def groups(self) -> Iterator[Group]:
        """Only the splits that are loaded already, and of those the largest at each temperature."""
        found = {}
        for split in sorted(self._splits.values(), key=len):
            assert split.temperatures is not None
            for temperature, rows in rows_by_value(split.temperatures.numpy()):
                found[temperature] = split.inputs[rows[0] : rows[-1] + 1, 0].numpy()
        return (Group(temperature, found[temperature]) for temperature in sorted(found))

    def snapshots(self, name: str, temperatures: list[float], counts: list[int]) -> np.ndarray:
        seed = [self.seed, self.size, *name.encode()]
        spins = cached_chains(self.root, self.model, self.size, temperatures, counts, seed, self.sweeps)
        return spins.reshape(-1, 1, self.size, self.size)
