"""`experiment=critical_point`: the study that follows the training of the network."""

import time
from typing import Annotated

from pydantic import Field
from tqdm import tqdm

from spinbayes.data.base import Data
from spinbayes.data.scans import ScanData
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.physics.collapse import MIN_SIZES
from spinbayes.tasks.results import Results
from spinbayes.tasks.transition_result import Transition
from spinbayes.tasks.transitions import DrawCount, OwnOrder, given_order, study_scan
from spinbayes.transitions.analysis import Analysis
from spinbayes.transitions.campaign import Campaign
from spinbayes.transitions.order import OrderParameter
from spinbayes.transitions.verdict import spell_sizes
from spinbayes.validation import checked

MAX_SITES = 2**21


class CriticalPoint:
    """A built-in model is simulated at the `sizes`, with the work of `snapshots` at each. Files bring their own."""

    data: ScanData

    @checked
    def __init__(
        self,
        sizes: list[Annotated[int, Field(ge=4, le=1_024)]],
        snapshots: Annotated[int, Field(ge=1_000, le=10_000_000)],
        draws: DrawCount,
        seed: int,
        order: OwnOrder | None = None,
        between: tuple[float, float] | None = None,
    ) -> None:
        self.sizes, self.snapshots, self.draws, self.seed = sorted(set(sizes)), snapshots, draws, seed
        self.own_order, self.between = order, between

    def prepare(self, source: Data) -> None:
        """Refuses before training what could not be analysed after it."""
        self.campaign = None
        if simulation := source.simulation:
            if len(self.sizes) < MIN_SIZES:
                raise UserError(
                    f"finding Tc needs at least {MIN_SIZES} lattice sizes, and has only {spell_sizes(self.sizes)}"
                )
            if self.sizes[-1] ** simulation.model.dimension > MAX_SITES:
                raise UserError(f"study.sizes reaches L = {self.sizes[-1]}, and a lattice may have {MAX_SITES:,} sites")
            if self.between and not 0 < min(self.between) < max(self.between):
                raise UserError("study.between needs two different, positive temperatures")
            for size in self.sizes:
                simulation.model.neighbours(size)
            self.campaign = Campaign(simulation.model, self.sizes, self.snapshots, simulation.sweeps, self.seed)
        self.data = ScanData.of(source, self.sizes[:MIN_SIZES], self.between)
        self.order = given_order(self.own_order, self.data.scan) if self.own_order else None

    def transition(self, method: Method | None = None) -> Transition:
        found = study_scan(self.data, self.order, method, self.draws, refine=self._simulate if self.campaign else None)
        found.notes += self.campaign.notes if self.campaign else []
        return found

    def report(self, method: Method) -> Results:
        start = time.perf_counter()
        results = self.transition(method).results()
        results.seconds["study"] = time.perf_counter() - start
        return results

    def _simulate(self, order: OrderParameter, pilot: Analysis) -> Analysis:
        assert self.campaign
        with tqdm(total=1, desc="Simulating", leave=False, disable=None, bar_format="{l_bar}{bar}| {remaining}") as bar:
            return self.campaign.run(order, pilot, lambda share: bar.update(min(share, 1 - bar.n)))
