"""The mean and variance of a dense layer's outputs, for many features and few outputs.

Each job takes a band of the features, and squares it in the cache. A `scale` with no rows is one that is not given.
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
def _forward(inputs: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """Each band's own sums, [band, moment, input, output], in whole tiles."""
    for band in numba.prange(len(out)):
        start, stop = share(inputs.shape[1], band, len(out))
        for moment in range(out.shape[1]):
            _forward_band(inputs, scale if moment else mean, start, stop, moment == 1, out[band, moment])


@numba.njit
def _through_squares(
    upstream: np.ndarray, own: np.ndarray, other: np.ndarray, start: int, stop: int, add: bool, out: np.ndarray
) -> None:
    """A band of the variance's gradient by one operand: 2 × own × (upstream @ other²)."""
    squares = scratch(len(other) * (stop - start)).reshape(1, len(other), -1)
    slopes = scratch(len(own) * (stop - start)).reshape(1, len(own), -1)
    _copy_band(other, start, stop, True, squares[0])
    multiply(upstream, squares, slopes)
    for row in range(len(own)):
        values, target = own[row, start:stop], out[row, start:stop]
        for at in range(stop - start):
            slope = (values[at] + values[at]) * slopes[0, row, at]
            target[at] = target[at] + slope if add else slope


@numba.njit(parallel=True, cache=True)
def _backward(
    upstream: np.ndarray,
    transposed: np.ndarray,
    inputs: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    by_inputs: np.ndarray,
    by_mean: np.ndarray,
    by_scale: np.ndarray,
) -> None:
    """`upstream` is [moment, input, output]. The last band takes the remainder, so none is shorter than a vector."""
    n_bands = max(1, inputs.shape[1] // BACKWARD_BAND)
    for band in numba.prange(n_bands):
        start = int(band) * BACKWARD_BAND
        stop = start + BACKWARD_BAND if band < n_bands - 1 else inputs.shape[1]
        multiply(upstream[:1], mean[None, :, start:stop], by_inputs[None, :, start:stop])
        multiply(transposed[:1], inputs[None, :, start:stop], by_mean[None, :, start:stop])
        if len(scale):
            _through_squares(upstream[1:], inputs, scale, start, stop, True, by_inputs)
            _through_squares(transposed[1:], scale, inputs, start, stop, False, by_scale)


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, mean: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
        (batch, n_features), n_out = inputs.shape, len(mean)
        n_bands = round_up(-(-n_features // FORWARD_BAND), torch.get_num_threads())
        sums = inputs.new_empty(n_bands, 2 if len(scale) else 1, round_up(batch, INPUTS), round_up(n_out, OUTPUTS))
        launch(_forward, inputs, mean, scale, sums)
        context.save_for_backward(inputs, mean, scale)
        return tuple(sums[:, moment, :batch, :n_out].sum(dim=0) for moment in range(sums.shape[1]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *by_moments: Tensor) -> tuple[Tensor, ...]:
        operands, upstream = context.saved_tensors, torch.stack(by_moments)
        gradients = tuple(map(torch.empty_like, operands))
        launch(_backward, upstream, upstream.mT.contiguous(), *operands, *gradients)
        return gradients


def moments(inputs: Tensor, mean: Tensor, scale: Tensor | None = None) -> tuple[Tensor, ...]:
    """inputs @ meanᵀ and, given the weights' sds, inputs² @ scale²ᵀ.

    [input, feature] and [output, feature] → [input, output]. Whatever does not suit the routines goes to torch.
    """
    kernels = (mean,) if scale is None else (mean, scale)
    if not (suits(inputs, *kernels) and inputs.ndim == 2 and mean.shape[1] >= LANES and len(mean) <= MAX_OUTPUTS):
        return (inputs @ mean.T,) if scale is None else (inputs @ mean.T, inputs.square() @ scale.square().T)
    for kernel in kernels:
        require_fit(inputs, kernel, (len(mean), inputs.shape[1]))
    scale = mean.new_empty(0, 0) if scale is None else scale
    return _Moments.apply(inputs.contiguous(), mean.contiguous(), scale.contiguous())
