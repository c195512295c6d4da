"""Wall time and peak memory of each feature, in a fresh process each time."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workers import HERE, print_table

SMALL_LENET = "data.size=16 data.n_train={2000} data.n_val={500} data.n_test={500} trainer.max_steps={25}"
FEATURES = {  # a number in braces is the usual size
    **{f"`method={name}`": f"{SMALL_LENET} method={name}" for name in ("svi", "map", "laplace", "dropout", "ensemble")},
    "`method=nuts`": "experiment=neuron data.n_points={20} data.n_train={10}",
    "`method=exact`": "data=ising1d data.n_train={1400}",
    "`prior=spike_slab`": "data=ising1d prior=spike_slab data.n_train={1400}",
    "`prior=ard`": "data=ising1d prior=ard data.n_train={1400}",
    "`method=sandwich`": "data=files data.task=snapshots data.path=chain{2000}.npy",
}
SIMULATE = "import sys; from spinbayes.data.ising2d import Ising2D; Ising2D(n_train=int(sys.argv[1])).split('train')"


def measured(*words):
    """Seconds and peak GB."""
    start, environment = time.perf_counter(), os.environ | {"SPINBAYES_DATA": scratch}
    process = subprocess.Popen(
        [sys.executable, *map(str, words)], cwd=scratch, stdout=subprocess.DEVNULL, env=environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start:.1f}", f"{usage.ru_maxrss / 2**20:.2f}"


def train(options):
    return measured(HERE.parent / "train.py", *options.split())


def command_rows():
    yield "`--help`", *train("--help")
    yield "start-up: the imports of a run", *measured("-c", "import spinbayes.cli.train")
    os.environ["NUMBA_CACHE_DIR"] = scratch
    yield "`python train.py`, nothing simulated or compiled yet", *train("")
    yield "`python train.py`, again", *train("")
    for options in ["data.size=128 data.n_train=20000", "data.n_train=100000", "data.n_train=1000000"]:
        yield f"`data=ising1d {options}`", *train(f"data=ising1d {options}")


def growth_rows():
    for count in (2_000, 20_000):
        flips = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (count, 40), p=[0.2, 0.8])
        np.save(Path(scratch, f"chain{count}.npy"), flips.cumprod(axis=1))
    for name, options in FEATURES.items():
        usual, tenfold = (train(re.sub(r"{(\d+)}", rf"\g<1>{zero}", options)) for zero in ("", "0"))
        yield name, *usual, *tenfold
    yield "simulating 20,000 snapshots", *measured("-c", SIMULATE, 20_001), *measured("-c", SIMULATE, 200_000)


with tempfile.TemporaryDirectory() as scratch:
    print_table(["command", "seconds", "peak GB"], command_rows())
    print_table(["feature", "seconds", "peak GB", "seconds at 10×", "peak GB at 10×"], growth_rows())
