"""Wall time and peak memory of large jobs, each in a fresh process. Needs about 3 GB of temporary disk."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workers import HERE, print_table

READ = """
import sys
from spinbayes.data.files import Files
data = Files(sys.argv[1], "phases", labels=sys.argv[2])
for name in ("train", "val", "test"):
    data.split(name)
"""


def measured(name, *words):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], cwd=scratch, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return name, f"{time.perf_counter() - start:.0f}", f"{usage.ru_maxrss / 2**20:.2f}"


def rows():
    for options in ["data.size=128 data.n_train=20000", "data.n_train=100000", "data.n_train=1000000"]:
        yield measured(f"`data=ising1d {options}`", HERE.parent / "train.py", "data=ising1d", *options.split())

    # Written a block at a time: a child's peak memory starts from its parent's.
    block = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (1_000, 1_600))
    with Path(scratch, "spins.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|i1", "fortran_order": False, "shape": (10**6, 40, 40)})
        file.writelines([block.tobytes()] * 1_000)
    with Path(scratch, "spins.txt").open("w") as file:
        file.writelines(["".join(" ".join(map(str, row)) + "\n" for row in block)] * 100)
    for name, count in {"spins.npy": 10**6, "spins.txt": 10**5}.items():
        np.save(Path(scratch, "labels.npy"), np.arange(count) % 2)
        yield measured(f"reading {count:,} snapshots of 40 × 40 from `{name}`", "-c", READ, name, "labels.npy")


with tempfile.TemporaryDirectory() as scratch:
    print_table(["job", "seconds", "peak GB"], rows())
