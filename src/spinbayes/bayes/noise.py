"""Cheap noise for training steps, where torch's CPU generator would cost as much as a convolution.

Sixteen hashed bits index a table. Predictions never use this noise.
"""

from collections.abc import Sequence

import numba
import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from spinbayes.kernels.launch import launch
from spinbayes.physics.splitmix import random_bits

_ENTRIES, _BLOCK = 2**16, 2**12
_SMALL = 2**14  # below this many values, torch is as quick
_quantiles = ndtri((np.arange(_ENTRIES) + 0.5) / _ENTRIES)
_NORMALS = (_quantiles / _quantiles.std()).astype(np.float32)
_SIGNS = np.sign(_NORMALS)


@numba.njit(parallel=True, cache=True)
def _look_up(table: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    for block in numba.prange(len(out)):
        bits = np.empty(_BLOCK // 4, np.uint64)
        for at in range(len(bits)):  # in a loop of its own, the hash is vectorised
            bits[at] = random_bits(seed, int(block) * len(bits) + at)
        for at, entry in enumerate(bits.view(np.uint16)):
            out[block, at] = table[entry]


def _from_table(table: np.ndarray, shape: Sequence[int]) -> Tensor:
    size = torch.Size(shape).numel()
    out = torch.empty(size // _BLOCK + 1, _BLOCK, dtype=torch.float32)
    launch(_look_up, table, np.uint64(int(torch.randint(2**62, ()))), out)  # follows torch's seed
    return out.view(-1)[:size].view(*shape)


def normal_like(like: Tensor) -> Tensor:
    """Mean 0 and variance 1, on 65,536 quantiles of the normal."""
    if like.is_cpu and like.dtype == torch.float32 and like.numel() > _SMALL:
        return _from_table(_NORMALS, like.shape)
    return torch.randn_like(like)


def signs(shape: Sequence[int], like: Tensor) -> Tensor:
    """±1 with equal chance, on the device and in the type of `like`."""
    if like.is_cpu and like.dtype == torch.float32 and torch.Size(shape).numel() > _SMALL:
        return _from_table(_SIGNS, shape)
    return like.new_empty(tuple(shape)).bernoulli_().mul_(2).sub_(1)
