"""A first, rough scan of a built-in model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spinbayes.limits import require_memory
from spinbayes.physics.models import SpinModel
from spinbayes.physics.wolff import sample_chains
from spinbayes.reading.states import States, pack
from spinbayes.transitions.scan import Scan

TEMPERATURES, REFINEMENTS, SNAPSHOTS = 12, 3, 400


class Simulation(NamedTuple):
    """A data set's model, with what the user has said of it."""

    model: SpinModel
    size: int
    sweeps: float
    temperatures: tuple[float, ...] = ()
    windows: tuple[float, float] | None = None


def simulated_states(model: SpinModel, chains: list[np.ndarray], temperatures: Iterable[float]) -> States:
    """With their temperatures and energies. Each chain is [snapshot, *shape]."""
    values = {
        "temperatures": np.repeat(np.array(list(temperatures), float), list(map(len, chains))),
        "energies": np.concatenate(list(map(model.energies, chains))),
    }
    states = range(model.n_states)
    planes = zip(*(pack(chain.reshape(len(chain), -1), list(states)) for chain in chains), strict=True)
    levels = tuple(map(float, states)) if model.q else (-1.0, 1.0)
    return States(list(map(np.concatenate, planes)), chains[0].shape[1:], values, levels)


def pilot_scan(simulation: Simulation, sizes: Sequence[int], between: Sequence[float] | None, seed: int) -> Scan:
    """By default from above the mean-field transition to far below it, and more finely where the energy is steep."""
    model = simulation.model
    needed = (
        2 * (TEMPERATURES + len(simulation.temperatures)) * SNAPSHOTS * np.prod(model.shape(sizes[-1]), dtype=float)
    )
    require_memory(needed, f"a first scan at L = {sizes[-1]}", "Start from smaller sizes.")
    hottest = 0.55 * model.bond_gap * model.neighbours(sizes[0]).shape[1]
    ends = sorted(between or [hottest / 8, hottest])
    grid = sorted(set(simulation.temperatures)) if simulation.temperatures and not between else []
    grid = grid or np.geomspace(max(ends[0], ends[1] / 100), ends[1], TEMPERATURES).tolist()

    def sample(size: int, own: list[float], turn: int) -> dict[float, np.ndarray]:
        chains = sample_chains(model, size, own, [SNAPSHOTS] * len(own), [seed, size, turn], simulation.sweeps)
        return dict(zip(own, chains, strict=True))

    finest = sample(sizes[-1], grid, 0)
    for turn in range(REFINEMENTS):
        means = [model.energies(finest[own]).mean() for own in grid]
        gap = (np.diff(means) / np.sqrt(np.diff(grid))).argmax()  # between the widest step and the steepest
        finest |= sample(sizes[-1], np.linspace(grid[gap], grid[gap + 1], 4)[1:3].tolist(), 1 + turn)
        grid = sorted(finest)
    runs = [*(sample(size, grid, 0) for size in sizes[:-1]), finest]
    collections = [simulated_states(model, list(own.values()), own) for own in runs]
    return Scan.of(collections, boundary="periodic", trusts_energies=True)
