"""Snapshots on a grid of temperatures, labelled by phase. Class 0 is ordered and class 1 disordered."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from spinbayes.data.base import Data, Problem, Split, share_out
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.physics.lattices import Lattice

MAX_SPINS = 2**32  # in a split


class PhaseData(Data):
    """Trains on T < ordered_below and T > disordered_above. The temperatures between form the `critical` split."""

    task = "phases"
    n_classes = 2
    size: int  # L
    critical_temperature: float
    lattice: Lattice = "square"
    coupling: float = 1.0

    def __init__(
        self,
        temperatures: Sequence[float],
        ordered_below: float,
        disordered_above: float,
        sizes: dict[str, int],
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(batch_size, seed)
        self.windows = (ordered_below, disordered_above)
        self.sizes = sizes
        if not ordered_below <= self.critical_temperature <= disordered_above:
            raise UserError(
                f"data.ordered_below={ordered_below:g} and data.disordered_above={disordered_above:g} must lie on "
                f"either side of the transition, which is at {self.critical_temperature:.4f}"
            )
        ordered = [t for t in temperatures if t < ordered_below]
        disordered = [t for t in temperatures if t > disordered_above]
        if not (ordered and disordered):
            raise UserError(
                f"training needs a temperature below data.ordered_below={ordered_below:g} and one above "
                f"data.disordered_above={disordered_above:g}; they run from {min(temperatures):g} "
                f"to {max(temperatures):g}"
            )
        self.away = ordered + disordered
        self.between = [t for t in temperatures if ordered_below <= t <= disordered_above]
        if self.between and sizes["critical"]:
            self.held_out = ("test", "critical")

    def snapshots(self, name: str, temperatures: list[float], counts: list[int]) -> np.ndarray:
        """For split `name`, counts[k] snapshots at temperatures[k], end to end: [snapshot, 1, L, L]."""
        raise NotImplementedError

    @cached_property
    def problem(self) -> Problem:
        """Known without a snapshot, so that whatever is too large is refused before any is simulated."""
        self._require_room("train", "val", *self.held_out)
        return Problem(self.task, (1, self.size, self.size), self.sizes["train"], self.n_classes)

    def _require_room(self, *names: str) -> None:
        counts, remedy = [self.sizes[name] for name in names], "Ask for fewer snapshots or a smaller lattice."
        if (n_spins := max(counts) * self.size**2) > MAX_SPINS:
            raise UserError(
                f"{max(counts):,} snapshots of {self.size**2:,} spins would take {n_spins / 2**30:,.0f} GB, and the "
                f"limit is {MAX_SPINS // 2**30} GB. {remedy}"
            )
        require_memory(sum(counts) * (1.25 * self.size**2 + 50), f"{sum(counts):,} snapshots", remedy)

    def load(self, name: str) -> Split:
        self._require_room(name)
        temperatures = self.between if name == "critical" else self.away
        counts = share_out(self.sizes[name], len(temperatures))
        if name != "critical" and min(counts) == 0:
            raise UserError(f"data.n_{name}={self.sizes[name]} is too few for {len(temperatures)} temperatures")
        of_row = torch.from_numpy(np.repeat(np.array(temperatures, float), counts))
        spins = torch.from_numpy(self.snapshots(name, temperatures, counts))
        return Split(spins, (of_row > self.critical_temperature).long(), of_row)
