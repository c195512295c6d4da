"""A convolution for small images with many channels, computed in the Fourier basis."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from spinbayes.kernels.launch import suits
from spinbayes.kernels.matmul import bmm

# The transforms are dense matrices, whose cost per pixel grows with the image. Past this size they stop paying.
MAX_SIDE = 32


class _Transforms(NamedTuple):
    """Real matrices. A part is real or imaginary."""

    down: Tensor  # [vertical frequency × part, H]
    across: Tensor  # [horizontal frequency × part, part × W]
    up: Tensor  # undoes `down`
    back: Tensor  # undoes `across`
    of_kernel: Tensor  # [frequency × part × part, tap]


def _waves(period: int, positions: Tensor) -> Tensor:
    """Complex, [frequency, position]."""
    return torch.exp(-2j * math.pi / period * torch.outer(torch.arange(period), positions).double())


def _as_real(factors: Tensor) -> Tensor:
    """Each complex factor as a 2 × 2 matrix: [row, column] → [row, part out, part in, column]."""
    return torch.stack([factors.real, -factors.imag, factors.imag, factors.real], dim=1).unflatten(1, (2, 2))


@cache
@torch.inference_mode(False)  # training may use the cached matrices next
def _transforms(height: int, width: int, kernel: int) -> _Transforms:
    """The period exceeds the image by half a kernel, so wrapping around meets only zeros.

    For real inputs a vertical frequency and its negative carry the same information. One is kept, and counted twice.
    """
    rows, columns = height + kernel // 2, width + kernel // 2
    kept = rows // 2 + 1
    count = torch.where(2 * torch.arange(kept) % rows == 0, 1, 2).repeat_interleave(2)
    down = _as_real(_waves(rows, torch.arange(height))[:kept])[:, :, 0].flatten(0, 1)
    across = _as_real(_waves(columns, torch.arange(width))).reshape(2 * columns, 2 * width)
    taps = kernel // 2 - torch.arange(kernel)
    of_kernel = _as_real(torch.kron(_waves(rows, taps)[:kept], _waves(columns, taps))).transpose(1, 2).flatten(0, 2)
    matrices = down, across, down.T * count / rows, across.T / columns, of_kernel
    return _Transforms(*(matrix.float().contiguous() for matrix in matrices))


def _apply(matrix: Tensor, values: Tensor, last: int) -> Tensor:
    """`matrix` times each block of `values` that has `last` columns: → [block, row, last]."""
    blocks = values.reshape(-1, matrix.shape[1], last)
    return bmm(matrix.expand(len(blocks), -1, -1), blocks)


class FourierConv2d(nn.Conv2d):
    """`nn.Conv2d` with "same" zero padding. On a CPU, small images take a third of the arithmetic this way."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2)

    def forward(self, images: Tensor) -> Tensor:
        """[input, channel, H, W] → [input, channel, H, W], channels last in memory."""
        batch, n_in, height, width = images.shape
        if not suits(images, self.weight) or max(height, width) > MAX_SIDE:
            return super().forward(images)
        n_out = self.out_channels
        down, across, up, back, of_kernel = _transforms(height, width, self.kernel_size[0])
        spectrum = _apply(across, _apply(down, images.permute(0, 2, 3, 1), width * n_in), n_in)
        kernel = _apply(of_kernel, self.weight.permute(2, 3, 1, 0), n_in * n_out).view(-1, 2, 2, n_in, n_out)
        kernel = kernel.transpose(2, 3).reshape(-1, 2 * n_in, 2 * n_out)  # [frequency, part × in, part × out]
        product = bmm(spectrum.view(batch, -1, 2 * n_in).transpose(0, 1), kernel).transpose(0, 1)
        pixels = _apply(up, _apply(back, product, n_out), width * n_out)
        if self.bias is not None:
            pixels += self.bias.repeat(width)
        return pixels.view(batch, height, width, n_out).permute(0, 3, 1, 2)
