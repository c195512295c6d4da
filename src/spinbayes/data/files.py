"""The user's own spin configurations."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import Data, Split, digest
from spinbayes.data.measured import Group, by_temperature
from spinbayes.data.simulation import to_spins
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.physics.lattices import Lattice
from spinbayes.reading.collection import read_collections
from spinbayes.reading.states import States
from spinbayes.validation import checked

Share = Annotated[float, Field(ge=0, lt=0.5)]
Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class Files(Data):
    """Nothing is assumed of the model behind the states: labels come from the user, or from the user's windows.

    With `evaluating`, every state is a test state and labels are optional. With `several_sizes`, the splits come from
    the largest size.
    """

    keeps_held_out = True

    @checked
    def __init__(
        self,
        path: Name,
        task: Literal["phases", "energies", "snapshots"],
        labels: Name | None = None,
        temperatures: Name | None = None,
        energies: Name | None = None,
        ordered_below: PositiveFloat | None = None,
        disordered_above: PositiveFloat | None = None,
        spins: Name | None = None,
        ignore: tuple[Name, ...] = (),
        size: PositiveInt | None = None,
        lattice: Lattice | None = None,
        coupling: PositiveFloat | None = None,
        test_share: Share = 0.1,
        batch_size: PositiveInt | None = None,
        seed: NonNegativeInt = 0,
        evaluating: bool = False,
        several_sizes: bool = False,
    ) -> None:
        super().__init__(batch_size or (128 if task == "phases" else 4_096), seed)
        self.task, self.n_classes = task, 2 if task == "phases" else 0
        self.lattice, self.coupling, self.test_share, self.evaluating = lattice, coupling, test_share, evaluating
        self.several_sizes = several_sizes
        if (lattice is None) != (coupling is None):
            raise UserError("give both data.lattice and data.coupling, or neither")
        if (ordered_below is None) != (disordered_above is None):
            raise UserError("give both data.ordered_below and data.disordered_above, or neither")
        if ordered_below and disordered_above:
            if ordered_below > disordered_above:
                raise UserError("data.ordered_below cannot be higher than data.disordered_above")
            self.windows = (ordered_below, disordered_above)
        if task == "energies" and not energies and not evaluating:
            raise UserError("data.task=energies needs data.energies")
        given = {"labels": labels, "temperatures": temperatures, "energies": energies}
        sources = {kind: source for kind, source in given.items() if source}
        self.collections = read_collections(path, sources, spins, ignore, size, square=task == "phases")
        self.notes = self.collections[0].notes

    @cached_property
    def states(self) -> States:
        if len(self.collections) > 1 and not self.several_sizes:
            sizes = ", ".join(" × ".join(map(str, own.shape)) for own in self.collections)
            raise UserError(f"data.path has states of several sizes ({sizes}). Name the files of one size.")
        return self.collections[-1]

    @property
    def held_out(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in ("test", "critical") if len(self.rows.get(name, ())))

    @cached_property
    def labels(self) -> np.ndarray | None:
        values = self.states.values
        if self.windows and "temperatures" not in values:
            raise UserError("data.ordered_below needs temperatures: set data.temperatures, or name the files T=2.25")
        if "labels" in values:
            return values["labels"].astype(np.int64)
        return (values["temperatures"] > self.windows[1]).astype(np.int64) if self.windows else None

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """The rows of each split, in the files' order."""
        rows = np.arange(len(self.states.bits))
        if self.task == "phases":
            return self._phase_rows(rows)
        if self.task == "snapshots" and len(np.unique(self.states.values.get("temperatures", []))) > 1:
            raise UserError("snapshots give J/T, so they must share one temperature; these have several")
        if self.evaluating:
            return {"test": rows}
        tested = self._positions(len(rows)) < self.test_share
        if len(rows) - tested.sum() < 3 or math.prod(self.states.shape) < 2:
            raise UserError(f"{len(rows)} states of {math.prod(self.states.shape)} spins are too few to fit couplings")
        return {"train": rows[~tested], "test": rows[tested]}

    def _phase_rows(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        labels, temperatures = self.labels, self.states.values.get("temperatures", np.zeros(len(rows)))
        low, high = self.windows or (np.inf, -np.inf)
        between = (low <= temperatures) & (temperatures <= high)
        if self.evaluating:
            return {"test": rows[~between], "critical": rows[between]}
        if labels is None:
            raise UserError("data.task=phases needs data.labels, or data.ordered_below and data.disordered_above")
        position = np.full(len(rows), np.nan)
        for label, phase in enumerate(["ordered", "disordered"]):
            own = rows[(labels == label) & ~between]
            if not len(own):
                span = f" The temperatures run from {temperatures.min():g} to {temperatures.max():g}."
                raise UserError(f"no state is {phase}, and training needs both phases.{span if self.windows else ''}")
            position[own[np.argsort(temperatures[own], kind="stable")]] = self._positions(len(own))
        share = self.test_share
        parts = {
            "test": position < share,
            "val": abs(position - 1.5 * share) < share / 2,
            "train": position >= 2 * share,
        }
        if empty := [name for name, part in parts.items() if not part.any()]:
            raise UserError(f"{len(rows)} states at data.test_share={share:g} leave none for the {empty[0]} split")
        return {name: rows[part] for name, part in parts.items()} | {"critical": rows[between]}

    def _positions(self, count: int) -> np.ndarray:
        """A number in [0, 1) for each row, which decides its split.

        Neighbouring rows may be correlated, so they move in blocks. Steps of the golden ratio spread the blocks
        evenly, so every stretch of a sorted file reaches every split.
        """
        block = np.arange(count) // np.clip(count // 200, 1, 100)
        return (np.random.default_rng(self.seed).random() + block * (math.sqrt(5) - 1) / 2) % 1

    def resolved_options(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size}

    def digests(self, *args: Any) -> dict[str, str]:
        """Also of every size and every value that was read, exactly. How the files spell them does not count."""
        arrays = (array for states in self.collections for array in (states.bits, *states.values.values()))
        return super().digests(*args) | {"files": digest(arrays)}

    def groups(self, states: States | None = None) -> Iterator[Group]:
        """Of the size that the splits come from, unless `states` is another of the `collections`."""
        states = states or self.states
        values, rows = states.values, np.arange(len(states.bits))
        unknown = ((None, own) for own in np.array_split(rows, 1 + len(rows) // 10_000))
        for temperature, own in by_temperature(values["temperatures"]) if "temperatures" in values else unknown:
            spins = to_spins(states.bits[own], math.prod(states.shape)).reshape(-1, *states.shape)
            yield Group(temperature, spins, *(values[k][own] if k in values else None for k in ("labels", "energies")))

    def load(self, name: str) -> Split:
        states, rows = self.states, self.rows[name]
        n_spins = math.prod(states.shape)
        require_memory(len(states.bits) * n_spins, f"{len(states.bits):,} states", "Name fewer files.")
        spins = torch.from_numpy(to_spins(states.bits[rows], n_spins))

        def column(values: np.ndarray | None) -> torch.Tensor | None:
            return None if values is None else torch.from_numpy(values[rows])

        temperatures, energies = column(states.values.get("temperatures")), column(states.values.get("energies"))
        if self.task == "phases":
            labels = None if name == "critical" and "labels" not in states.values else column(self.labels)
            return Split(spins.view(-1, 1, *states.shape), labels, temperatures, torch.from_numpy(rows))
        if name == "train" and self.task == "energies" and energies is not None and energies.std() == 0:
            raise UserError(f"every energy is {energies[0]:g}, which says nothing of the couplings")
        return Split(spins, energies if self.task == "energies" else spins, temperatures, torch.from_numpy(rows))
