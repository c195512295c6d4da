"""Simulating a built-in model where that narrows the posterior most. Nothing is assumed of where its transition is."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from spinbayes.compiling import max_threads
from spinbayes.physics.collapse import MIN_SIZES, ROUGH_DRAWS, Collapse, thinned
from spinbayes.physics.models import SpinModel
from spinbayes.physics.reweighting import Pool, Run, reach
from spinbayes.physics.scaling import Scaling
from spinbayes.physics.wolff import Chain
from spinbayes.transitions.analysis import Analysis
from spinbayes.transitions.curves import Curves
from spinbayes.transitions.evidence import barrier, find_crossing, heat_peak
from spinbayes.transitions.order import OrderParameter
from spinbayes.transitions.scan import SITES_PER_CHUNK
from spinbayes.transitions.verdict import spell_sizes

FIRST_SHARE = 0.25  # of the budget, spent before the first fit
PLACES = {-0.25: 0.35, 0.25: 0.35, -1.1: 0.15, 1.1: 0.15}  # from the centre, in reaches, with their shares of the work
PORTIONS = 20  # in which the rest of the budget is given out
MAX_SNAPSHOTS = 400_000  # of a size in a round
MIN_INDEPENDENT = 200  # states of a size in the first round
MAX_REPEATS = 2
MAX_BARRIER = 2.5
SNAPSHOTS_PER_TIME = 4  # the most that are taken in an autocorrelation time
MEASURING = 0.1  # its cost for each site and state, in flips


class Campaign:
    """Its budget is the work of taking `snapshots` at each size, `sweeps` apart. A seed repeats it exactly."""

    def __init__(self, model: SpinModel, sizes: list[int], snapshots: int, sweeps: float, seed: int) -> None:
        self.model, self.sizes, self.sweeps = model, sizes, sweeps
        self.dimension = model.dimension
        self.budget = snapshots * sweeps * sum(size**self.dimension for size in sizes)  # in flips
        self.notes: list[str] = []
        self._seeds = np.random.SeedSequence([seed, *b"campaign"])
        self._runs: dict[int, list[Run]] = {}
        self._spent: dict[int, float] = {}

    def run(self, order: OrderParameter, pilot: Analysis, progress: Callable[[float], object]) -> Analysis:
        """Measures every size near the pilot's crossing, if it has one. `progress` hears of each share of the work."""
        if not (crossing := pilot.crossing()):
            return pilot
        self._order, self._progress = order, progress
        curves = self._first_round(pilot.curves[0], _near_peak(pilot.curves[-1], crossing.control))
        analysis = replace(pilot, curves=curves, trusts_chains=True)
        if not (crossing := analysis.crossing()):
            return analysis
        region = analysis.region(crossing)
        fit = Collapse.of(thinned(analysis.points(region)), region, analysis.generator, ROUGH_DRAWS)
        centre = float(np.median(fit.draws.critical).clip(*curves[-1].pool.controls[[0, -1]]))
        for own, flips in zip(curves, self._allocate(fit, curves), strict=True):
            if flips > self._spent[int(own.size)] / 2:  # shorter chains would tell too little of their errors
                self._sample(int(own.size), centre, _reach_at(own, centre), self._sweeps_per_time(own), flips)
        return replace(analysis, curves=list(map(self._curves, self._runs)))

    def _first_round(self, smallest: Curves, centre: float) -> list[Curves]:
        """Each size is placed, and spaced, by what the smaller ones have shown."""
        shares = np.array(self.sizes, float) ** (self.dimension / 2)
        width, time, curves = _reach_at(smallest, centre), self.sweeps * smallest.pool.times.max(), list[Curves]()
        for size, flips in zip(self.sizes, FIRST_SHARE * self.budget * shares / shares.sum(), strict=True):
            if curves:
                width, time = _reach_at(curves[-1], centre), self._sweeps_per_time(curves[-1])
                narrowing, slowing = 0.55 * self.dimension, 0.0
                if len(curves) > 1:
                    lever = np.log(curves[-1].size / curves[0].size)
                    narrowing = np.log(_reach_at(curves[0], centre) / width) / lever
                    slowing = np.log(time / self._sweeps_per_time(curves[0])) / lever
                width *= (curves[-1].size / size) ** np.clip(narrowing, self.dimension / 2, self.dimension)
                time *= (size / curves[-1].size) ** max(slowing, 0)
            if len(curves) >= MIN_SIZES and not self._would_equilibrate(
                size, curves[-1], flips / time / size**self.dimension
            ):
                self.notes.append(f"Left out, as too slow to equilibrate: {spell_sizes(self.sizes[len(curves) :])}.")
                break
            self._sample(size, centre, width, time, max(flips, MIN_INDEPENDENT * time * size**self.dimension))
            own = self._curves(size)
            for _ in range(MAX_REPEATS):  # the forecast of its autocorrelation time was too low
                if _independent(own) < MIN_INDEPENDENT / 2:
                    self._sample(size, centre, width, self._sweeps_per_time(own), 2 * self._spent[size])
                    own = self._curves(size)
            curves.append(own)
            crossing = find_crossing(curves[-3:][0], curves[-1], self.dimension) if len(curves) > 1 else None
            centre = _near_peak(curves[-1], crossing.control if crossing else centre)
        return curves

    def _would_equilibrate(self, size: int, smaller: Curves, affordable: float) -> bool:
        """By the `affordable` independent states, and by the barrier: a chain that never crosses one looks fast."""
        height = barrier(smaller).value * (size / smaller.size) ** (self.dimension - 1)
        return height < MAX_BARRIER and affordable > MIN_INDEPENDENT

    def _allocate(self, fit: Collapse, curves: list[Curves]) -> np.ndarray:
        """The rest of the budget, [size]: each portion goes where the fit's forecast gains most."""
        points, draws = fit.model.points, [fit.draws.at(slice(at, at + 1)) for at in range(4)]
        jacobians = list(map(fit.model.jacobian, draws))
        sizes, spent = np.array([own.size for own in curves]), np.array(list(self._spent.values()))
        of_value = np.tile(np.searchsorted(sizes, points.sizes), len(points.observables))
        room = spent * MAX_SNAPSHOTS / [own.pool.counts.sum() for own in curves]

        def variances(extra: np.ndarray) -> np.ndarray:
            shrinking = np.sqrt(spent / (spent + extra))[of_value]
            model = Scaling(
                replace(points, covariance=points.covariance * np.outer(shrinking, shrinking)),
                fit.model.reference,
                fit.model.rough_inverse_nu,
            )
            return np.mean(list(map(model.forecast, draws, jacobians, strict=True)), axis=0)

        extra, portion = np.zeros(len(sizes)), max(self.budget - spent.sum(), 0) / PORTIONS
        for _ in range(PORTIONS):
            options = [extra + portion * own for own in np.eye(len(sizes))[extra + portion <= room]]
            extra = min(options, key=lambda own: np.log(variances(own)) @ [1, 0.5], default=extra)
        return extra

    def _sweeps_per_time(self, curves: Curves) -> float:
        """The work that an independent state has taken, in flips of each spin."""
        return self._spent[int(curves.size)] / curves.n_sites / _independent(curves)

    def _curves(self, size: int) -> Curves:
        return Curves(float(size), size**self.dimension, Pool(self._runs[size]))

    def _sample(self, size: int, centre: float, width: float, time: float, flips: float) -> None:
        n_sites, sweeps = size**self.dimension, max(self.sweeps, time / SNAPSHOTS_PER_TIME)
        ended = threading.Event()

        def measure(place: float, seed: np.random.SeedSequence) -> tuple[Run, float]:
            chain, share = Chain(self.model, size, centre + place * width, seed, sweeps), PLACES[place]
            chain.sample(10 * SNAPSHOTS_PER_TIME)
            chunk = int(np.clip(share * flips / (sweeps * n_sites) / 20, 1, max(1, SITES_PER_CHUNK // n_sites)))
            start, spent, count, orders, energies = chain.flipped, 0.0, 0, [], []
            while spent < share * flips and count < share * MAX_SNAPSHOTS and not ended.is_set():
                codes, before = chain.sample(chunk), spent
                orders.append(self._order(codes))
                energies.append(self.model.energies(codes))
                count += chunk
                spent = chain.flipped - start + MEASURING * self.model.n_states * n_sites * count
                self._progress((spent - before) / self.budget)
            energy = np.concatenate(energies)
            return Run(chain.temperature, np.concatenate(orders).T, energy / n_sites, energy), spent

        with ThreadPoolExecutor(max_threads()) as pool:
            try:
                runs, costs = zip(*pool.map(measure, PLACES, self._seeds.spawn(len(PLACES))), strict=True)
            finally:  # after a signal, the pool would wait for its chains
                ended.set()
        self._runs[size] = [*self._runs.get(size, ()), *runs]
        self._spent[size] = self._spent.get(size, 0) + sum(costs)


def _independent(curves: Curves) -> float:
    return (curves.pool.counts / curves.pool.times).sum()


def _near_peak(curves: Curves, temperature: float) -> float:
    """A noisy crossing may lie anywhere, but the transition is never far from the specific heat's peak."""
    peak = curves.grid[heat_peak(curves)]
    return float(np.clip(temperature, *(peak + 1.2 * _reach_at(curves, peak) * np.array([-1, 1]))))


def _reach_at(curves: Curves, temperature: float) -> float:
    variance = np.interp(temperature, curves.grid, curves.heat[1].values[0]) * curves.n_sites
    return reach(temperature, np.sqrt(variance))
