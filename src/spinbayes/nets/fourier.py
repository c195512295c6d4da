"""A convolution for small images with many channels, computed in the Fourier basis."""

import math
from functools import cache

import torch
from torch import Tensor, nn

# The transforms are dense matrices, whose cost per pixel grows with the image. Past this size they stop paying.
MAX_PIXELS = 144
MIN_BATCH = 16


@cache
def _transforms(height: int, width: int, kernel: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Real matrices that take an image and a kernel to frequencies, and their product back to pixels.

    The period exceeds the image by half a kernel, so wrapping around meets only zeros. Of each frequency and its
    negative, which carry the same information for real inputs, one is kept and counted twice.
    """
    periods = torch.tensor([height, width]) + kernel // 2
    frequencies = torch.cartesian_prod(*map(torch.arange, periods.tolist()))
    index, mirrored = torch.arange(len(frequencies)), (-frequencies % periods) @ torch.tensor([periods[1], 1])
    kept = index <= mirrored
    count = torch.where(index == mirrored, 1, 2)[kept]

    def waves(positions: Tensor) -> tuple[Tensor, Tensor]:
        phase = 2 * math.pi * (frequencies[kept].double() / periods) @ positions.double().T
        return phase.cos(), -phase.sin()

    taps = kernel // 2 - torch.arange(kernel)
    real, imaginary = waves(torch.cartesian_prod(taps, taps))
    of_kernel = torch.stack([real, -imaginary, imaginary, real], dim=1)  # a complex product as a 2 × 2 matrix
    of_image = torch.stack(waves(torch.cartesian_prod(torch.arange(height), torch.arange(width))), dim=1)
    to_pixels = of_image * count[:, None, None] / len(frequencies)
    return of_image.flatten(0, 1).to(dtype), of_kernel.flatten(0, 1).to(dtype), to_pixels.flatten(0, 1).T.to(dtype)


class FourierConv2d(nn.Conv2d):
    """`nn.Conv2d` with "same" zero padding. On a CPU, small images take half the arithmetic this way."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2)

    def forward(self, images: Tensor) -> Tensor:
        """[input, channel, H, W] → [input, channel, H, W], channels last in memory."""
        batch, channels, height, width = images.shape
        if not images.is_cpu or height * width > MAX_PIXELS or batch < MIN_BATCH:
            return super().forward(images)
        with torch.inference_mode(False):  # the matrices are cached, and training may use them next
            of_image, of_kernel, to_pixels = _transforms(height, width, self.kernel_size[0], images.dtype)
        spectrum = torch.bmm(of_image.expand(batch, -1, -1), images.flatten(2).transpose(1, 2))
        # Both parts of an output frequency need both parts of the input's: [frequency × part, input, part × channel].
        spectrum = spectrum.view(batch, -1, 1, 2 * channels).expand(-1, -1, 2, -1).flatten(1, 2).transpose(0, 1)
        kernel = (of_kernel @ self.weight.permute(2, 3, 1, 0).flatten(0, 1).flatten(1)).view(
            len(of_image), -1, self.out_channels
        )
        product = torch.bmm(spectrum, kernel).transpose(0, 1)
        pixels = torch.bmm(to_pixels.expand(batch, -1, -1), product)
        if self.bias is not None:
            pixels += self.bias
        return pixels.view(batch, height, width, -1).permute(0, 3, 1, 2)
