"""Simulated snapshots, kept on disk under a key of everything that determines them."""

import hashlib
import inspect
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from spinbayes.physics import splitmix, wolff
from spinbayes.physics.models import SpinModel
from spinbayes.reading.states import to_spins
from spinbayes.storage import atomic_write


def cached_chains(
    root: Path,
    model: SpinModel,
    size: int,
    temperatures: Sequence[float],
    counts: Sequence[int],
    seed: Sequence[int],
    sweeps: float,
) -> np.ndarray:
    """The Ising chains of `wolff.sample_chains`, end to end: ±1 in [snapshot, site]."""
    neighbours = model.neighbours(size)
    sampler = inspect.getsource(wolff) + inspect.getsource(splitmix)
    recipe = repr((sampler, model, list(temperatures), list(counts), list(seed), sweeps))
    path = root / "ising2d" / f"{hashlib.sha256(recipe.encode() + neighbours.tobytes()).hexdigest()[:24]}.npz"
    # A missing or damaged entry is made again; the archive's checksum detects damage.
    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(path) as archive:
        return to_spins(archive["bits"], len(neighbours))
    chains = wolff.sample_chains(model, size, temperatures, counts, seed, sweeps)
    bits = np.concatenate([np.packbits(chains.pop(0).reshape(-1, len(neighbours)), axis=1) for _ in counts])
    with suppress(OSError), atomic_write(path) as file:  # a compute node's home folder is often read-only
        np.savez(file, bits=bits)
    return to_spins(bits, len(neighbours))
