"""How often the 95% intervals of cheap studies hold the known Tc and ν. No seed here was used to choose the priors."""

import argparse

import numpy as np
from workers import print_table

from spinbayes.api import Snapshots, find_transition, simulate
from spinbayes.data.models import Simulated
from spinbayes.physics.exact import critical_temperature
from spinbayes.physics.models import SpinModel
from spinbayes.tasks.critical_point import CriticalPoint

MODELS = {  # with ν and the sizes
    "square": (SpinModel(), 1, [8, 12, 16, 24]),
    "triangular": (SpinModel("triangular"), 1, [8, 12, 16, 24]),
    "honeycomb antiferromagnet": (SpinModel("honeycomb", -1), 1, [8, 12, 16, 24]),
    "cubic": (SpinModel("cubic"), 0.62997, [4, 6, 8, 12]),
    "Potts, q = 3": (SpinModel(q=3), 5 / 6, [8, 12, 16, 24]),
}


def study(model, sizes, seed):
    """As `experiment=critical_point` does it."""
    plan = CriticalPoint(sizes, snapshots=12_000, draws=5, seed=seed)
    plan.prepare(Simulated(sizes[0], model.lattice, model.coupling, model.q, seed=seed))
    return plan.transition()


def grid(model, sizes, seed):
    """As a user might: 1,000 states at each of ten temperatures, with energies for odd seeds."""
    steps = np.linspace(-0.2, 0.25, 10) + np.random.default_rng(seed).uniform(-0.025, 0.025)
    temperatures = critical_temperature(model) * (1 + steps * (0.4 if model.q else 1))
    made = simulate(sizes, temperatures, 1_000, **vars(model), seed=seed)
    return find_transition(Snapshots(made.spins, made.temperatures, made.energies if seed % 2 else None), seed=seed)


def summary(estimates, known):
    """A study that gives no interval counts as a miss."""
    given = [own for own in estimates if own]
    half_width = np.median([(own.high - own.low) / 2 for own in given])
    return f"{sum(own.covers(known) for own in given)} of {len(estimates)}", f"{half_width:.2g}"


def row(name, way, seeds):
    model, nu, sizes = MODELS[name]
    found = [way(model, sizes, seed) for seed in seeds]
    tc, exponent = (
        summary([own.tc for own in found], critical_temperature(model)),
        summary([own.nu for own in found], nu),
    )
    return [name, way.__name__, *tc, *exponent, sum(own.kind == "continuous" for own in found)]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--first-seed", type=int, default=5_000)
parser.add_argument("--seeds", type=int, default=6, help="for each row")
options = parser.parse_args()
cases = [(name, way) for name in MODELS for way in (study, grid)]
rows = (
    row(*case, [options.first_seed + 100 * at + own for own in range(options.seeds)]) for at, case in enumerate(cases)
)
print_table(["model", "samples from", "Tc held", "±", "ν held", "±", "continuous"], rows)
