"""Wolff's cluster sampler for the Ising ferromagnet on any lattice."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from spinbayes.compiling import compiled, max_threads
from spinbayes.physics.lattices import slots_of
from spinbayes.physics.splitmix import random_bits

WARM_UP_SWEEPS = 100
TOSSED_AHEAD = 2_048  # random numbers


@compiled(nogil=True)
def _toss(seed: np.uint64, position: int, threshold: np.uint32, coins: np.ndarray) -> None:
    """Two biased coins from each random number, from `position` on. In a loop of their own they are vectorised."""
    for index in range(len(coins) // 2):
        bits = random_bits(seed, position + index)
        coins[2 * index] = np.uint32(bits) < threshold
        coins[2 * index + 1] = np.uint32(bits >> np.uint64(32)) < threshold


@compiled(nogil=True)
def _advance(
    up: np.ndarray,
    neighbours: np.ndarray,
    slots: tuple[int, ...],
    bond_threshold: np.uint32,
    seed: np.uint64,
    position: int,
    moves: int,
    snapshots: np.ndarray,
) -> tuple[int, int]:
    """Fill each row of `snapshots` after `moves` more cluster flips. `up` is the lattice, as 0 and 1.

    Returns the new position in the random stream, and the number of spins flipped.
    """
    n_sites, table = len(neighbours), neighbours.ravel()
    queue, coins = np.empty(n_sites + 1, np.uint32), np.empty(2 * TOSSED_AHEAD, np.uint8)
    per_site = (len(slots) + 1) // 2
    tossed, flipped = position - TOSSED_AHEAD, 0
    for row in range(len(snapshots)):
        for _ in range(moves):
            start = random_bits(seed, position) % np.uint64(n_sites)
            position += 1
            up[start] ^= 1
            new = up[start]
            queue[0] = start
            head, tail = np.uint64(0), np.uint64(1)
            while head < tail:
                if position + per_site > tossed + TOSSED_AHEAD:
                    tossed = position
                    _toss(seed, tossed, bond_threshold, coins)
                first, coin = queue[head] * np.uint64(len(slots)), np.uint64(2 * (position - tossed))
                head += np.uint64(1)
                position += per_site
                for k in range(len(slots)):
                    # No branch: whether a neighbour joins is a coin toss, which a CPU cannot predict.
                    other = table[first + np.uint64(k)]
                    joins = (up[other] ^ new) & coins[coin + np.uint64(k)]
                    up[other] ^= joins
                    queue[tail] = other
                    tail += np.uint64(joins)
            flipped += int(tail)
        # In the cold every move flips the whole lattice, so an even number of them would never change its sign.
        turned = np.uint8(random_bits(seed, position) >> np.uint64(63))
        position += 1
        for site in range(n_sites):
            snapshots[row, site] = 2 * (up[site] ^ turned) - 1
    return position, flipped


def sample_chain(
    neighbours: np.ndarray, temperature: float, count: int, seed: np.random.SeedSequence, sweeps: float = 3
) -> np.ndarray:
    """`count` snapshots at J = 1, [snapshot, site] of ±1, about `sweeps` flips of each spin apart."""
    n_sites = len(neighbours)
    up = np.ones(n_sites, np.uint8)  # a cold start cannot freeze into stripes
    threshold = np.uint32(min(round(-math.expm1(-2 / temperature) * 2**32), 2**32 - 1))
    advance = partial(_advance, up, neighbours, slots_of(neighbours), threshold, seed.generate_state(1, np.uint64)[0])

    # Stopping when enough spins have flipped would favour large clusters, so warm-up fixes the number of moves.
    position, moves, flipped = 0, 4, 0
    while flipped < WARM_UP_SWEEPS * n_sites:
        moves *= 2
        position, flipped = advance(position, moves, np.empty((1, n_sites), np.int8))

    snapshots = np.empty((count, n_sites), np.int8)
    advance(position, math.ceil(sweeps * n_sites * moves / flipped), snapshots)
    return snapshots


def sample_chains(
    neighbours: np.ndarray,
    temperatures: Sequence[float],
    counts: Sequence[int],
    seed: Sequence[int],
    sweeps: float = 3,
    threads: int | None = None,
) -> list[np.ndarray]:
    """One independent chain for each temperature, run in parallel. The result does not depend on `threads`."""
    seeds = np.random.SeedSequence(list(seed)).spawn(len(temperatures))
    with ThreadPoolExecutor(threads or max_threads()) as pool:
        chains = pool.map(
            lambda temperature, count, own: sample_chain(neighbours, temperature, count, own, sweeps),
            temperatures,
            counts,
            seeds,
        )
        return list(chains)
