"""Independent energies a second from mcising and from ALPS's spinmc. `sampler.py` runs this as a worker."""

import contextlib
import importlib.util
import tempfile
import time

import numpy as np
from workers import serve


def mcising_energies(algorithm, moves, lattice, size, coupling, temperature, count, seed):
    """The series and its seconds, after warm-up; None where mcising is missing or has no such algorithm."""
    if not importlib.util.find_spec("mcising"):
        return None
    import mcising

    try:
        simulation = mcising.IsingSimulation(size, coupling, 0.0, 0.0, 0.0, seed, algorithm, lattice)
    except ValueError:
        return None
    simulation.sweep(100 * moves, temperature=temperature)
    energies, start = np.empty(count), time.perf_counter()
    for row in range(count):
        simulation.sweep(moves, temperature=temperature)
        energies[row] = simulation.energy()
    return energies.tolist(), time.perf_counter() - start


def alps_rate(update, lattice, size, coupling, q, temperature, count, seed):
    """By ALPS's own binning analysis. A run that hardly measures gives the start-up and warm-up, which do not count."""
    import pyalps

    def run(sweeps):
        model = {"MODEL": "Potts", "q": q} if q else {"MODEL": "Ising"}
        box = {"LATTICE": "simple cubic lattice" if lattice == "cubic" else "square lattice", "L": size}
        length = {"THERMALIZATION": 200, "SWEEPS": sweeps, "UPDATE": update, "SEED": seed}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            job = pyalps.writeInputFiles("job", [model | box | length | {"J": coupling, "T": temperature}])
            start = time.perf_counter()
            pyalps.runApplication("spinmc", job, Tmin=1)
            seconds = time.perf_counter() - start
            (energy,) = pyalps.loadMeasurements(pyalps.getResultFiles(prefix="job"), ["Energy"])[0]
        return energy.y[0].variance / energy.y[0].error ** 2, seconds

    (independent, seconds), (_, overhead) = run(count), run(200)
    return float(independent / max(seconds - overhead, seconds / 2))


serve(mcising_energies, alps_rate)
