"""The mean and variance of a dense layer's outputs, for many features and few outputs.

Each job takes a band of the features, and squares it in the cache. A ReLU after the layer makes half the upstream
gradient zero, and the backward pass skips that half. A `scale` with no rows is one that is not given.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.compiling import compiled
from spinbayes.kernels.launch import launch, require_fit, round_up, share, suits
from spinbayes.kernels.simd import (
    LANES,
    add_outer,
    add_products,
    load,
    prefetch,
    scratch,
    splat,
    store,
    store_sums,
    zeros,
)

INPUTS, OUTPUTS = 4, 3 * LANES // 8  # a tile of sums that stays in registers
FORWARD_BAND = 1_536
PANEL = 64  # features whose gradients are summed together, in registers
VECTORS = PANEL // LANES
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]  # each row's end; each entry's place in a panel, and its values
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


@compiled(parallel=True)
def _forward(inputs: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """Each band's own sums, [band, moment, input, output], in whole tiles."""
    for band in numba.prange(len(out)):
        start, stop = share(inputs.shape[1], band, len(out))
        for moment in range(out.shape[1]):
            _forward_band(inputs, scale if moment else mean, start, stop, moment == 1, out[band, moment])


@numba.njit
def _nonzero(upstream: np.ndarray) -> Sparse:
    """Of [moment, row, column], where either moment is not zero. The variance's are doubled, for the square's slope."""
    n_moments, n_rows, n_columns = upstream.shape
    ends, places = np.empty(n_rows, np.uint64), np.empty(n_rows * n_columns, np.uint32)
    values, count = np.empty((2, len(places)), np.float32), np.uint64(0)
    for row in range(n_rows):
        for column in range(n_columns):
            first, last = upstream[0, row, column], upstream[n_moments - 1, row, column]
            places[count], values[0, count], values[1, count] = column * PANEL, first, last + last
            count += np.uint64((first != 0) | (last != 0))
        ends[row] = count
    return ends, places, values


@numba.njit
def _backward_panel(
    upstream: Sparse, moment: int, own: np.ndarray, other: np.ndarray, start: int, add: bool, out: np.ndarray
) -> None:
    """A moment's gradient by the operand `own`: upstream @ other, or for the variance own × (upstream @ other²)."""
    (ends, places, values), across, nothing = upstream, own.shape[1], zeros(1, VECTORS)
    panel = scratch(len(other) * PANEL)
    for row in range(len(other)):
        part = load(other, row * across + start, LANES, VECTORS)
        store(panel, row * PANEL, 0, LANES, add_products(nothing, part, part) if moment else (part,))
    factors, first = values[moment], np.uint64(0)
    for row, end in enumerate(ends):
        sums, at = nothing, row * across + start
        for ahead in range(at + PANEL, at + 2 * PANEL, 16):
            prefetch(own, ahead)
            prefetch(out, ahead)
        for entry in range(first, end):
            sums = add_outer(sums, (splat(factors[entry]),), load(panel, places[entry], LANES, VECTORS))
        if moment:
            before = (load(out, at, LANES, VECTORS),) if add else nothing
            sums = add_products(before, sums[0], load(own, at, LANES, VECTORS))
        store(out, at, 0, LANES, sums)
        first = end


@compiled(parallel=True)
def _backward(
    n_jobs: int,
    upstream: np.ndarray,
    transposed: np.ndarray,
    inputs: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    by_inputs: np.ndarray,
    by_mean: np.ndarray,
    by_scale: np.ndarray,
) -> None:
    """The last panel overlaps the one before it, so both belong to the last job."""
    n_features = inputs.shape[1]
    for job in numba.prange(n_jobs):
        first, last = share(n_features // PANEL, job, n_jobs)
        by_rows, by_columns = _nonzero(upstream), _nonzero(transposed)
        for panel in range(first, last + (job == n_jobs - 1 and n_features % PANEL > 0)):
            start = min(panel * PANEL, n_features - PANEL)
            for moment in range(len(upstream)):
                kernel, by_kernel = (scale, by_scale) if moment else (mean, by_mean)
                _backward_panel(by_rows, moment, inputs, kernel, start, moment == 1, by_inputs)
                _backward_panel(by_columns, moment, kernel, inputs, start, False, by_kernel)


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
        launch(_backward, torch.get_num_threads(), upstream, upstream.mT.contiguous(), *operands, *gradients)
        return gradients


def moments(inputs: Tensor, mean: Tensor, scale: Tensor | None = None) -> tuple[Tensor, ...]:
    """inputs @ meanᵀ and, given the weights' sds, inputs² @ scale²ᵀ.

    [input, feature] and [output, feature] → [input, output]. Whatever does not suit the routines goes to torch.
    """
    kernels = (mean,) if scale is None else (mean, scale)
    if not (suits(inputs, *kernels) and inputs.ndim == 2 and mean.shape[1] >= PANEL and len(mean) <= MAX_OUTPUTS):
        return (inputs @ mean.T,) if scale is None else (inputs @ mean.T, inputs.square() @ scale.square().T)
    for kernel in kernels:
        require_fit(inputs, kernel, (len(mean), inputs.shape[1]))
    scale = mean.new_empty(0, 0) if scale is None else scale
    return _Moments.apply(inputs.contiguous(), mean.contiguous(), scale.contiguous())
