"""Wolff's cluster sampler, for every `SpinModel`.

A move picks two states and swaps them throughout a cluster of satisfied bonds (Wang, Swendsen and Kotecký, 1989).
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spinbayes.compiling import compiled, max_threads
from spinbayes.physics.models import SpinModel
from spinbayes.physics.splitmix import random_bits

WARM_UP_SWEEPS = 100
TOSSED_AHEAD = 2_048  # random numbers
VISITED = 128  # added to a site's state


@compiled(nogil=True)
def _toss(seed: np.uint64, position: int, threshold: np.uint32, coins: np.ndarray) -> None:
    """Two biased coins from each random number, from `position` on. In a loop of their own they are vectorised."""
    for index in range(len(coins) // 2):
        bits = random_bits(seed, position + index)
        coins[2 * index] = np.uint32(bits) < threshold
        coins[2 * index + 1] = np.uint32(bits >> np.uint64(32)) < threshold


@compiled(nogil=True)
def _advance(
    sites: np.ndarray,
    neighbours: np.ndarray,
    slots: tuple[int, ...],
    q: int,
    is_antiferro: bool,
    bond_threshold: np.uint32,
    seed: np.uint64,
    position: int,
    moves: int,
    snapshots: np.ndarray,
) -> tuple[int, int]:
    """Fill each row of `snapshots` after `moves` more cluster flips. `sites` is the lattice, with states from 0.

    `slots` has an entry for each neighbour: numba knows a tuple's length as it compiles, and unrolls the loop.
    Returns the new position in the random stream, and the number of spins flipped.
    """
    n_sites, table = len(neighbours), neighbours.ravel()
    queue, coins = np.empty(n_sites + 1, np.uint32), np.empty(2 * TOSSED_AHEAD, np.uint8)
    per_site = (len(slots) + 1) // 2
    tossed, flipped = position - TOSSED_AHEAD, 0
    for row in range(len(snapshots)):
        for _ in range(moves):
            bits = random_bits(seed, position)
            position += 1
            start = bits % np.uint64(n_sites)
            joining = sites[start]
            new = joining + 1 + (np.int64(bits >> np.uint64(40)) * (q - 1) >> 24)
            # An antiferromagnet's cluster holds both states, so that a flipped site needs a mark.
            swap = np.uint8((joining ^ (new - q * (new >= q))) + VISITED * is_antiferro)
            sites[start] ^= swap
            queue[0] = start
            head, tail = np.uint64(0), np.uint64(1)
            while head < tail:
                if position + per_site > tossed + TOSSED_AHEAD:
                    tossed = position
                    _toss(seed, tossed, bond_threshold, coins)
                if is_antiferro:
                    joining = np.uint8(sites[queue[head]] - VISITED)
                first, coin = queue[head] * np.uint64(len(slots)), np.uint64(2 * (position - tossed))
                head += np.uint64(1)
                position += per_site
                for k in range(len(slots)):
                    # No branch: whether a neighbour joins is a coin toss, which a CPU cannot predict.
                    other = table[first + np.uint64(k)]
                    joins = np.uint8(sites[other] == joining) & coins[coin + np.uint64(k)]
                    sites[other] ^= swap & np.uint8(0 - joins)
                    queue[tail] = other
                    tail += np.uint64(joins)
            if is_antiferro:
                for member in range(np.int64(tail)):
                    sites[queue[member]] -= VISITED
            flipped += int(tail)
        # In the cold every move flips the whole lattice, so an even number of them would never change its sign.
        turn = np.uint8(np.int64(random_bits(seed, position) >> np.uint64(32)) * q >> 32)
        position += 1
        for site in range(n_sites):
            turned = np.uint8(sites[site] + turn)
            snapshots[row, site] = min(turned, np.uint8(turned - q))
    return position, flipped


class Chain:
    """A Markov chain that has been warmed up. Its snapshots are `sweeps` flips of each spin apart."""

    def __init__(
        self, model: SpinModel, size: int, temperature: float, seed: np.random.SeedSequence, sweeps: float = 3
    ) -> None:
        self.model, self.shape, self.temperature = model, model.shape(size), temperature
        self.neighbours, self.seed = model.neighbours(size), seed.generate_state(1, np.uint64)[0]
        self.threshold = np.uint32(min(round(-math.expm1(-model.bond_gap / temperature) * 2**32), 2**32 - 1))
        self.position, self.flipped = 0, 0
        # A cold start cannot freeze into stripes.
        parity = np.indices(self.shape).sum(axis=0).ravel() % (3 if model.lattice == "triangular" else 2)
        self.sites = (parity if model.coupling < 0 else np.ones_like(parity)).astype(np.uint8)

        # Stopping when enough spins have flipped would favour large clusters, so warm-up fixes the number of moves.
        self.moves, flipped = 4, 0
        while flipped < WARM_UP_SWEEPS * len(self.sites):
            self.moves, before = 2 * self.moves, self.flipped
            self.sample(1)
            flipped = self.flipped - before
        self.moves = math.ceil(sweeps * len(self.sites) * self.moves / flipped)

    def sample(self, count: int) -> np.ndarray:
        """The next snapshots, uint8 [snapshot, *shape], with states from 0."""
        snapshots = np.empty((count, len(self.sites)), np.uint8)
        self.position, flipped = _advance(
            self.sites,
            self.neighbours,
            tuple(range(self.neighbours.shape[1])),
            self.model.n_states,
            self.model.coupling < 0,
            self.threshold,
            self.seed,
            self.position,
            self.moves,
            snapshots,
        )
        self.flipped += flipped
        return snapshots.reshape(count, *self.shape)


def sample_chains(
    model: SpinModel,
    size: int,
    temperatures: Sequence[float],
    counts: Sequence[int],
    seed: Sequence[int],
    sweeps: float = 3,
    threads: int | None = None,
) -> list[np.ndarray]:
    """One independent chain for each temperature, run in parallel. The result does not depend on `threads`."""

    def sample(temperature: float, count: int, own: np.random.SeedSequence) -> np.ndarray:
        return Chain(model, size, temperature, own, sweeps).sample(count)

    with ThreadPoolExecutor(threads or max_threads()) as pool:
        return list(pool.map(sample, temperatures, counts, np.random.SeedSequence(list(seed)).spawn(len(counts))))
