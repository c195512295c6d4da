"""Models that the package knows nothing of, simulated apart from it. Each gives [snapshot, *shape] and energies."""

from functools import cache

import numba
import numpy as np


def neighbours_at(shape, steps, periodic=True):
    """[site, step]. Beyond an open edge is the extra site `prod(shape)`."""
    moved = np.indices(shape).reshape(len(shape), -1, 1) + np.array(steps).T[:, None]
    inside = ((moved >= 0) & (moved < np.array(shape)[:, None, None])).all(axis=0)
    return np.where(inside | periodic, np.ravel_multi_index(tuple(moved), shape, mode="wrap"), np.prod(shape))


@numba.njit(nogil=True)
def _reflect(sites, table, pair, image):
    """Swaps a cluster with its `image` in a point of the square lattice (Heringa and Blöte, 1998)."""
    first = np.random.randint(len(table))  # noqa: NPY002
    is_swapped, stack = np.zeros(len(table), np.bool_), [first]
    sites[first], sites[image[first]] = sites[image[first]], sites[first]
    is_swapped[first] = is_swapped[image[first]] = True
    while stack:
        site = stack.pop()
        here, there = sites[site], sites[image[site]]
        for k in range(table.shape[1]):
            other = table[site, k]
            near, far = sites[other], sites[image[other]]
            if is_swapped[other] or near == far:
                continue
            apart, together = pair[k, here, near] * pair[k, there, far], pair[k, here, far] * pair[k, there, near]
            if apart < together * np.random.random():  # noqa: NPY002
                sites[other], sites[image[other]] = far, near
                is_swapped[other] = is_swapped[image[other]] = True
                stack.append(np.int64(other))


@numba.njit(nogil=True)
def _heat_bath(sites, table, couplings, pair, single, count, sweeps, warm_up, seed, reflections, images):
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
            for _ in range(reflections):
                _reflect(sites, table, pair, images[np.random.randint(len(images))])  # noqa: NPY002
        if row >= 0:
            for site in range(n):
                states[row, site] = sites[site]
                for k in range(table.shape[1]):
                    energies[row] += couplings[k, sites[site], sites[table[site, k]]] / 2
    return states, energies


@cache
def _images(size):
    """[point, site]: under some reflections that exchange the two sublattices."""
    rows, columns = np.indices((size, size)).reshape(2, 1, -1)
    down, across = np.random.default_rng(0).integers(size, size=(2, 200, 1))
    return ((down - rows) % size * size + (down + 2 * across + 1 - columns) % size).astype(np.uint32)


def heat_bath(start, bonds, single, temperature, count, sweeps, seed, periodic=True, reflects=False):
    """`bonds` maps a step to the pair's energies, [state, state]; `single` is each state's own energy."""
    steps = [*bonds, *(tuple(-np.array(step)) for step in bonds)]
    couplings = np.pad(np.array(2 * [*bonds.values()], float), [(0, 0), (0, 0), (0, 1)])
    sites, single = np.append(start.ravel(), len(single)).astype(np.uint8), np.array(single, float)
    table = neighbours_at(start.shape, steps, periodic).astype(np.uint32)
    images = _images(len(start)) if reflects else table[:0]
    factors = np.exp(-couplings / temperature), np.exp(-single / temperature)
    states, energies = _heat_bath(sites, table, couplings, *factors, count, sweeps, 100, seed, 8 * reflects, images)
    return states.reshape(count, *start.shape), energies + single[states].sum(axis=1)


FERRO = -np.outer([-1, 1], [-1, 1])
AXES = [(0, 1), (1, 0)]


def ising(coupling, field, steps=AXES, **options):
    def simulate(size, temperature, *run):
        shape = size if isinstance(size, tuple) else (size,) * len(steps[0])
        start = np.indices(shape).sum(axis=0) % 2 if coupling < 0 else np.ones(shape)
        return heat_bath(start, dict.fromkeys(steps, coupling * FERRO), [field, -field], temperature, *run, **options)

    return simulate


def blume_capel(size, temperature, *run):
    """With no crystal field."""
    bonds = dict.fromkeys(AXES, -np.outer([-1, 0, 1], [-1, 0, 1]))
    return heat_bath(np.zeros((size, size)), bonds, [0, 0, 0], temperature, *run)


def stripes(size, temperature, *run):
    """J1 = 1 and J2 = −1."""
    bonds = dict.fromkeys(AXES, FERRO) | dict.fromkeys([(1, 1), (1, -1)], -FERRO)
    return heat_bath(np.indices((size, size))[0] % 2, bonds, [0, 0], temperature, *run)


def hard_squares(size, temperature, *run):
    """At a chemical potential of 1, so that the activity is exp(1/T)."""
    bonds, start = dict.fromkeys(AXES, np.diag([0, 1e3])), np.indices((size, size)).sum(axis=0) % 2
    return heat_bath(start, bonds, [0, -1], temperature, *run, reflects=True)


def scan(model, sizes, controls, count, sweeps, seed=0):
    """The spins, the control values and the energies, each by size. `sweeps` is for L = 8, and grows as L², from 1."""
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
