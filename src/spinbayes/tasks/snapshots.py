"""Spin states with what is known of each: read from files, simulated, or handed over as arrays. No torch."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.measured import groups_of, require_whole_model
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.physics.exact import CRITICAL_TEMPERATURE
from spinbayes.physics.lattices import Lattice, neighbour_table
from spinbayes.physics.observables import energy_per_site, magnetisation
from spinbayes.physics.wolff import sample_chains
from spinbayes.reading.collection import read_collections
from spinbayes.reading.given import as_array, as_spins, as_values
from spinbayes.reading.states import States
from spinbayes.validation import checked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type OneOrMore[T] = Annotated[list[T], Field(min_length=1), BeforeValidator(lambda own: np.atleast_1d(own).tolist())]
_OPTION = re.compile(
    r"\bdata\.(?=(path|labels|temperatures|energies|spins|ignore|size|lattice|coupling|ordered_below|disordered_above)\b)"
)


def as_arguments(message: str) -> str:
    """In Python, a message that advises the option `data.size=4` should advise the argument `size=4`."""
    return _OPTION.sub("", message)


@contextmanager
def naming_arguments() -> Iterator[None]:
    """Applies `as_arguments` to any error."""
    try:
        yield
    except UserError as error:
        error.args = (as_arguments(str(error)),)
        raise


class Snapshots:
    """Spin states of one or more sizes. It prints as its headline.

    The attributes `spins`, `temperatures`, `energies` and `labels` are dictionaries by size, which is L for a lattice.
    Those that are not known are empty. `notes` says what was skipped or assumed in reading.

    Args:
        spins: ±1, 0/1 or booleans in [state, L, L], or [state, spin] with no lattice. For several sizes, a dictionary
            of such arrays by size. Keep the states of a Markov chain in their order.
        temperatures: [state], or one number for all; for several sizes, a dictionary like that of the spins.
        energies: of the whole state, [state]; likewise.
        labels: 0 for ordered and 1 for disordered, [state]; likewise.
        lattice, coupling: "square", "triangular" or "honeycomb", and J. They give the energies of a ferromagnet.

    >>> Snapshots({4: np.ones((10, 4, 4)), 6: np.zeros((10, 6, 6))}, temperatures=1.5)
    20 snapshots of 4 × 4, 6 × 6 spins at T = 1.5
    """

    critical_temperature: float | None = None  # the exact one, of a simulated model; only ever drawn for comparison

    @checked
    def __init__(
        self,
        spins: Any,
        temperatures: Any = None,
        energies: Any = None,
        labels: Any = None,
        *,
        lattice: Lattice | None = None,
        coupling: PositiveFloat | None = None,
    ) -> None:
        given = {"labels": labels, "temperatures": temperatures, "energies": energies}
        known = {kind: values for kind, values in given.items() if values is not None}
        if isinstance(spins, Mapping):
            collections = [_states(spins[key], _entries(known, key), key) for key in spins]
        else:
            collections = [_states(spins, known, None)]
        with naming_arguments():
            self._hold(collections, lattice, coupling)

    @classmethod
    def of_states(cls, collections: list[States], lattice: Lattice | None, coupling: float | None) -> Self:
        """From what a reader gives, which has been checked."""
        snapshots = cls.__new__(cls)
        snapshots._hold(collections, lattice, coupling)
        return snapshots

    def _hold(self, collections: list[States], lattice: Lattice | None, coupling: float | None) -> None:
        require_whole_model(lattice, coupling)
        self.by_size = {states.shape[0]: states for states in sorted(collections, key=lambda own: own.shape[0])}
        if not collections or len(self.by_size) < len(collections):
            shapes = [states.shape for states in collections]
            raise UserError(f"expected one set of states for each size, and got the shapes {shapes}")
        self.lattice, self.coupling, self.notes = lattice, coupling, collections[0].notes

    @property
    def sizes(self) -> list[int]:
        return list(self.by_size)

    @cached_property
    def spins(self) -> dict[int, np.ndarray]:
        """int8 ±1, [state, ...]. Until they are asked for, they take a bit each."""
        count = sum(len(states) * states.n_spins for states in self.by_size.values())
        require_memory(count, f"{count:,} spins", "Read fewer files.")
        return {size: states.spins(slice(None)) for size, states in self.by_size.items()}

    @property
    def temperatures(self) -> dict[int, np.ndarray]:
        return self._values("temperatures")

    @property
    def energies(self) -> dict[int, np.ndarray]:
        return self._values("energies")

    @property
    def labels(self) -> dict[int, np.ndarray]:
        return {size: labels.astype(np.int64) for size, labels in self._values("labels").items()}

    def _values(self, kind: str) -> dict[int, np.ndarray]:
        return {size: states.values[kind] for size, states in self.by_size.items() if kind in states.values}

    def __len__(self) -> int:
        return sum(map(len, self.by_size.values()))

    def __repr__(self) -> str:
        shapes = ", ".join(" × ".join(map(str, states.shape)) for states in self.by_size.values())
        headline = f"{len(self):,} snapshot{'s' * (len(self) != 1)} of {shapes} spins"
        if self.temperatures:
            grid = np.unique(np.concatenate(list(self.temperatures.values())))
            span = f"{len(grid):,} temperatures from {grid[0]:g} to {grid[-1]:g}"
            headline += f" at {span}" if len(grid) > 1 else f" at T = {grid[0]:g}"
        if extras := [kind for kind in ("energies", "labels") if self._values(kind)]:
            headline += f", with {' and '.join(extras)}"
        return "\n".join([headline, *self.notes])

    def plot(self) -> Figure:
        """A few states of the largest size and, where temperatures are known, each size's |m| against them."""
        from spinbayes.figures.snapshots import EXAMPLES, snapshot_overview

        largest = self.by_size[self.sizes[-1]]
        temperatures = largest.values.get("temperatures")
        order = np.arange(len(largest)) if temperatures is None else np.argsort(temperatures, kind="stable")
        rows = order[np.linspace(0, len(order) - 1, min(EXAMPLES, len(order))).round().astype(int)]
        titles = [f"state {row}" if temperatures is None else f"$T$ = {temperatures[row]:.4g}" for row in rows]
        curves = {
            size: np.array([(own.temperature, np.abs(magnetisation(own.spins)).mean()) for own in groups_of(states)])
            for size, states in self.by_size.items()
            if temperatures is not None
        }
        return snapshot_overview(largest.spins(rows), titles, curves)


def _entries(known: dict[str, Any], size: Any) -> dict[str, Any]:
    """Of each dictionary by size. Anything else serves every size."""
    for kind, values in known.items():
        if isinstance(values, Mapping) and size not in values:
            raise UserError(f"expected {kind} for every size of the spins, and there are none for {size}")
    return {kind: values[size] if isinstance(values, Mapping) else values for kind, values in known.items()}


def _states(spins: Any, known: dict[str, Any], size: Any) -> States:
    array = as_spins(spins)
    shape = tuple(side for side in array.shape[1:] if side > 1) or (1,)
    if isinstance(size, int | np.integer) and shape == (size**2,):
        shape = (int(size), int(size))
    if size is not None and size != shape[0]:
        raise UserError(f"expected spins[{size!r}] to be of that size, as (states, L, L), and got {array.shape}")
    if "temperatures" in known and not as_array(known["temperatures"], "temperatures").ndim:
        known = known | {"temperatures": np.full(len(array), float(known["temperatures"]))}
    values = {kind: as_values(own, kind, len(array)) for kind, own in known.items()}
    return States.of_spins(array, shape, values)


@checked
def read_snapshots(
    path: str | Path,
    *,
    labels: str | Path | None = None,
    temperatures: str | Path | None = None,
    energies: str | Path | None = None,
    spins: str | None = None,
    ignore: OneOrMore[str] | tuple[()] = (),
    size: PositiveInt | None = None,
    lattice: Lattice | None = None,
    coupling: PositiveFloat | None = None,
    square: bool | None = None,
) -> Snapshots:
    """Reads the files that `data=files` reads.

    Args:
        path: a file, a folder or a glob, of `.npy`, `.npz`, HDF5 or text.
        labels, temperatures, energies: each a file, or the name of an array or column. Temperatures otherwise come
            from names such as `T=2.25`.
        spins: the array with the spins, where a file holds several.
        ignore: columns to leave out.
        size: L, where the layout leaves it open.
        lattice, coupling: as in `Snapshots`.
        square: True insists on L × L states, and False takes each row as a state. By default they are L × L if they
            can be.

    >>> np.save("T=2.5.npy", np.ones((30, 16)))
    >>> snapshots = read_snapshots("T=*.npy")
    >>> snapshots, snapshots.spins[4].shape
    (30 snapshots of 4 × 4 spins at T = 2.5, (30, 4, 4))
    """
    given = {"labels": labels, "temperatures": temperatures, "energies": energies}
    sources = {kind: str(source) for kind, source in given.items() if source}
    with naming_arguments():
        require_whole_model(lattice, coupling)
        collections = read_collections(str(path), sources, spins, tuple(ignore), size, square)
        return Snapshots.of_states(collections, lattice, coupling)


@checked
def simulate(
    size: OneOrMore[Annotated[int, Field(ge=3, le=1_024)]],
    temperatures: OneOrMore[PositiveFloat],
    n: PositiveInt = 1_000,
    *,
    lattice: Lattice = "square",
    coupling: PositiveFloat = 1.0,
    sweeps: PositiveFloat = 3.0,
    seed: NonNegativeInt = 0,
) -> Snapshots:
    """Equilibrium snapshots of the periodic 2D Ising ferromagnet, with their energies, by Wolff's cluster moves.

    Args:
        size: L, or several.
        temperatures: one or several. Each size and temperature has a Markov chain of its own.
        n: snapshots from each chain, so that `spins[L]` is [temperature × n, L, L].
        lattice: "square", "triangular" or "honeycomb".
        coupling: J.
        sweeps: flips of each spin between snapshots.
        seed: the result does not depend on the number of threads.

    >>> simulate([8, 12], [2.0, 2.3, 2.6], n=50)
    300 snapshots of 8 × 8, 12 × 12 spins at 3 temperatures from 2 to 2.6, with energies
    """
    tables = {side: neighbour_table(lattice, side) for side in size}
    count = n * len(temperatures)
    needed = count * (1.5 * max(tables) ** 2 + sum(side**2 / 8 + 50 for side in tables))
    require_memory(needed, f"{count * len(tables):,} snapshots", "Ask for fewer snapshots or a smaller lattice.")
    reduced, collections = [temperature / coupling for temperature in temperatures], []
    for side, neighbours in tables.items():
        chains = sample_chains(neighbours, reduced, [n] * len(reduced), [seed, side], sweeps)
        energies = [coupling * side**2 * energy_per_site(chain, neighbours) for chain in chains]
        values = {"temperatures": np.repeat(temperatures, n), "energies": np.concatenate(energies)}
        bits = np.concatenate([np.packbits(chain > 0, axis=1) for chain in chains])
        collections.append(States(bits, (side, side), values))
    snapshots = Snapshots.of_states(collections, lattice, coupling)
    snapshots.critical_temperature = coupling * CRITICAL_TEMPERATURE[lattice]
    return snapshots
