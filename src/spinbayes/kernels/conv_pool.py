"""A 5 × 5 convolution, 2 × 2 max-pooling and a ReLU in one pass.

Only one pixel of each pooled window passes a gradient back, so the backward pass does a quarter of the usual work.
A window's winner is that pixel's 2 × row + column.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.kernels.launch import launch, require_fit, round_up, share
from spinbayes.kernels.pixels import for_each_pixel, relu, through_relu, to_images, to_rows
from spinbayes.kernels.simd import LANES, add_outer, if_greater, load, load_pairs, scratch, splat, store, zeros

SIDE, MARGIN = 5, 2
PATCH = SIDE + 1  # what a window's four pixels read
Size = tuple[int, int]  # H and W


@numba.njit
def _canvas(size: Size, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Zeros for an image and its margins, [row, column × depth], and where each window's patch starts in them."""
    (height, width), spare_rows = size, 1 + LANES // (SIDE * depth)  # a vector may reach past the last pixel
    canvas = np.zeros((height + 2 * MARGIN + spare_rows, (width + 2 * MARGIN) * depth), np.float32)
    corners = np.empty((height // 2) * (width // 2), np.int64)
    for window in range(len(corners)):
        corners[window] = 2 * (window // (width // 2) * canvas.shape[1] + window % (width // 2) * depth)
    return canvas, corners


@numba.njit
def _in_lanes(kernel: np.ndarray) -> np.ndarray:
    """[group of out channels, row × in channel, column, out channel × image of a pair]."""
    n_out, n_in = kernel.shape[:2]
    lanes = scratch(round_up(2 * n_out, LANES) * n_in * SIDE**2).reshape(-1, SIDE * n_in, SIDE, LANES)
    for group, tap, x, lane in np.ndindex(lanes.shape):
        channel = (group * LANES + lane) // 2
        lanes[group, tap, x, lane] = kernel[channel, tap % n_in, tap // n_in, x] if channel < n_out else 0
    return lanes


@numba.njit(forceinline=True)
def _slide(sums: Any, pixels: Any, weights: Any) -> Any:
    """Adds a row of the kernel to the sums of two neighbouring pixels."""
    sums = add_outer(add_outer(sums, pixels[0:2], weights[0:1]), pixels[1:3], weights[1:2])
    sums = add_outer(add_outer(sums, pixels[2:4], weights[2:3]), pixels[3:5], weights[3:4])
    return add_outer(sums, pixels[4:6], weights[4:5])


@numba.njit(forceinline=True)
def _pool(upper: Any, lower: Any, maxima: np.ndarray, winners: np.ndarray, at: int) -> None:
    best, winner = upper[0][0], splat(0)
    for number, pixel in enumerate((upper[1][0], lower[0][0], lower[1][0]), 1):
        best, winner = if_greater(pixel, best, pixel, best), if_greater(pixel, best, splat(number), winner)
    store(maxima, at, 0, 0, ((best,),))
    store(winners, at, 0, 0, ((winner,),))


@numba.njit
def _pool_pair(
    pair: np.ndarray, corners: np.ndarray, lanes: np.ndarray, maxima: np.ndarray, winners: np.ndarray
) -> None:
    """Two windows go together, to give the processor eight independent sums."""
    n_in, per_window, down = lanes.shape[1] // SIDE, (len(maxima) - LANES) // len(corners), pair.shape[1]
    starts = np.empty(lanes.shape[1], np.int64)
    for tap in range(len(starts)):
        starts[tap] = tap // n_in * down + tap % n_in * 2
    for left in range(0, len(corners), 2):
        right = min(left + 1, len(corners) - 1)
        # Spare lanes spill into the next window. Going down the channels, it is always written afterwards.
        for group in range(len(lanes) - 1, -1, -1):
            a = b = c = d = zeros(2, 1)
            one, other = corners[left], corners[right]
            for tap, at in enumerate(starts, group * len(starts)):
                weights = load(lanes, tap * SIDE * LANES, LANES, SIDE)
                a = _slide(a, load_pairs(pair, one + at, 2 * n_in, PATCH), weights)
                b = _slide(b, load_pairs(pair, one + at + down, 2 * n_in, PATCH), weights)
                c = _slide(c, load_pairs(pair, other + at, 2 * n_in, PATCH), weights)
                d = _slide(d, load_pairs(pair, other + at + down, 2 * n_in, PATCH), weights)
            _pool(a, b, maxima, winners, left * per_window + group * LANES)
            _pool(c, d, maxima, winners, right * per_window + group * LANES)


@numba.njit
def _forward_few(
    images: np.ndarray, size: Size, kernel: np.ndarray, bias: np.ndarray, out: np.ndarray, winners: np.ndarray
) -> None:
    """Two images are interleaved and each lane is a channel of one, so that even six channels fill most of a vector.

    The indices are unsigned because a signed one might wrap around, which keeps a loop from being vectorised.
    """
    n_in, length, odd = kernel.shape[1], out.shape[1], np.uint64(1)
    (pair, corners), lanes, biases = _canvas(size, 2 * n_in), _in_lanes(kernel), for_each_pixel(bias, length)
    maxima, places = scratch(2 * length + LANES), scratch(2 * length + LANES)
    for first in range(0, len(images), 2):
        second = min(first + 1, len(images) - 1)
        for y in range(size[0]):
            start, target = y * size[1] * n_in, pair[y + MARGIN, 2 * MARGIN * n_in :]
            one, other = images[first, start:], images[second, start:]
            for at in range(np.uint64(size[1] * n_in)):
                target[at + at], target[at + at + odd] = one[at], other[at]
        _pool_pair(pair, corners, lanes, maxima, places)
        for at in range(np.uint64(length)):
            out[first, at], out[second, at] = (
                relu(maxima[at + at] + biases[at]),
                relu(maxima[at + at + odd] + biases[at]),
            )
        for at in range(np.uint64(winners.shape[1])):
            winners[first, at], winners[second, at] = np.int32(places[at + at]), np.int32(places[at + at + odd])


@numba.njit(parallel=True, cache=True)
def _forward(
    n_jobs: int,
    images: np.ndarray,
    size: Size,
    kernel: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    winners: np.ndarray,
) -> None:
    for job in numba.prange(n_jobs):
        a, b = share(len(images), job, n_jobs)
        _forward_few(images[a:b], size, kernel, bias, out[a:b], winners[a:b])


@numba.njit
def _shifted(kernel: np.ndarray) -> np.ndarray:
    """The kernel as each winner lays it on its window's patch: [out channel, winner, row, column × in channel]."""
    n_out, n_in = kernel.shape[:2]
    shifted = scratch(n_out * 4 * PATCH * round_up(PATCH * n_in, LANES))
    shifted[:] = 0
    laid = shifted.reshape(n_out, 4, PATCH, -1)
    for out, channel, y, x in np.ndindex(kernel.shape):
        for winner in range(4):
            laid[out, winner, y + winner // 2, (x + winner % 2) * n_in + channel] = kernel[out, channel, y, x]
    return laid


@numba.njit(forceinline=True)
def _add_rows(out: np.ndarray, at: int, down: int, rows: Any, count: int) -> None:
    store(out, at, 0, down, add_outer((load(out, at, down, count),), (splat(1),), rows[0]))


@numba.njit
def _by_kernel(
    canvas: np.ndarray, corners: np.ndarray, winners: np.ndarray, slopes: np.ndarray, n_in: int, out: np.ndarray
) -> None:
    """Adds each winner's pixels, times its slope, to [out channel, row, column × in channel]."""
    (n_out, _, length), down = out.shape, canvas.shape[1]
    offsets = np.empty(4, np.int64)
    offsets[0], offsets[1], offsets[2], offsets[3] = 0, n_in, down, down + n_in
    for channel in range(n_out):
        for lane in range(0, length, LANES):
            sums = zeros(1, SIDE)
            for window in range(len(corners)):
                own = np.uint64(window * n_out + channel)
                rows = load(canvas, corners[window] + offsets[winners[own]] + lane, down, SIDE)
                sums = add_outer(sums, (splat(slopes[own]),), rows)
            _add_rows(out, channel * SIDE * length + lane, length, sums, SIDE)


@numba.njit
def _by_image(
    shifted: np.ndarray, corners: np.ndarray, winners: np.ndarray, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Adds each winner's kernel, times its slope, to a canvas."""
    n_out, _, _, length = shifted.shape
    for window in range(len(corners)):
        for lane in range(0, length, LANES):
            sums = zeros(1, PATCH)
            for channel in range(n_out):
                own = np.uint64(window * n_out + channel)
                rows = load(shifted, (4 * channel + winners[own]) * PATCH * length + lane, length, PATCH)
                sums = add_outer(sums, (splat(slopes[own]),), rows)
            _add_rows(out, corners[window] + lane, out.shape[1], sums, PATCH)


@numba.njit
def _copy(source: np.ndarray, target: np.ndarray, length: int) -> None:
    """numba's own slice assignment is slow to compile and to run."""
    for at in range(length):
        target[at] = source[at]


@numba.njit
def _backward_few(
    images: np.ndarray,
    size: Size,
    kernel: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
    upstream: np.ndarray,
    by_images: np.ndarray,
    by_kernel: np.ndarray,
    by_bias: np.ndarray,
) -> None:
    n_in, shifted, slopes = kernel.shape[1], _shifted(kernel), scratch(len(by_bias))
    (canvas, corners), (by_canvas, _), across = _canvas(size, n_in), _canvas(size, n_in), size[1] * n_in
    for index in range(len(images)):
        through_relu(upstream[index], pooled[index], True, slopes, by_bias)
        for y in range(size[0]):
            _copy(images[index, y * across :], canvas[y + MARGIN, MARGIN * n_in :], across)
        _by_kernel(canvas, corners, winners[index], slopes, n_in, by_kernel)
        if by_images.size:
            by_canvas.ravel()[:] = 0
            _by_image(shifted, corners, winners[index], slopes, by_canvas)
            for y in range(size[0]):
                _copy(by_canvas[y + MARGIN, MARGIN * n_in :], by_images[index, y * across :], across)


@numba.njit(parallel=True, cache=True)
def _backward(
    images: np.ndarray,
    size: Size,
    kernel: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
    upstream: np.ndarray,
    by_images: np.ndarray,
    by_kernel: np.ndarray,
    by_bias: np.ndarray,
) -> None:
    """Each job has its own sums for the kernel and the bias."""
    for job in numba.prange(len(by_bias)):
        a, b = share(len(images), job, len(by_bias))
        _backward_few(
            images[a:b],
            size,
            kernel,
            pooled[a:b],
            winners[a:b],
            upstream[a:b],
            by_images[a:b],
            by_kernel[job],
            by_bias[job],
        )


class _ConvPool(torch.autograd.Function):
    """An array with no columns is one that is not wanted."""

    @staticmethod
    def forward(context: Any, images: Tensor, kernel: Tensor, bias: Tensor, training: bool) -> Tensor:
        batch, _, height, width = images.shape
        rows, length = to_rows(images), (height // 2) * (width // 2) * len(bias)
        pooled, winners = rows.new_empty(batch, length), rows.new_empty(batch, length * training, dtype=torch.uint8)
        launch(_forward, torch.get_num_threads(), rows, (height, width), kernel, bias, pooled, winners)
        context.save_for_backward(rows, kernel, pooled, winners)
        context.size = height, width
        return to_images(pooled, height // 2, width // 2)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        rows, kernel, pooled, winners = context.saved_tensors
        (n_out, n_in), n_jobs, wanted = kernel.shape[:2], torch.get_num_threads(), context.needs_input_grad[0]
        by_rows, by_bias = rows.new_empty(len(rows), rows.shape[1] * wanted), rows.new_zeros(n_jobs, pooled.shape[1])
        by_lanes = rows.new_zeros(n_jobs, n_out, SIDE, round_up(SIDE * n_in, LANES))
        launch(_backward, rows, context.size, kernel, pooled, winners, to_rows(upstream), by_rows, by_lanes, by_bias)
        by_kernel = by_lanes.sum(dim=0)[..., : SIDE * n_in].view(n_out, SIDE, SIDE, n_in).permute(0, 3, 1, 2)
        by_images = to_images(by_rows, *context.size) if wanted else None
        return by_images, by_kernel, by_bias.view(-1, n_out).sum(dim=0), None


def conv_pool_relu(images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """[input, channel, H, W] → [input, channel, H/2, W/2], with "same" zero padding and channels last in memory."""
    require_fit(images, kernel, (len(bias), images.shape[1], SIDE, SIDE))
    return _ConvPool.apply(images, kernel.contiguous(), bias.contiguous(), torch.is_grad_enabled())
