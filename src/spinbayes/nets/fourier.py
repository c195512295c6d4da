"""A convolution for small images with many channels."""

from torch import Tensor, nn

from spinbayes.kernels.fourier import convolve
from spinbayes.kernels.launch import suits
from spinbayes.kernels.simd import LANES

# The transforms are dense matrices, whose cost per pixel grows with the image. Past this size they stop paying.
MAX_SIDE = 32


class FourierConv2d(nn.Conv2d):
    """`nn.Conv2d` with "same" zero padding. On a CPU, small images take a quarter of the arithmetic this way."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2)

    def forward(self, images: Tensor, rectified: bool = False) -> Tensor:
        """[input, channel, H, W] → [input, channel, H, W], after a ReLU if `rectified`."""
        if suits(images, self.weight) and max(images.shape[2:]) <= MAX_SIDE and min(self.weight.shape[:2]) >= LANES:
            return convolve(images, self.weight, self.bias, rectified)
        outputs = super().forward(images)
        return outputs.relu() if rectified else outputs
