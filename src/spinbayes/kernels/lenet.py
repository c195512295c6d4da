"""LeNet-5 with a routine for each of its four costly layers. The layers themselves stay torch's own."""

from typing import Any

import torch
from torch import Tensor, nn

from spinbayes.bayes.noisy_layers import Flipout
from spinbayes.kernels.conv_pool import MARGIN, SIDE, conv_pool_relu
from spinbayes.kernels.dense import linear
from spinbayes.kernels.fourier import convolve
from spinbayes.kernels.kernel import untraced
from spinbayes.nets.lenet5 import LeNet5

_SETTINGS = {
    nn.Linear: {},
    nn.Conv2d: {
        "kernel_size": (SIDE, SIDE),
        "padding": (MARGIN, MARGIN),
        "padding_mode": "zeros",
        "stride": (1, 1),
        "dilation": (1, 1),
        "groups": 1,
    },
}


def _replaceable(layer: Any) -> bool:
    """Whether a routine may do the layer's work. Not if it was changed, or something hooks into it, except Flipout."""
    if not untraced() or type(layer) not in _SETTINGS or layer.bias is None:
        return False
    hooks = layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks
    own_forward = "forward" not in vars(layer) or isinstance(layer.forward, Flipout)
    return own_forward and not any(hooks) and _SETTINGS[type(layer)].items() <= vars(layer).items()


def _own_kernels(flipout: Flipout, batch: int) -> Tensor:
    """Flipout as a kernel for each input, [input, out, in, row, column], which for a small one is the cheaper way."""
    rows, columns = (flipout.noise.signs((batch, n), flipout.deviation) for n in flipout.deviation.shape[:2])
    flips = (rows[:, :, None] * columns[:, None])[..., None, None]
    return torch.addcmul(flipout.layer.weight, flipout.deviation, flips)


class FusedLeNet5(LeNet5):
    def pooled(self, conv: Any, images: Tensor) -> Tensor:
        if not _replaceable(conv):
            return super().pooled(conv, images)
        kernel = _own_kernels(conv.forward, len(images)) if isinstance(conv.forward, Flipout) else conv.weight
        return conv_pool_relu(images, kernel, conv.bias)

    def convolved(self, conv: Any, images: Tensor) -> Tensor:
        if not _replaceable(conv):
            return super().convolved(conv, images)
        if isinstance(conv.forward, Flipout):
            return conv.forward.through(convolve, images).relu_()
        return convolve(images, conv.weight, conv.bias, rectified=True)

    def connected(self, dense: Any, features: Tensor) -> Tensor:
        if not _replaceable(dense):
            return super().connected(dense, features)
        if isinstance(dense.forward, Flipout):
            return dense.forward.through(linear, features).relu()
        return linear(features, dense.weight, dense.bias).relu()
