"""The models beyond the plane Ising one. They bring no labels, so `net=order` learns their phases from a scan."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import Data, Split
from spinbayes.errors import UserError
from spinbayes.physics.lattices import Lattice
from spinbayes.physics.models import Coupling, SpinModel
from spinbayes.reading.layout import StateCount
from spinbayes.transitions.pilot import Simulation
from spinbayes.validation import checked


class Simulated(Data):
    """Potts's model of `q` states, or with no `q` Ising's."""

    task = "phases"

    @checked
    def __init__(
        self,
        size: Annotated[int, Field(ge=3, le=1_024)],
        lattice: Lattice,
        coupling: Coupling = 1.0,
        q: StateCount | None = None,
        temperatures: Annotated[list[PositiveFloat], Field(min_length=2)] | None = None,
        sweeps: PositiveFloat = 3.0,
        batch_size: PositiveInt = 128,
        seed: NonNegativeInt = 0,
    ) -> None:
        super().__init__(batch_size, seed)
        self.simulation = Simulation(SpinModel(lattice, coupling, q), size, sweeps, tuple(temperatures or ()))

    def load(self, name: str) -> Split:
        raise UserError("data=ising3d and data=potts have no labels, and need net=order")
