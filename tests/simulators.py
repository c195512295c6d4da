"""Models that the package knows nothing of, simulated by local updates. Each gives [snapshot, *shape] and energies."""

import numba
import numpy as np


def neighbours_at(shape, steps, periodic=True):
    """[site, step]. Beyond an open edge is the extra site `prod(shape)`."""
    moved = np.indices(shape).reshape(len(shape), -1, 1) + np.array(steps).T[:, None]
    inside = ((moved >= 0) & (moved < np.array(shape)[:, None, None])).all(axis=0)
    return np.where(inside | periodic, np.ravel_multi_index(tuple(moved), shape, mode="wrap"), np.prod(shape))


@numba.njit(nogil=True)
def _heat_bath(sites, table, couplings, pair, single, count, sweeps, warm_up, seed):
    np.random.seed(seed)  # noqa: NPY002
    n, q = len(table), len(single)
    states, energies, weights = np.empty((count, n), np.int8), np.zeros(count), np.empty(q)
    for row in range(-warm_up, count):
        for _ in range(sweeps):
            for site in range(n):
                total = 0.0
                for state in range(q):
                    weight = single[state]
                    for k in range(table.shape[1]):
                        weight *= pair[k, state, sites[table[site, k]]]
                    total += weight
                    weights[state] = total
                chosen, dart = 0, np.random.random() * total  # noqa: NPY002
                for state in range(q - 1):
                    chosen += weights[state] <= dart
                sites[site] = chosen
        if row >= 0:
            for site in range(n):
                states[row, site] = sites[site]
                for k in range(table.shape[1]):
                    energies[row] += couplings[k, sites[site], sites[table[site, k]]] / 2
    return states, energies


def heat_bath(start, bonds, single, temperature, count, sweeps, seed, periodic=True, warm_up=100):
    """`bonds` maps a step to the pair's energies, [state, state]; `single` is each state's own energy."""
    steps = [*bonds, *(tuple(-np.array(step)) for step in bonds)]
    couplings = np.pad(np.array(2 * [*bonds.values()], float), [(0, 0), (0, 0), (0, 1)])
    sites, single = np.append(start.ravel(), len(single)).astype(np.uint8), np.array(single, float)
    table = neighbours_at(start.shape, steps, periodic).astype(np.uint32)
    factors = np.exp(-couplings / temperature), np.exp(-single / temperature)
    states, energies = _heat_bath(sites, table, couplings, *factors, count, sweeps, warm_up, seed)
    return states.reshape(count, *start.shape), energies + single[states].sum(axis=1)


FERRO = -np.outer([-1, 1], [-1, 1])
AXES = [(0, 1), (1, 0)]


def ising(coupling, field, steps=AXES, **options):
    def simulate(size, temperature, *run):
        shape = size if isinstance(size, tuple) else (size,) * len(steps[0])
        start = np.indices(shape).sum(axis=0) % 2 if coupling < 0 else np.ones(shape)
        return heat_bath(start, dict.fromkeys(steps, coupling * FERRO), [field, -field], temperature, *run, **options)

    return simulate


def hard_hexagons(size, activity, *run):
    bonds, start = dict.fromkeys([*AXES, (1, 1)], np.diag([0, 1e3])), np.indices((size, size)).sum(axis=0) % 3 == 0
    return heat_bath(start, bonds, [0, -np.log(activity)], 1.0, *run)[0], None


def blume_capel(size, temperature, *run):
    """With no crystal field."""
    bonds = dict.fromkeys(AXES, -np.outer([-1, 0, 1], [-1, 0, 1]))
    return heat_bath(np.zeros((size, size)), bonds, [0, 0, 0], temperature, *run)


def clock(size, temperature, *run):
    """Of six states."""
    angles = np.arange(6) * np.pi / 3
    bonds = dict.fromkeys(AXES, -np.cos(np.subtract.outer(angles, angles)))
    return heat_bath(np.zeros((size, size)), bonds, np.zeros(6), temperature, *run)


REPLICAS = 32


@numba.njit(nogil=True)
def _many_chains(sites, table, thresholds, noise, count, sweeps, warm_up):
    states = np.empty((REPLICAS, count, len(sites)), np.int8)
    kinds = np.empty(REPLICAS, np.uint8)
    for row in range(-warm_up, count):
        for _ in range(sweeps):
            for site in range(len(sites)):
                kinds[:] = 0
                for k in range(table.shape[1]):
                    other, step = table[site, k], np.uint8(1 if k < 4 else 5)
                    for chain in range(REPLICAS):
                        kinds[chain] += step & sites[other, chain]
                for chain in range(REPLICAS):  # Marsaglia's xorshift
                    bits = np.uint32(noise[chain] ^ np.uint32(noise[chain] << 13))
                    bits = np.uint32(bits ^ (bits >> 17))
                    noise[chain] = bits ^ np.uint32(bits << 5)
                for chain in range(REPLICAS):
                    sites[site, chain] = 255 * (noise[chain] < thresholds[kinds[chain]])
        if row >= 0:
            states[:, row] = sites.T & 1
    return states


def two_states(start, odds, count, sweeps, seed, sees_diagonals=False):
    """The same for 0 and 1 on the square lattice, in many chains at once, which is several times as fast.

    `odds` gives those of a 1, from the number of them among the four nearest neighbours and the four diagonal ones.
    """
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)][: 8 if sees_diagonals else 4]
    ratios = odds(np.arange(25) % 5, np.arange(25) // 5)
    thresholds = ((2**32 - 1) * ratios / (1 + ratios)).astype(np.uint32)
    sites = np.repeat(255 * start.reshape(-1, 1), REPLICAS, axis=1).astype(np.uint8)
    noise = np.random.default_rng(seed).integers(1, 2**32, REPLICAS, np.uint32)
    table = neighbours_at(start.shape, steps).astype(np.uint32)
    return _many_chains(sites, table, thresholds, noise, count // REPLICAS, sweeps, 40).reshape(-1, *start.shape)


def _bond_sum(up, *steps):
    return sum((1 - 2 * (up != np.roll(up, step, (1, 2)))).sum(axis=(1, 2)) for step in steps)


def stripes(size, temperature, *run):
    """J1 = 1 and J2 = −1."""
    start = np.indices((size, size))[0] % 2
    up = two_states(start, lambda near, far: np.exp(4 * (near - far) / temperature), *run, sees_diagonals=True)
    return up, _bond_sum(up, (1, 1), (1, -1)) - _bond_sum(up, *AXES)


def antiferromagnet_in_a_field(size, temperature, *run):
    """J = −1 and h = 3."""
    start = np.indices((size, size)).sum(axis=0) % 2
    up = two_states(start, lambda near, _: np.exp(2 * (3 - (2 * near - 4)) / temperature), *run)
    return up, _bond_sum(up, *AXES) - 3 * (2 * up.sum(axis=(1, 2)) - size**2)


def hard_squares(size, activity, *run):
    start = np.indices((size, size)).sum(axis=0) % 2
    return two_states(start, lambda near, _: activity * (near == 0), *run), None


def scan(model, sizes, controls, count, sweeps, seed=0):
    """The spins, the control values and the energies, each by size. `sweeps` is for L = 8, and grows as L²."""
    spins, values, energies = {}, {}, {}
    for size in sizes:
        side = np.min(size).item()
        seeds = np.random.SeedSequence([seed, side]).generate_state(len(controls))
        apart = max(1, round(sweeps * (side / 8) ** 2))
        runs = [model(size, control, count, apart, own) for control, own in zip(controls, seeds, strict=True)]
        spins[side], values[side] = np.concatenate([run[0] for run in runs]), np.repeat(controls, count)
        if runs[0][1] is not None:
            energies[side] = np.concatenate([run[1] for run in runs])
    return spins, values, energies or None
