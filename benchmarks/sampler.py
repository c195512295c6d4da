"""Independent energies a second at Tc on one core, beside each algorithm of mcising and ALPS, taking turns."""

import argparse
import statistics
import time

import numpy as np
from workers import Worker, print_table

from spinbayes.physics.exact import critical_temperature
from spinbayes.physics.models import SpinModel
from spinbayes.physics.observables import autocorrelation_time
from spinbayes.physics.wolff import Chain

CASES = {  # with L and the number of snapshots
    "square": (SpinModel(), 40, 10_000),
    "antiferromagnet": (SpinModel(coupling=-1), 40, 10_000),
    "cubic": (SpinModel("cubic"), 12, 6_000),
    "Potts, q = 3": (SpinModel(q=3), 32, 20_000),
    "Potts, q = 10": (SpinModel(q=10), 12, 200_000),
}
MCISING_MOVES = {"wolff": 5, "swendsen_wang": 2, "metropolis": 10}  # between snapshots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", default=".venv-peers/bin/python", help="a Python with pyalps and, if it can, mcising")
parser.add_argument("--turns", type=int, default=3)
options = parser.parse_args()
peers = Worker(options.peers, "peer_samplers.py")


def worth(energies):
    return len(energies) / autocorrelation_time(np.asarray(energies))


def ours(model, size, count, seed):
    """Two sweeps apart, about as far as the peers' cluster samples are. No side's warm-up is counted."""
    chain, start = Chain(model, size, critical_temperature(model), np.random.SeedSequence(seed), 2), time.perf_counter()
    energies = model.energies(chain.sample(count))
    seconds = time.perf_counter() - start
    return worth(energies) / seconds


def rates(model, size, count, seed):
    case = {"lattice": model.lattice, "size": size, "coupling": model.coupling, "seed": seed}
    case["temperature"] = critical_temperature(model)
    found = {"spinbayes": ours(model, size, count, seed)}
    for algorithm, moves in {} if model.q else MCISING_MOVES.items():
        moves *= 8 if (algorithm, model.lattice) == ("wolff", "cubic") else 1  # whose clusters are smaller
        if series := peers("mcising_energies", algorithm=algorithm, moves=moves, count=count // 2, **case):
            found[f"mcising {algorithm}"] = worth(series[0]) / series[1]
    for update in ("cluster", "local"):
        found[f"ALPS {update}"] = peers("alps_rate", update=update, q=model.q, count=2 * count, **case)
    return found


def row(name, model, size, count):
    turns = [rates(model, size, count, seed) for seed in range(options.turns)]
    means = {contender: statistics.mean(turn[contender] for turn in turns) for contender in turns[0]}
    own = means.pop("spinbayes")
    best = [
        max((key for key in means if key.startswith(peer)), key=means.get, default="") for peer in ("mcising", "ALPS")
    ]
    shown = [f"{means[key]:,.0f} ({key.split()[1]})" if key else "–" for key in best]
    return [name, size, f"{own:,.0f}", *shown, f"{own / max(means.values()):.1f}×"]


ours(SpinModel(), 8, 10, 0), ours(SpinModel("cubic"), 4, 10, 0)  # compiles
print_table(
    ["model", "L", "spinbayes", "mcising", "ALPS", "over the fastest"], (row(name, *own) for name, own in CASES.items())
)
