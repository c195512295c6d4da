"""Independent energies a second at Tc on one core, beside each of mcising's algorithms, taking turns."""

import statistics
import time

import mcising
import numpy as np
from workers import print_table

from spinbayes.physics.exact import CRITICAL_TEMPERATURE
from spinbayes.physics.lattices import neighbour_table
from spinbayes.physics.observables import autocorrelation_time, energy_per_site
from spinbayes.physics.wolff import sample_chain

TC = CRITICAL_TEMPERATURE["square"]


def ours(size, count, seed):
    """Two sweeps apart, about as far as mcising's cluster samples are. Neither side's warm-up is counted."""
    neighbours, seeds, start = neighbour_table("square", size), np.random.SeedSequence(seed), time.perf_counter()
    sample_chain(neighbours, TC, 0, seeds, 2)
    warm_up = time.perf_counter() - start
    energies = energy_per_site(sample_chain(neighbours, TC, count, seeds, 2), neighbours)
    return count / autocorrelation_time(energies) / (time.perf_counter() - start - 2 * warm_up)


def theirs(algorithm, moves):
    def rate(size, count, seed):
        simulation = mcising.IsingSimulation(size, 1.0, 0.0, 0.0, 0.0, seed, algorithm)
        simulation.sweep(3_000 if algorithm != "swendsen_wang" else 200, temperature=TC)
        energies, start = np.empty(count), time.perf_counter()
        for row in range(count):
            simulation.sweep(moves, temperature=TC)
            energies[row] = simulation.energy()
        return count / autocorrelation_time(energies) / (time.perf_counter() - start)

    return rate


CONTENDERS = {
    "spinbayes": ours,
    "mcising Wolff": theirs("wolff", 5),
    "mcising Swendsen-Wang": theirs("swendsen_wang", 2),
    "mcising Metropolis": theirs("metropolis", 10),
}


def row(size, count):
    turns = [[rate(size, count, seed) for rate in CONTENDERS.values()] for seed in range(4)]
    rates = [statistics.mean(own) for own in zip(*turns, strict=True)]
    return [size, *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / max(rates[1:]):.2f}×"]


ours(8, 10, 0)  # compiles
print_table(["L", *CONTENDERS, "over the fastest"], [row(40, 10_000), row(128, 5_000)])
