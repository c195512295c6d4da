"""The user's own spin configurations."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.base import Data, Split, digest
from spinbayes.data.measured import Group, groups_of, require_whole_model
from spinbayes.data.splitters import SPLITTERS, Rows, checked_windows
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
        require_whole_model(lattice, coupling)
        self.windows = checked_windows(ordered_below, disordered_above)
        self.splitter = splitter = SPLITTERS[task](self.windows, test_share, seed, evaluating)
        super().__init__(batch_size or splitter.batch_size, seed)
        self.task, self.n_classes, self.several_sizes = task, splitter.n_classes, several_sizes
        self.lattice, self.coupling = lattice, coupling
        given = {"labels": labels, "temperatures": temperatures, "energies": energies}
        sources = {kind: source for kind, source in given.items() if source}
        splitter.check(sources)
        self.collections = read_collections(path, sources, spins, ignore, size, splitter.square)
        self.notes = self.collections[0].notes

    @cached_property
    def states(self) -> States:
        if len(self.collections) > 1 and not self.several_sizes:
            sizes = ", ".join(" × ".join(map(str, own.shape)) for own in self.collections)
            raise UserError(f"data.path has states of several sizes ({sizes}). Name the files of one size.")
        return self.collections[-1]

    @property
    def has_validation(self) -> bool:
        return "val" in self.rows

    @property
    def held_out(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in ("test", "critical") if len(self.rows.get(name, ())))

    @cached_property
    def rows(self) -> Rows:
        return self.splitter.rows(self.states)

    def resolved_options(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size}

    def digests(self, names: Iterable[str]) -> dict[str, str]:
        """Also of every size and every value that was read, exactly. How the files spell them does not count."""
        arrays = (array for states in self.collections for array in (states.bits, *states.values.values()))
        return super().digests(names) | {"files": digest(arrays)}

    def groups(self) -> Iterator[Group]:
        """Of the size that the splits come from."""
        return groups_of(self.states)

    def load(self, name: str) -> Split:
        states, rows = self.states, self.rows[name]
        require_memory(len(states) * states.n_spins, f"{len(states):,} states", "Name fewer files.")
        inputs, targets = self.splitter.inputs_and_targets(states, name, rows)
        others = targets, states.column("temperatures", rows), rows
        return Split(torch.from_numpy(inputs), *(None if own is None else torch.from_numpy(own) for own in others))
