"""Wolff's cluster sampler for the Ising ferromagnet on any lattice."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

from spinbayes.physics.lattices import slots_of
from spinbayes.physics.splitmix import next_random

WARM_UP_SWEEPS = 100


@numba.njit(cache=True, nogil=True)
def _advance(
    spins: np.ndarray,
    neighbours: np.ndarray,
    slots: tuple[int, ...],
    bond_threshold: np.uint32,
    moves: int,
    random_state: np.ndarray,
    snapshots: np.ndarray,
) -> int:
    """Fill each row of `snapshots` after `moves` more cluster flips. Returns the number of spins flipped."""
    n_sites, table = len(neighbours), neighbours.ravel()
    queue = np.empty(n_sites + 1, np.uint32)
    counter = random_state[0]
    flipped = 0
    for row in range(len(snapshots)):
        for _ in range(moves):
            counter, bits = next_random(counter)
            start = bits % np.uint64(n_sites)
            old = spins[start]
            spins[start] = -old
            queue[0] = start
            head, tail = np.uint64(0), np.uint64(1)
            while head < tail:
                first = queue[head] * np.uint64(len(slots))
                head += np.uint64(1)
                for k in range(len(slots)):
                    # No branch: whether a neighbour joins is a coin toss, which a CPU cannot predict.
                    if k % 2 == 0:
                        counter, bits = next_random(counter)
                    other = table[first + np.uint64(k)]
                    spin = spins[other]
                    joins = (spin == old) & (np.uint32(bits) < bond_threshold)
                    bits >>= np.uint64(32)
                    spins[other] = spin ^ (-2 * joins)
                    queue[tail] = other
                    tail += np.uint64(joins)
            flipped += int(tail)
        # In the cold every move flips the whole lattice, so an even number of them would never change its sign.
        counter, bits = next_random(counter)
        sign = 1 - 2 * int(bits >> np.uint64(63))
        for site_index in range(n_sites):
            snapshots[row, site_index] = sign * spins[site_index]
    random_state[0] = counter
    return flipped


def sample_chain(
    neighbours: np.ndarray, temperature: float, count: int, seed: np.random.SeedSequence, sweeps: float = 3
) -> np.ndarray:
    """`count` snapshots at J = 1, [snapshot, site] of ±1, about `sweeps` flips of each spin apart."""
    n_sites = len(neighbours)
    spins = np.ones(n_sites, np.int8)  # a cold start cannot freeze into stripes
    threshold = np.uint32(min(round(-math.expm1(-2 / temperature) * 2**32), 2**32 - 1))
    advance = partial(_advance, spins, neighbours, slots_of(neighbours), threshold)
    random_state = seed.generate_state(1, np.uint64)
    discarded = np.empty((1, n_sites), np.int8)

    # Stopping when enough spins have flipped would favour large clusters, so warm-up fixes the number of moves.
    moves = 8
    while (flipped := advance(moves, random_state, discarded)) < (WARM_UP_SWEEPS * n_sites):
        moves *= 2
    moves_apart = math.ceil(sweeps * n_sites * moves / flipped)

    snapshots = np.empty((count, n_sites), np.int8)
    advance(moves_apart, random_state, snapshots)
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
    with ThreadPoolExecutor(threads or numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        chains = pool.map(
            lambda temperature, count, own: sample_chain(neighbours, temperature, count, own, sweeps),
            temperatures,
            counts,
            seeds,
        )
        return list(chains)
