"""A million snapshots of 400 spins through `read_snapshots`, beside libraries that only parse the same file.

Needs 1.2 GB of temporary disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workers import print_table

N_STATES, N_SPINS, BLOCK = 1_000_000, 400, 1_000
OURS = "from spinbayes.api import read_snapshots; read_snapshots(path)"
PEERS = {
    "NumPy": "import numpy as np; np.load(path) if path.endswith('npy') else np.loadtxt(path, np.int8, delimiter=mark)",
    "pandas": "import pandas as pd; pd.read_csv(path, sep=mark or r'\\s+', header=None, dtype='int8')",
}
MEASURED = """
import resource, sys, time
path, mark, start = sys.argv[1], sys.argv[2] or None, time.perf_counter()
{}
print(f"{{time.perf_counter() - start:.1f}} s, {{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}} GB")
"""


def write(path, mark, n_states):
    """A block at a time: a child's peak memory starts from its parent's."""
    block = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (BLOCK, N_SPINS))
    with path.open("wb") as file:
        if path.suffix == ".npy":
            header = {"descr": "|i1", "fortran_order": False, "shape": (n_states, N_SPINS)}
            np.lib.format.write_array_header_1_0(file, header)
            content = block.tobytes()
        else:
            cell = "{}" if mark else "{:2}"
            content = "".join((mark or " ").join(map(cell.format, row)) + "\n" for row in block).encode()
        file.writelines([content] * (n_states // BLOCK))


def measured(code, path, mark):
    return subprocess.check_output([sys.executable, "-c", MEASURED.format(code), path, mark], text=True).strip()


def rows(folder):
    for name, mark in {"int8.npy": "", "commas.csv": ",", "aligned.txt": ""}.items():
        write(path := Path(folder, name), mark, N_STATES // 10)
        tenth = measured(OURS, path, mark)
        write(path, mark, N_STATES)
        codes = [OURS, *PEERS.values()][: 2 if path.suffix == ".npy" else None]
        yield [f"`{name}`", tenth, *(measured(code, path, mark) for code in codes), "–"][:5]
        path.unlink()


with tempfile.TemporaryDirectory() as scratch:
    print_table(["file", "a tenth of it", "`read_snapshots`", *PEERS], rows(scratch))
