"""A convolution with its pooling and activation."""

from functools import partial

import torch
from torch import Tensor, nn

from spinbayes.kernels.conv_pool import MARGIN, SIDE, conv_pool_relu
from spinbayes.kernels.launch import suits


def _channels_last(images: Tensor) -> Tensor:
    """With one channel, torch takes the layout from strides that `contiguous` would leave alone."""
    if images.stride(1) == 1:
        return images
    return images.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2)


class ConvBlock(nn.Conv2d):
    """A 5 × 5 convolution with "same" zero padding, 2 × 2 max-pooling and a ReLU."""

    bias: Tensor

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, SIDE, padding=MARGIN)

    def forward(self, images: Tensor) -> Tensor:
        """[input, channel, H, W] → [input, channel, H/2, W/2]."""
        return self.with_kernel(images, self.weight)

    def with_kernel(self, images: Tensor, kernel: Tensor) -> Tensor:
        """`kernel` is shaped as the weight, or has a leading axis to give each input its own."""
        if suits(images, kernel, self.bias):
            return conv_pool_relu(images, kernel, self.bias)
        convolve = partial(nn.functional.conv2d, bias=self.bias, padding=MARGIN)
        pixels = torch.vmap(convolve)(images, kernel) if kernel.ndim == 5 else convolve(_channels_last(images), kernel)
        return nn.functional.max_pool2d(pixels, 2).relu()
