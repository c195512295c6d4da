"""How images lie in memory."""

import torch
from torch import Tensor


def channels_last(images: Tensor) -> Tensor:
    """The layout in which convolutions are quickest. With one channel, `contiguous` would leave the strides alone."""
    if images.stride(1) == 1:
        return images
    return images.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2)
