"""inputs @ kernelᵀ for many features and few outputs, or the same product of their squares.

Each job takes a band of the features, and squares it in the cache.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.kernels.launch import launch, require_fit, round_up, share, suits
from spinbayes.kernels.matmul import multiply
from spinbayes.kernels.simd import LANES, add_outer, load, prefetch, scratch, store_sums, zeros

INPUTS, OUTPUTS = 4, 3 * LANES // 8  # a tile of sums that stays in registers
FORWARD_BAND, BACKWARD_BAND = 1_536, 256
MAX_OUTPUTS = 160  # past this a band of the kernel leaves the cache


@numba.njit
def _copy_band(values: np.ndarray, start: int, stop: int, squared: bool, out: np.ndarray) -> None:
    """Columns `start` to `stop`. Whatever else `out` has room for becomes zero."""
    for row in range(len(out)):
        source, target = values[min(row, len(values) - 1), start:stop], out[row]
        length = stop - start if row < len(values) else 0
        for at in range(length):
            target[at] = source[at] * source[at] if squared else source[at]
        target[length:] = 0


@numba.njit
def _forward_band(
    inputs: np.ndarray, kernel: np.ndarray, start: int, stop: int, squared: bool, out: np.ndarray
) -> None:
    """Each lane is a feature, so neither operand needs transposing."""
    length, n_out = round_up(stop - start, LANES), out.shape[1]
    few, band = scratch(INPUTS * length).reshape(INPUTS, length), scratch(n_out * length).reshape(n_out, length)
    _copy_band(kernel, start, stop, squared, band)
    for row in range(0, len(out), INPUTS):
        _copy_band(inputs[row:], start, stop, squared, few)
        for column in range(0, n_out, OUTPUTS):
            sums, coming_row = zeros(INPUTS, OUTPUTS), row + INPUTS + column // OUTPUTS % INPUTS
            for at in range(0, length, LANES):
                prefetch(inputs, coming_row * inputs.shape[1] + start + at)
                sums = add_outer(sums, load(few, at, length, INPUTS), load(band, column * length + at, length, OUTPUTS))
            store_sums(out, row * n_out + column, n_out, 1, sums)


@numba.njit(parallel=True, cache=True)
def _forward(inputs: np.ndarray, kernel: np.ndarray, squared: bool, out: np.ndarray) -> None:
    """Each band's own sums, [band, input, output], in whole tiles."""
    for band in numba.prange(len(out)):
        start, stop = share(inputs.shape[1], band, len(out))
        _forward_band(inputs, kernel, start, stop, squared, out[band])


@numba.njit
def _backward_band(
    upstream: np.ndarray, own: np.ndarray, other: np.ndarray, start: int, stop: int, squared: bool, out: np.ndarray
) -> None:
    """A band of the gradient by one operand, `own`: upstream @ other, through the squares."""
    if not squared:
        multiply(upstream, other[None, :, start:stop], out[None, :, start:stop])
        return
    squares = scratch(len(other) * (stop - start)).reshape(1, len(other), -1)
    _copy_band(other, start, stop, squared, squares[0])
    multiply(upstream, squares, out[None, :, start:stop])
    for row in range(len(own)):
        values, slopes = own[row, start:stop], out[row, start:stop]
        for at in range(stop - start):
            slopes[at] *= values[at] + values[at]


@numba.njit(parallel=True, cache=True)
def _backward(
    upstream: np.ndarray,
    transposed: np.ndarray,
    inputs: np.ndarray,
    kernel: np.ndarray,
    squared: bool,
    by_inputs: np.ndarray,
    by_kernel: np.ndarray,
) -> None:
    """The last band takes the remainder too, so that none is shorter than a vector."""
    n_bands = max(1, inputs.shape[1] // BACKWARD_BAND)
    for band in numba.prange(n_bands):
        start = np.int64(band) * BACKWARD_BAND
        stop = start + BACKWARD_BAND if band < n_bands - 1 else inputs.shape[1]
        _backward_band(upstream, inputs, kernel, start, stop, squared, by_inputs)
        _backward_band(transposed, kernel, inputs, start, stop, squared, by_kernel)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, kernel: Tensor, squared: bool) -> Tensor:
        (batch, n_features), n_out = inputs.shape, len(kernel)
        n_bands = round_up(-(-n_features // FORWARD_BAND), torch.get_num_threads())
        sums = inputs.new_empty(n_bands, round_up(batch, INPUTS), round_up(n_out, OUTPUTS))
        launch(_forward, inputs, kernel, squared, sums)
        context.save_for_backward(inputs, kernel)
        context.squared = squared
        return sums.sum(dim=0)[:batch, :n_out].contiguous()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        operands, both_ways = context.saved_tensors, (upstream.contiguous()[None], upstream.T.contiguous()[None])
        by_inputs, by_kernel = map(torch.empty_like, operands)
        launch(_backward, *both_ways, *operands, context.squared, by_inputs, by_kernel)
        return by_inputs, by_kernel, None


def product(inputs: Tensor, kernel: Tensor, squared: bool = False) -> Tensor:
    """[input, feature] and [output, feature] → [input, output]. Whatever does not suit the routines goes to torch."""
    if not (suits(inputs, kernel) and inputs.ndim == 2 and kernel.shape[1] >= LANES and len(kernel) <= MAX_OUTPUTS):
        return inputs.square() @ kernel.square().T if squared else inputs @ kernel.T
    require_fit(inputs, kernel, (len(kernel), inputs.shape[1]))
    return _Product.apply(inputs.contiguous(), kernel.contiguous(), squared)
