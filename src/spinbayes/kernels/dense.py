"""The mean and variance of a dense layer's outputs, for many features and few outputs.

Each job takes a band of the features, and squares it in the cache. A ReLU after the layer makes half the upstream
gradient zero, and the backward pass skips that half. Pass an empty `scale` to skip the variance.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.bayes.noisy_layers import linear as plain_linear
from spinbayes.bayes.noisy_layers import moments as plain_moments
from spinbayes.compiling import compiled
from spinbayes.kernels.kernel import Kernel
from spinbayes.kernels.launch import launch, require_fit, round_up, share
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
    upstream: Sparse, moment: int, own: np.ndarray, other: np.ndarray, start: int, shared: bool, out: np.ndarray
) -> None:
    """A moment's gradient by the operand `own`: upstream @ other, or for the variance own × (upstream @ other²).

    If both moments depend on `own`, it is `shared`, and the variance's gradient is added to the mean's.
    """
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
            before = (load(out, at, LANES, VECTORS),) if shared else nothing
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
    grad_inputs: np.ndarray,
    grad_mean: np.ndarray,
    grad_scale: np.ndarray,
) -> None:
    """The last panel overlaps the one before it, so both belong to the last job."""
    n_features, in_rows, in_columns = inputs.shape[1], _nonzero(upstream), _nonzero(transposed)
    for job in numba.prange(n_jobs):
        first, last = share(n_features // PANEL, job, n_jobs)
        for panel in range(first, last + (job == n_jobs - 1 and n_features % PANEL > 0)):
            start = min(panel * PANEL, n_features - PANEL)
            for moment in range(len(upstream)):
                kernel, grad_kernel = (scale, grad_scale) if moment else (mean, grad_mean)
                _backward_panel(in_rows, moment, inputs, kernel, start, True, grad_inputs)
                _backward_panel(in_columns, moment, kernel, inputs, start, False, grad_kernel)


class _Dense(Kernel):
    """[input, feature] → the outputs' mean, [input, output], and given a `scale` their variance too."""

    def plain(self, inputs: Tensor, mean: Tensor, bias: Tensor | None, scale: Tensor | None) -> Any:
        return plain_linear(inputs, mean, bias) if scale is None else plain_moments(inputs, mean, bias, scale)

    def supports(self, inputs: Tensor, mean: Tensor, *others: Tensor | None) -> bool:
        tiles_fit = inputs.ndim == 2 and mean.shape[1] >= PANEL and len(mean) <= MAX_OUTPUTS
        return tiles_fit and super().supports(inputs, mean, *others)

    def forward(self, inputs: Tensor, mean: Tensor, bias: Tensor | None, scale: Tensor | None) -> Any:
        (batch, n_features), n_out = inputs.shape, len(mean)
        kernels = [mean] if scale is None else [mean, scale]
        for kernel in kernels:
            require_fit(inputs, kernel, (n_out, n_features))
        arrays = inputs.contiguous(), mean.contiguous(), mean.new_empty(0, 0) if scale is None else scale.contiguous()
        n_bands = round_up(-(-n_features // FORWARD_BAND), torch.get_num_threads())
        sums = inputs.new_empty(n_bands, len(kernels), round_up(batch, INPUTS), round_up(n_out, OUTPUTS))
        launch(_forward, *arrays, sums)
        outputs = tuple(sums[:, moment, :batch, :n_out].sum(dim=0) for moment in range(len(kernels)))
        if bias is not None:
            outputs[0].add_(bias)
        return outputs[0] if scale is None else outputs, arrays

    def backward(self, operands: Any, kept: Any, upstream: Any) -> tuple[Tensor | None, ...]:
        (_, _, bias, scale), stacked = operands, torch.stack(upstream)
        grad_inputs, grad_mean, grad_scale = gradients = tuple(map(torch.empty_like, kept))
        launch(_backward, torch.get_num_threads(), stacked, stacked.mT.contiguous(), *kept, *gradients)
        grad_bias = None if bias is None else upstream[0].sum(dim=0)
        return grad_inputs, grad_mean, grad_bias, None if scale is None else grad_scale


moments = _Dense()


def linear(inputs: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    return moments(inputs, kernel, bias, None)
