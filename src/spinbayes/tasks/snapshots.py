"""Spin states with what is known of each: read from files, simulated, or handed over as arrays. No torch."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from spinbayes.data.measured import groups_of, require_whole_model
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.physics.exact import critical_temperature
from spinbayes.physics.lattices import Lattice
from spinbayes.physics.models import Coupling, SpinModel
from spinbayes.physics.observables import magnetisation
from spinbayes.physics.wolff import sample_chains
from spinbayes.reading.account import headline
from spinbayes.reading.collection import read_collections
from spinbayes.reading.given import as_array, as_states, as_values
from spinbayes.reading.layout import Layout, StateCount, Text
from spinbayes.reading.states import States
from spinbayes.reading.words import sides
from spinbayes.transitions.pilot import simulated_states
from spinbayes.transitions.scan import Boundary
from spinbayes.validation import checked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type OneOrMore[T] = Annotated[list[T], Field(min_length=1), BeforeValidator(lambda own: np.atleast_1d(own).tolist())]
_ARGUMENTS = {*Layout.__dataclass_fields__, "path", "lattice", "coupling", "ordered_below", "disordered_above"}
_ARGUMENTS |= {"boundary", "columns", "order", "between"}
_OPTION = re.compile(r"""'?\b(?:data|study)\.(\w+)(?:=(\[[^]]*]|"[^"]*"|[\w*/-]+(?:\.\w+)*))?'?""")


def as_arguments(message: str) -> str:
    """In Python, a message that advises the option `data.axes=[y,x]` should advise the argument `axes=["y", "x"]`."""

    def literal(word: str) -> str:
        is_plain = re.fullmatch(r'-?[\d.]+(e[+-]?\d+)?|".*"|…', word)
        return word if is_plain else word.title() if word in ("true", "false") else f'"{word}"'

    def argument(match: re.Match[str]) -> str:
        key, value = match.groups()
        if key not in _ARGUMENTS:
            return match[0]
        if value and value.startswith("["):
            return f"{key}=[{', '.join(map(literal, value[1:-1].split(',')))}]"
        return f"{key}={literal(value)}" if value else key

    return _OPTION.sub(argument, message)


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

    The attributes `spins`, `temperatures`, `energies`, `labels`, `control`, `counts` and `names` are dictionaries by
    size, which is a state's first side. Those that are not known are empty. `notes` says what was skipped or assumed.

    Args:
        spins: ±1, 0/1 or booleans, or whole numbers for more states, in [state, *lattice] with one to three axes.
            Missing sites are masked or NaN. For several sizes, a dictionary of such arrays by size. Keep the states of
            a Markov chain in their order.
        temperatures: [state], or one number for all; for several sizes, a dictionary like that of the spins.
        energies: of the whole state, [state]; likewise.
        labels: 0 for ordered and 1 for disordered, [state]; likewise.
        control: what was scanned, if not the temperature; like the temperatures.
        lattice, coupling: "square", "triangular", "honeycomb" or "cubic", and J. They give the energies of Ising's
            model, or of Potts's for more states.
        boundary: "periodic" or "open"; by default it is measured.
        q: the number of states of a site, where rare values leave it open.

    >>> Snapshots({4: np.ones((10, 4, 4)), 6: np.zeros((10, 6, 6))}, temperatures=1.5)
    20 snapshots of 4 × 4, 6 × 6 spins at T = 1.5
    """

    critical_temperature: float | None = None  # the exact one, of a simulated model; only ever drawn for comparison
    boundary: Boundary | None = None

    @checked
    def __init__(
        self,
        spins: Any,
        temperatures: Any = None,
        energies: Any = None,
        labels: Any = None,
        *,
        control: Any = None,
        lattice: Lattice | None = None,
        coupling: Coupling | None = None,
        boundary: Boundary | None = None,
        q: StateCount | None = None,
    ) -> None:
        self.boundary = boundary
        given = {"labels": labels, "temperatures": temperatures, "energies": energies, "control": control}
        known = {kind: values for kind, values in given.items() if values is not None}
        if isinstance(spins, Mapping):
            collections = [_states(spins[key], _entries(known, key), key, q) for key in spins]
        else:
            collections = [_states(spins, known, None, q)]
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
        self.lattice, self.coupling = lattice, coupling
        self.notes: list[str] = []

    @property
    def sizes(self) -> list[int]:
        return list(self.by_size)

    @cached_property
    def spins(self) -> dict[int, np.ndarray]:
        """int8 [state, ...]: ±1, or from 0 where a site has more states. Any missing values are masked."""
        count = sum(len(states) * states.n_spins for states in self.by_size.values())
        require_memory(count, f"{count:,} spins", "Read fewer files.")
        return {size: states.array(slice(None)) for size, states in self.by_size.items()}

    @property
    def names(self) -> dict[int, list[str]]:
        return {size: list(states.names) for size, states in self.by_size.items() if states.names}

    @property
    def control(self) -> dict[int, np.ndarray]:
        return self._values("control")

    @property
    def counts(self) -> dict[int, np.ndarray]:
        return {size: counts.astype(np.int64) for size, counts in self._values("counts").items()}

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
        return "\n".join([headline(list(self.by_size.values())), *self.notes])

    def plot(self) -> Figure:
        """A few states of the largest size and, where temperatures are known, each size's |m| against them."""
        from spinbayes.figures.snapshots import EXAMPLES, snapshot_overview

        largest = self.by_size[self.sizes[-1]]
        symbol = "control" if self.control and not self.temperatures else "$T$"
        temperatures = largest.values.get("temperatures", largest.values.get("control"))
        order = np.arange(len(largest)) if temperatures is None else np.argsort(temperatures, kind="stable")
        rows = order[np.linspace(0, len(order) - 1, min(EXAMPLES, len(order))).round().astype(int)]
        titles = [f"state {row}" if temperatures is None else f"{symbol} = {temperatures[row]:.4g}" for row in rows]
        curves = {
            size: np.array([(own.temperature, np.abs(magnetisation(own.spins)).mean()) for own in groups_of(states)])
            for size, states in self.by_size.items()
            if self.temperatures and len(states.planes) == 1
        }
        return snapshot_overview(largest.array(rows), titles, curves)


def _entries(known: dict[str, Any], size: Any) -> dict[str, Any]:
    """Of each dictionary by size. Anything else serves every size."""
    for kind, values in known.items():
        if isinstance(values, Mapping) and size not in values:
            raise UserError(f"expected {kind} for every size of the spins, and there are none for {size}")
    return {kind: values[size] if isinstance(values, Mapping) else values for kind, values in known.items()}


def _states(spins: Any, known: dict[str, Any], size: Any, q: int | None) -> States:
    states = as_states(spins, q)
    if isinstance(size, int | np.integer) and states.shape in ((size**2,), (size**3,)):
        states.shape = (int(size),) * (2 if states.shape == (size**2,) else 3)
    if size is not None and size != states.shape[0]:
        raise UserError(f"expected spins[{size!r}] to be of that size, as (states, L, L), and got {np.shape(spins)}")
    for kind, own in known.items():
        is_shared = kind in ("temperatures", "control") and not as_array(own, kind).ndim
        states.values[kind] = as_values(np.full(len(states), float(own)) if is_shared else own, kind, len(states))
    return states


@checked
def read_snapshots(
    path: Text,
    *,
    lattice: Lattice | None = None,
    coupling: Coupling | None = None,
    boundary: Boundary | None = None,
    square: bool | None = None,
    **options: Any,
) -> Snapshots:
    """Reads the files that `data=files` reads. Print the result to see what was skipped or assumed.

    Args:
        path: a file, a folder, an archive or a glob.
        labels, temperatures, energies, control, counts: each a file, or the name of an array or column. Temperatures
            otherwise come from names such as `T=2.25`, and `control="h"` finds `h=-0.5` there too.
        ordered_label: the ordered phase's label, if that is not the lower one.
        spins: the arrays or columns with the spins, as a name or a pattern.
        ignore: columns to leave out.
        axes: what each axis is: "state", "control", "spin", "x", "y" or "z".
        shape, size: of one state, where the layout leaves it open. `size` is L, for L × L.
        up: the value that is spin up, if that is not the higher one.
        q: the number of states of a site, where rare values leave it open.
        missing: "drop" leaves out the states with missing values.
        na_values, decimal, charset, sheet, header, skip_lines: how a table was saved, where it does not show.
        lattice, coupling, boundary: as in `Snapshots`.
        square: True insists on L × L states, and False takes each row as a state. By default they are L × L if they
            can be.

    >>> np.save("T=2.5.npy", np.ones((30, 4, 4)))
    >>> read_snapshots("T=*.npy")
    30 snapshots of 4 × 4 spins at T = 2.5
    Of the values, 1 is up.
    """
    with naming_arguments():
        require_whole_model(lattice, coupling)
        layout = Layout(**options, wants_lattice=square is not False, row_width=-1 if square is False else None)
        collections, notes = read_collections(path, layout)
        for states in (own for own in collections if square and own.shape != (own.shape[0],) * 2):
            raise UserError(f"{path} has states of {sides(states.shape)} spins, which is not L × L")
        snapshots = Snapshots.of_states(collections, lattice, coupling)
    snapshots.notes, snapshots.boundary = list(map(as_arguments, notes)), boundary
    return snapshots


@checked
def simulate(
    size: OneOrMore[Annotated[int, Field(ge=3, le=1_024)]],
    temperatures: OneOrMore[PositiveFloat],
    n: PositiveInt = 1_000,
    *,
    lattice: Lattice = "square",
    coupling: Coupling = 1.0,
    q: StateCount | None = None,
    sweeps: PositiveFloat = 3.0,
    seed: NonNegativeInt = 0,
) -> Snapshots:
    """Equilibrium snapshots of a periodic Ising or Potts model, with their energies, by Wolff's cluster moves.

    Args:
        size: L, or several.
        temperatures: one or several. Each size and temperature has a Markov chain of its own.
        n: snapshots from each chain, so that `spins[L]` is [temperature × n, L, L].
        lattice: "square", "triangular", "honeycomb" or "cubic".
        coupling: J; negative for an antiferromagnet.
        q: the states of Potts's model, E = −J Σ δ(s, s'). None is Ising's.
        sweeps: flips of each spin between snapshots.
        seed: the result does not depend on the number of threads.

    >>> simulate([8, 12], [2.0, 2.3, 2.6], n=50)
    300 snapshots of 8 × 8, 12 × 12 spins at 3 temperatures from 2 to 2.6, with energies
    """
    model, count = SpinModel(lattice, coupling, q), n * len(temperatures)
    sites = [math.prod(model.shape(side)) for side in size]
    needed = count * (1.5 * max(sites) + sum(own * model.n_states.bit_length() / 8 + 50 for own in sites))
    require_memory(needed, f"{count * len(sites):,} snapshots", "Ask for fewer snapshots or a smaller lattice.")

    def states(side: int) -> States:
        chains = sample_chains(model, side, temperatures, [n] * len(temperatures), [seed, side], sweeps)
        return simulated_states(model, chains, temperatures)

    snapshots = Snapshots.of_states(list(map(states, dict.fromkeys(size))), lattice, coupling)
    snapshots.critical_temperature, snapshots.boundary = critical_temperature(model), "periodic"
    return snapshots
