"""A convolution in the Fourier basis: Tᵀ K T x, where T transforms an image and K is the kernel's spectrum.

The transforms are small dense matrices. A few images at a time go through every stage, and so stay in the cache.
A part is real or imaginary.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor, nn

from spinbayes.compiling import compiled
from spinbayes.kernels.kernel import Kernel
from spinbayes.kernels.launch import launch, require_fit, round_up, share
from spinbayes.kernels.matmul import multiply, multiply_into
from spinbayes.kernels.pixels import for_each_pixel, relu, through_relu, to_images, to_rows
from spinbayes.kernels.simd import LANES, scratch

# The transforms are dense matrices, whose cost per pixel grows with the image. Past this size they stop paying.
MAX_SIDE = 32


class _Transforms(NamedTuple):
    down: Tensor  # [1, vertical frequency × part, H]
    across: Tensor  # [1, horizontal frequency × part, part × W]
    of_kernel: Tensor  # [part in, 1, frequency, part out, tap]


def _waves(frequencies: Tensor, positions: Tensor) -> Tensor:
    """Complex, [frequency, position]."""
    return torch.exp(-2j * math.pi * torch.outer(frequencies, positions.double()))


def _as_real(factors: Tensor) -> Tensor:
    """Each complex factor as a 2 × 2 matrix: [row, column] → [row, part out, part in, column]."""
    return torch.stack([factors.real, -factors.imag, factors.imag, factors.real], dim=1).unflatten(1, (2, 2))


@cache
@torch.inference_mode(False)  # training may use the cached matrices next
def _transforms(height: int, width: int, side: int) -> _Transforms:
    """The period exceeds the image by half a kernel, so wrapping around meets only zeros.

    For real inputs a vertical frequency and its negative carry the same information. One is kept, and counted twice.
    Shifting them by half a step leaves at most one without such a partner.
    """
    rows, columns = height + side // 2, width + side // 2
    vertical = torch.arange(1, rows + 1, 2).double() / (2 * rows)
    horizontal = torch.arange(columns).double() / columns
    down = _as_real(_waves(vertical, torch.arange(height)))[:, :, 0].flatten(0, 1)
    across = _as_real(_waves(horizontal, torch.arange(width))).reshape(2 * columns, 2 * width)
    taps, count = side // 2 - torch.arange(side), torch.where(vertical == 0.5, 1, 2)[:, None]
    of_kernel = _as_real(torch.kron(count * _waves(vertical, taps), _waves(horizontal, taps)) / (rows * columns))
    matrices = down[None], across[None], of_kernel.permute(2, 0, 1, 3)[:, None]
    return _Transforms(*(matrix.float().contiguous() for matrix in matrices))


@numba.njit
def _transform(image: np.ndarray, down: np.ndarray, across: np.ndarray, out: np.ndarray) -> None:
    """[H × W × channel] → [frequency × part × channel]."""
    _, n_rows, height = down.shape
    halfway = scratch(len(image) // height * n_rows)
    multiply(down, image.reshape(1, height, -1), halfway.reshape(1, n_rows, -1))
    multiply(across, halfway.reshape(n_rows // 2, across.shape[2], -1), out.reshape(n_rows // 2, across.shape[1], -1))


@numba.njit
def _restore(spectrum: np.ndarray, down: np.ndarray, across: np.ndarray, out: np.ndarray) -> None:
    """The transpose of `_transform`."""
    _, n_rows, height = down.shape
    halfway = scratch(len(out) // height * n_rows)
    rows = spectrum.reshape(n_rows // 2, across.shape[1], -1)
    multiply(_transposed(across), rows, halfway.reshape(n_rows // 2, across.shape[2], -1))
    multiply(_transposed(down), halfway.reshape(1, n_rows, -1), out.reshape(1, height, -1))


@numba.njit
def _transposed(matrix: np.ndarray) -> np.ndarray:
    """numba's `transpose` takes seconds to compile."""
    return as_strided(matrix, (1, matrix.shape[2], matrix.shape[1]), (0, matrix.strides[2], matrix.strides[1]))


@numba.njit
def _mix(spectra: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """[input, frequency × part × in] → [input, frequency × part × out]."""
    count, (n_frequencies, n_in, n_out) = len(spectra), kernel.shape
    mixed = scratch(count * n_frequencies * n_out).reshape(count, -1)
    left = as_strided(spectra, (n_frequencies, count, n_in), (4 * n_in, spectra.strides[0], 4))
    multiply(left, kernel, as_strided(mixed, (n_frequencies, count, n_out), (4 * n_out, mixed.strides[0], 4)))
    return mixed


@compiled(parallel=True)
def _forward(
    n_jobs: int,
    images: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
    rectified: bool,
    spectra: np.ndarray,
    out: np.ndarray,
) -> None:
    biases = for_each_pixel(bias, out.shape[1])
    for job in numba.prange(n_jobs):
        first, last = share(len(images), job, n_jobs)
        for index in range(first, last):
            _transform(images[index], down, across, spectra[index])
        mixed = _mix(spectra[first:last], kernel)
        for index in range(first, last):
            _restore(mixed[index - first], down, across, out[index])
            _finish(out[index], biases, rectified)


@numba.njit
def _finish(pixels: np.ndarray, biases: np.ndarray, rectified: bool) -> None:
    for at in range(len(pixels)):
        pixels[at] = relu(pixels[at] + biases[at]) if rectified else pixels[at] + biases[at]


@compiled(parallel=True)
def _backward(
    upstream: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    kernel: np.ndarray,
    outputs: np.ndarray,
    rectified: bool,
    spectra: np.ndarray,
    grad_images: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """The same stages with the `kernel` transposed. Each job has its own sum for the bias."""
    for job in numba.prange(len(grad_bias)):
        first, last = share(len(upstream), job, len(grad_bias))
        slopes = scratch(upstream.shape[1])
        for index in range(first, last):
            through_relu(upstream[index], outputs[index], rectified, slopes, grad_bias[job])
            _transform(slopes, down, across, spectra[index])
        mixed = _mix(spectra[first:last], kernel)
        for index in range(first, last):
            _restore(mixed[index - first], down, across, grad_images[index])


def _n_jobs(batch: int, spectrum: Tensor) -> int:
    """Each job reads the kernel's whole spectrum, so a larger one is shared among more images."""
    images = 6 if spectrum.nbytes < 4e6 else 24
    return round_up(-(-batch // images), min(torch.get_num_threads(), batch // 4 + 1))


@dataclass
class _Convolution(Kernel):
    rectified: bool

    def plain(self, images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        outputs = nn.functional.conv2d(images, kernel, bias, padding=kernel.shape[2] // 2)
        return outputs.relu() if self.rectified else outputs

    def supports(self, images: Tensor, kernel: Tensor, bias: Tensor) -> bool:
        """There must be at least a vector of channels, both in and out."""
        sizes_fit = max(images.shape[2:]) <= MAX_SIDE and min(kernel.shape[:2]) >= LANES
        return sizes_fit and super().supports(images, kernel, bias)

    def forward(self, images: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        (batch, n_in, height, width), n_out, side = images.shape, len(bias), kernel.shape[2]
        require_fit(images, kernel, (n_out, n_in, side, side))
        down, across, of_kernel = _transforms(height, width, side)
        n_frequencies = of_kernel.shape[2]
        parts = kernel.new_empty(n_frequencies, 2, n_in, 2, n_out)
        taps = kernel.permute(1, 2, 3, 0).contiguous().view(n_in, 1, -1, n_out)
        multiply_into(parts.permute(1, 2, 3, 0, 4), of_kernel.transpose(2, 3), taps)
        spectrum = parts.view(n_frequencies, 2 * n_in, 2 * n_out)
        spectra = images.new_empty(batch, n_frequencies * 2 * n_in)
        out, n_jobs = images.new_empty(batch, height * width * n_out), _n_jobs(batch, spectrum)
        launch(
            _forward, n_jobs, to_rows(images), down, across, spectrum, bias.contiguous(), self.rectified, spectra, out
        )
        return to_images(out, height, width), (spectra, spectrum, out)

    def backward(self, operands: Any, kept: Any, upstream: Any) -> tuple[Tensor, Tensor, Tensor]:
        (images, kernel, _), (spectra, spectrum, out) = operands, kept
        (batch, _, height, width), (n_out, n_in, side, _) = images.shape, kernel.shape
        (down, across, of_kernel), n_frequencies = _transforms(height, width, side), len(spectrum)
        slopes, grad_rows = out.new_empty(batch, n_frequencies * 2 * n_out), out.new_empty(batch, height * width * n_in)
        grad_bias, transposed = out.new_zeros(_n_jobs(batch, spectrum), out.shape[1]), spectrum.mT.contiguous()
        rows = to_rows(*upstream)
        launch(_backward, rows, down, across, transposed, out, self.rectified, slopes, grad_rows, grad_bias)

        # At each frequency the inputs' spectra meet the slopes'. Then the kernel's transform is undone.
        grad_spectrum = out.new_empty(2 * n_in, n_frequencies, 1, 1, 2 * n_out)
        left, right = (own.view(batch, n_frequencies, 1, 1, -1).movedim(0, 3) for own in (spectra, slopes))
        multiply_into(grad_spectrum.movedim(0, 3), left.mT, right)
        grad_taps = out.new_empty(2, n_in, 1, side**2, n_out)
        multiply_into(grad_taps, of_kernel.flatten(2, 3).mT[:, None], grad_spectrum.view(2, n_in, 1, -1, n_out))
        grad_kernel = torch.add(*grad_taps).view(n_in, side, -1, n_out).permute(3, 0, 1, 2)
        return to_images(grad_rows, height, width), grad_kernel, grad_bias.view(-1, n_out).sum(dim=0)


def convolve(images: Tensor, kernel: Tensor, bias: Tensor | None, rectified: bool = False) -> Tensor:
    """[input, channel, H, W] → the same with channels last in memory, with "same" zero padding and perhaps a ReLU."""
    return _Convolution(rectified)(images, kernel, kernel.new_zeros(len(kernel)) if bias is None else bias)
