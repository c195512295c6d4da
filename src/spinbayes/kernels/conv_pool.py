"""A 5 × 5 convolution, 2 × 2 max-pooling and a ReLU in one pass.

Only one pixel of each pooled window passes a gradient back, so the backward pass does a quarter of the usual work.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from spinbayes.kernels.launch import launch
from spinbayes.kernels.simd import LANES, fma, if_greater, load, splat, splat_from, store

SIDE = 5


@numba.njit(forceinline=True)
def _add_tap(sums: Any, weights: Any, image: np.ndarray, at: int, across: int, down: int) -> Any:
    """Adds one tap to the sums of a window's four pixels."""
    return (
        fma(splat_from(image, at), weights, sums[0]),
        fma(splat_from(image, at + across), weights, sums[1]),
        fma(splat_from(image, at + down), weights, sums[2]),
        fma(splat_from(image, at + down + across), weights, sums[3]),
    )


@numba.njit(forceinline=True)
def _pool(sums: Any, pooled: np.ndarray, winners: np.ndarray, at: int) -> None:
    """A window's winner is 2 × row + column."""
    best, winner = sums[0], splat(0)
    for number, pixel in enumerate(sums[1:], 1):
        best, winner = if_greater(pixel, best, pixel, best), if_greater(pixel, best, splat(number), winner)
    store(pooled, at, if_greater(splat(0), best, splat(0), best))
    store(winners, at, winner)


@numba.njit(parallel=True, cache=True)
def _forward(
    images: np.ndarray,
    corners: np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Each lane is an output channel. Two windows go together, to give the processor eight independent sums."""
    n_out, across, down = pooled.shape[2], images.shape[3], images.shape[2] * images.shape[3]
    for index in numba.prange(len(images)):
        image = images[index]
        for left in range(0, len(corners), 2):
            right = min(left + 1, len(corners) - 1)
            # Spare lanes spill into the next window. Going down the channels, it is always written afterwards.
            for channel in range(len(bias) - LANES, -1, -LANES):
                start, tap = load(bias, channel), channel
                lefts = rights = (start, start, start, start)
                for row in range(0, SIDE * down, down):
                    for at in range(row, row + SIDE * across):
                        weights = load(kernel, tap)
                        lefts = _add_tap(lefts, weights, image, corners[left] + at, across, down)
                        rights = _add_tap(rights, weights, image, corners[right] + at, across, down)
                        tap += len(bias)
                _pool(lefts, pooled[index], winners[index], left * n_out + channel)
                _pool(rights, pooled[index], winners[index], right * n_out + channel)


@numba.njit
def _no_rows() -> Any:
    return splat(0), splat(0), splat(0), splat(0), splat(0)


@numba.njit(forceinline=True)
def _add_rows(sums: Any, factor: Any, values: np.ndarray, at: int, down: int) -> Any:
    """Adds `factor` times five rows of `values`."""
    return (
        fma(factor, load(values, at), sums[0]),
        fma(factor, load(values, at + down), sums[1]),
        fma(factor, load(values, at + 2 * down), sums[2]),
        fma(factor, load(values, at + 3 * down), sums[3]),
        fma(factor, load(values, at + 4 * down), sums[4]),
    )


@numba.njit(parallel=True, cache=True)
def _by_kernel(
    images: np.ndarray, corners: np.ndarray, winners: np.ndarray, upstream: np.ndarray, out: np.ndarray
) -> None:
    """Each image's own gradient, [input, out channel, row, column × channel], so that threads share no sum."""
    across, down = images.shape[3], images.shape[2] * images.shape[3]
    offsets = np.array([0, across, down, down + across])
    for index in numba.prange(len(images)):
        image = images[index]
        for channel in range(out.shape[1]):
            for lane in range(0, out.shape[3], LANES):
                sums = _no_rows()
                for window in range(len(corners)):
                    at = corners[window] + offsets[np.uint32(winners[index, window, channel])] + lane
                    sums = _add_rows(sums, splat(upstream[index, window, channel]), image, at, down)
                for row, total in enumerate(sums):
                    store(out[index, channel, row], lane, total)


@numba.njit(parallel=True, cache=True)
def _by_images(
    shifted: np.ndarray, corners: np.ndarray, winners: np.ndarray, upstream: np.ndarray, out: np.ndarray
) -> None:
    """`shifted` is the kernel as each winner lays it on its window's patch: [out channel, winner, row, lane]."""
    down, length = out.shape[2] * out.shape[3], shifted.shape[3]
    for index in numba.prange(len(out)):
        image = out[index]
        for window in range(len(corners)):
            for lane in range(0, length, LANES):
                sums, last = _no_rows(), splat(0)
                for channel in range(len(shifted)):
                    slope = splat(upstream[index, window, channel])
                    at = (4 * channel + np.int32(winners[index, window, channel])) * (SIDE + 1) * length + lane
                    sums = _add_rows(sums, slope, shifted, at, length)
                    last = fma(slope, load(shifted, at + SIDE * length), last)
                for row, total in enumerate(sums + (last,)):  # noqa: RUF005
                    at = corners[window] + row * down + lane
                    store(image, at, fma(splat(1), total, load(image, at)))


def _fill_lanes(values: Tensor) -> Tensor:
    return nn.functional.pad(values, (0, -values.shape[-1] % LANES)).contiguous()


class _ConvPool(torch.autograd.Function):
    """Padded images [input, H, W, channel] → [input, window, channel]."""

    @staticmethod
    def forward(context: Any, images: Tensor, corners: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        shape = (len(corners), len(kernel))
        size = shape[0] * shape[1]
        pooled, winners = (images.new_empty(len(images), size + LANES)[:, :size].unflatten(1, shape) for _ in range(2))
        launch(_forward, images, corners, _fill_lanes(kernel.permute(2, 3, 1, 0)), _fill_lanes(bias), pooled, winners)
        context.save_for_backward(images, corners, kernel, pooled, winners)
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor]:
        images, corners, kernel, pooled, winners = context.saved_tensors
        upstream = (upstream * pooled.sign()).contiguous()
        kernel = kernel.permute(0, 2, 3, 1)
        by_rows = images.new_empty(len(images), *_fill_lanes(kernel.flatten(2)).shape)
        launch(_by_kernel, images, corners, winners, upstream, by_rows)
        by_kernel = by_rows.sum(dim=0)[..., : SIDE * kernel.shape[3]].unflatten(2, (SIDE, -1)).permute(0, 3, 1, 2)
        by_images = None
        if context.needs_input_grad[0]:
            shifts = [nn.functional.pad(kernel, (0, 0, x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
            by_images = torch.zeros_like(images)
            launch(
                _by_images, _fill_lanes(torch.stack(shifts, dim=1).flatten(3)), corners, winners, upstream, by_images
            )
        return by_images, None, by_kernel, upstream.sum(dim=0).sum(dim=0)


def conv_pool_relu(images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """[input, channel, H, W] → [input, channel, H/2, W/2], with "same" zero padding and channels last in memory."""
    _, channels, height, width = images.shape
    if kernel.shape != (len(bias), channels, SIDE, SIDE):
        raise ValueError(f"a kernel of shape {tuple(kernel.shape)} does not fit images of shape {tuple(images.shape)}")
    margin, down = SIDE // 2, (width + SIDE - 1) * channels
    spare_rows = -(-LANES // down)  # a vector may reach past the last pixel
    padded = nn.functional.pad(images.permute(0, 2, 3, 1), (0, 0, margin, margin, margin, margin + spare_rows))
    corners = 2 * (down * torch.arange(height // 2)[:, None] + channels * torch.arange(width // 2))
    pooled = _ConvPool.apply(padded.contiguous(), corners.flatten(), kernel, bias)
    return pooled.unflatten(1, corners.shape).permute(0, 3, 1, 2)
