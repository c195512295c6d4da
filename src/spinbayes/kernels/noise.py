"""Noise from hashed counters, since torch's CPU generator is serial and would cost as much as a convolution.

For training, sixteen bits index a table. Predictions get float32's full 24 bits.
"""

import math
from collections.abc import Sequence

import numba
import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from spinbayes.bayes.noise import Noise
from spinbayes.compiling import compiled
from spinbayes.kernels.kernel import is_cpu_float, untraced
from spinbayes.kernels.launch import launch
from spinbayes.physics.splitmix import random_bits

_ENTRIES, _BLOCK = 2**16, 2**12
_SMALL = 2**14  # below this many values, torch is as quick
_quantiles = ndtri((np.arange(_ENTRIES) + 0.5) / _ENTRIES)
_NORMALS = (_quantiles / _quantiles.std()).astype(np.float32)
_SIGNS = np.sign(_NORMALS)


@compiled(parallel=True)
def _look_up(table: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    for block in numba.prange(len(out)):
        bits = np.empty(_BLOCK // 4, np.uint64)
        for at in range(len(bits)):  # in a loop of its own, the hash is vectorised
            bits[at] = random_bits(seed, int(block) * len(bits) + at)
        for at, entry in enumerate(bits.view(np.uint16)):
            out[block, at] = table[entry]


@compiled(parallel=True)
def _uniforms(seed: np.uint64, out: np.ndarray) -> None:
    """The midpoints of 2²⁴ equal steps from −1 to 1."""
    for at in numba.prange(len(out)):
        step = np.int32(random_bits(seed, int(at)) >> np.uint64(40))
        out[at] = np.float32(2 * step + 1 - 2**24) * np.float32(2**-24)


def _seed() -> np.uint64:
    """Follows torch's."""
    return np.uint64(int(torch.randint(2**62, ())))


def _worth_hashing(like: Tensor, size: int) -> bool:
    return untraced() and is_cpu_float(like) and size > _SMALL


def _from_table(table: np.ndarray, shape: Sequence[int]) -> Tensor:
    size = math.prod(shape)
    out = torch.empty(size // _BLOCK + 1, _BLOCK, dtype=torch.float32)
    launch(_look_up, table, _seed(), out)
    return out.view(-1)[:size].view(*shape)


class HashedNoise(Noise):
    def normal_like(self, like: Tensor) -> Tensor:
        """Mean 0 and variance 1, on 65,536 quantiles of the normal."""
        if not _worth_hashing(like, like.numel()):
            return super().normal_like(like)
        return _from_table(_NORMALS, like.shape)

    def full_normal_like(self, like: Tensor) -> Tensor:
        if not _worth_hashing(like, like.numel()):
            return super().full_normal_like(like)
        out = like.new_empty(like.numel())
        launch(_uniforms, _seed(), out)
        return out.erfinv_().mul_(math.sqrt(2)).view(like.shape)

    def signs(self, shape: Sequence[int], like: Tensor) -> Tensor:
        if not _worth_hashing(like, math.prod(shape)):
            return super().signs(shape, like)
        return _from_table(_SIGNS, shape)
