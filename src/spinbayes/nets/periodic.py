"""A small network that has the symmetries of a periodic spin lattice."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from spinbayes.errors import UserError
from spinbayes.validation import checked


class Periodic(nn.Module):
    """Learns an order parameter, and calls a state ordered when that is large: [state, 1, L, L] → logit [state, 1].

    The order parameter is the lattice average of a learned function of each patch, so any L will do. With no biases
    and an odd activation it changes sign with the spins, and its size is exactly invariant under a spin flip. It is
    also invariant under translation by `stride`, if that divides L. A stride of 2 lets it see staggered order.
    Larger patches learn operators with larger corrections to scaling.

    Args:
        input_shape: (1, L, L).
        n_classes: 2.
        channels: hidden units for each patch.
        patch, stride: the side of a patch, and the step between patches.

    >>> net, spins = Periodic((1, 8, 8), n_classes=2), torch.randn(5, 1, 12, 12).sign()
    >>> torch.equal(net(spins), net(-spins))
    True
    """

    any_size = True

    @checked
    def __init__(
        self,
        input_shape: tuple[int, ...],
        n_classes: int,
        channels: PositiveInt = 6,
        patch: PositiveInt = 2,
        stride: PositiveInt = 2,
    ) -> None:
        super().__init__()
        if len(input_shape) != 3 or n_classes != 2 or not stride <= patch <= min(input_shape[1:]):
            raise UserError(
                "net=periodic tells two phases apart, on a lattice no smaller than net.patch and with net.stride no "
                f"larger than that. This data has {n_classes} classes and shape {input_shape}."
            )
        self.patch, self.stride = patch, stride
        self.patches = nn.Conv2d(input_shape[0], channels, patch, stride, bias=False)
        self.order = nn.Linear(channels, 1, bias=False)
        self.output = nn.Linear(1, 1)

    def forward(self, spins: Tensor) -> Tensor:
        for axis in (2, 3):
            if overhang := self.patch - 1 - (spins.shape[axis] - 1) % self.stride:
                spins = torch.cat([spins, spins.narrow(axis, 0, overhang)], dim=axis)
        order = self.order(self.patches(spins).tanh().mean(dim=(2, 3)))
        # A gain that could start with the wrong sign would drive the order parameter to zero, and stay there.
        return self.output.bias - (order * self.output.weight).abs()
