"""A 5 × 5 convolution, 2 × 2 max-pooling and a ReLU in one pass.

Only one pixel of each pooled window passes a gradient back, so the backward pass does a quarter of the usual work.
A window's winner is that pixel's 2 × row + column. `kernels` holds one for each image, or one for them all.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from spinbayes.compiling import compiled
from spinbayes.kernels.kernel import Kernel
from spinbayes.kernels.launch import launch, require_fit, round_up, share
from spinbayes.kernels.pixels import for_each_pixel, relu, through_relu, to_images, to_rows
from spinbayes.kernels.simd import LANES, add_outer, if_greater, load, load_pairs, scratch, splat, store, zeros
from spinbayes.nets.layout import channels_last

SIDE, MARGIN = 5, 2
PATCH = SIDE + 1  # what a window's four pixels read
Size = tuple[int, int]  # H and W


@numba.njit
def _blank(size: int) -> np.ndarray:
    room = scratch(size)
    room[:] = 0
    return room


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
def _to_lanes(kernel: np.ndarray, image: int, lanes: np.ndarray) -> None:
    """Fills one image's half of [group of out channels, row × in channel, column, out channel × image]."""
    n_out, n_in = kernel.shape[:2]
    for out in range(n_out):
        group, lane = divmod(np.uint64(2 * out + image), np.uint64(LANES))
        for channel in range(n_in):
            for y in range(SIDE):
                for x in range(SIDE):
                    lanes[group, np.uint64(y * n_in + channel), x, lane] = kernel[out, channel, y, x]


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
    images: np.ndarray, size: Size, kernels: np.ndarray, bias: np.ndarray, out: np.ndarray, winners: np.ndarray
) -> None:
    """Two images are interleaved and each lane is a channel of one, so that even six channels fill most of a vector.

    The indices are unsigned because a signed one might wrap around, which keeps a loop from being vectorised.
    """
    n_in, length, odd = kernels.shape[2], out.shape[1], np.uint64(1)
    (pair, corners), biases = _canvas(size, 2 * n_in), for_each_pixel(bias, length)
    lanes = _blank(round_up(2 * len(bias), LANES) * n_in * SIDE**2).reshape(-1, SIDE * n_in, SIDE, LANES)
    maxima, places = scratch(2 * length + LANES), scratch(2 * length + LANES)
    for first in range(0, len(images), 2):
        second = min(first + 1, len(images) - 1)
        if first < len(kernels):
            for image in range(2):
                _to_lanes(kernels[min(first + image, len(kernels) - 1)], image, lanes)
        for y in range(size[0]):
            start, target = y * size[1] * n_in, pair[y + MARGIN, 2 * MARGIN * n_in :]
            one, other = images[first, start:], images[second, start:]
            for at in range(np.uint64(size[1] * n_in)):
                target[at + at], target[at + at + odd] = one[at], other[at]
        _pool_pair(pair, corners, lanes, maxima, places)
        for at in range(np.uint64(length)):
            of_first, of_second = maxima[at + at] + biases[at], maxima[at + at + odd] + biases[at]
            out[first, at], out[second, at] = relu(of_first), relu(of_second)
        for at in range(np.uint64(winners.shape[1])):
            winners[first, at], winners[second, at] = np.int32(places[at + at]), np.int32(places[at + at + odd])


@compiled(parallel=True)
def _forward(
    n_jobs: int,
    images: np.ndarray,
    size: Size,
    kernels: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    winners: np.ndarray,
) -> None:
    for job in numba.prange(n_jobs):
        a, b = share(len(images), job, n_jobs)
        _forward_few(images[a:b], size, kernels[a:b] if len(kernels) > 1 else kernels, bias, out[a:b], winners[a:b])


@numba.njit
def _shift(kernel: np.ndarray, shifted: np.ndarray) -> None:
    """The kernel as each winner lays it on its window's patch: [out channel, winner, row, column × in channel]."""
    n_out, n_in = kernel.shape[:2]
    for out in range(n_out):
        for y in range(SIDE):
            for x in range(SIDE):
                for channel in range(n_in):
                    weight, left, right = (
                        kernel[out, channel, y, x],
                        np.uint64(x * n_in + channel),
                        np.uint64((x + 1) * n_in + channel),
                    )
                    shifted[out, 0, y, left] = shifted[out, 1, y, right] = weight
                    shifted[out, 2, y + 1, left] = shifted[out, 3, y + 1, right] = weight


@numba.njit(forceinline=True)
def _add_rows(out: np.ndarray, at: int, down: int, rows: Any, count: int) -> None:
    store(out, at, 0, down, add_outer((load(out, at, down, count),), (splat(1),), rows[0]))


@numba.njit
def _add_grad_kernel(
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
def _add_grad_image(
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
    kernels: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
    upstream: np.ndarray,
    grad_images: np.ndarray,
    grad_kernels: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    (n_out, n_in), slopes = kernels.shape[1:3], scratch(len(grad_bias))
    shifted = _blank(n_out * 4 * PATCH * round_up(PATCH * n_in, LANES)).reshape(n_out, 4, PATCH, -1)
    (canvas, corners), (grad_canvas, _), across = _canvas(size, n_in), _canvas(size, n_in), size[1] * n_in
    for index in range(len(images)):
        through_relu(upstream[index], pooled[index], True, slopes, grad_bias)
        for y in range(size[0]):
            _copy(images[index, y * across :], canvas[y + MARGIN, MARGIN * n_in :], across)
        _add_grad_kernel(canvas, corners, winners[index], slopes, n_in, grad_kernels[min(index, len(kernels) - 1)])
        if grad_images.size:
            if index < len(kernels):
                _shift(kernels[index], shifted)
            grad_canvas.ravel()[:] = 0
            _add_grad_image(shifted, corners, winners[index], slopes, grad_canvas)
            for y in range(size[0]):
                _copy(grad_canvas[y + MARGIN, MARGIN * n_in :], grad_images[index, y * across :], across)


@compiled(parallel=True)
def _backward(
    images: np.ndarray,
    size: Size,
    kernels: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
    upstream: np.ndarray,
    grad_images: np.ndarray,
    grad_kernels: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """Each job has its own sums for the bias, and for a shared kernel.

    Pass an empty array as `grad_images` to skip this gradient.
    """
    for job in numba.prange(len(grad_bias)):
        a, b = share(len(images), job, len(grad_bias))
        own, grad_own = (kernels[a:b], grad_kernels[a:b]) if len(kernels) > 1 else (kernels, grad_kernels[job:])
        _backward_few(
            images[a:b], size, own, pooled[a:b], winners[a:b], upstream[a:b], grad_images[a:b], grad_own, grad_bias[job]
        )


@dataclass
class _ConvPool(Kernel):
    training: bool  # whether to record the winners

    def plain(self, images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        convolve = partial(nn.functional.conv2d, bias=bias, padding=MARGIN)
        pixels = torch.vmap(convolve)(images, kernel) if kernel.ndim == 5 else convolve(channels_last(images), kernel)
        return nn.functional.max_pool2d(pixels, 2).relu()

    def forward(self, images: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        batch, n_in, height, width = images.shape
        shape, length = (len(bias), n_in, SIDE, SIDE), (height // 2) * (width // 2) * len(bias)
        require_fit(images, kernel, (batch, *shape) if kernel.ndim == 5 else shape)
        rows, kernels = to_rows(images), kernel.contiguous().view(-1, *shape)
        pooled = rows.new_empty(batch, length)
        winners = rows.new_empty(batch, length * self.training, dtype=torch.uint8)
        launch(_forward, torch.get_num_threads(), rows, (height, width), kernels, bias.contiguous(), pooled, winners)
        return to_images(pooled, height // 2, width // 2), (rows, kernels, pooled, winners)

    def backward(self, operands: Any, kept: Any, upstream: Any) -> tuple[Tensor | None, Tensor, Tensor]:
        (images, kernel, _), (rows, kernels, pooled, winners) = operands, kept
        (n_kernels, n_out, n_in), size, n_jobs = kernels.shape[:3], tuple(images.shape[2:]), torch.get_num_threads()
        grad_rows = rows.new_empty(len(rows), rows.shape[1] * images.requires_grad)
        grad_bias = rows.new_zeros(n_jobs, pooled.shape[1])
        sums = rows.new_zeros(n_kernels if n_kernels > 1 else n_jobs, n_out, SIDE, round_up(SIDE * n_in, LANES))
        launch(_backward, rows, size, kernels, pooled, winners, to_rows(*upstream), grad_rows, sums, grad_bias)
        grad_kernels = sums.sum_to_size(n_kernels, *sums.shape[1:])[..., : SIDE * n_in].unflatten(3, (SIDE, n_in))
        grad_images = to_images(grad_rows, *size) if images.requires_grad else None
        return grad_images, grad_kernels.movedim(4, 2).view(kernel.shape), grad_bias.view(-1, n_out).sum(dim=0)


def conv_pool_relu(images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """[input, channel, H, W] → [input, channel, H/2, W/2], with "same" zero padding and channels last in memory.

    The kernel may have a leading axis, to give each input its own.
    """
    return _ConvPool(torch.is_grad_enabled())(images, kernel, bias)
