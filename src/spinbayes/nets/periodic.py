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
    """

    any_size = True

    @checked
    def __init__(
        self,
        input_shape: tuple[int, ...],
        n_classes: int,
        channels: PositiveInt = 8,
        patch: PositiveInt = 4,
        stride: PositiveInt = 2,
    ) -> None:
        super().__init__()
        if len(input_shape) != 3 or n_classes != 2 or not stride <= patch <= min(input_shape[1:]):
            raise UserError(
                "net=periodic tells two phases apart, on a lattice no smaller than net.patch and with net.stride no "
                f"larger than that. This data has {n_classes} classes and shape {input_shape}."
            )
        self.overlap = patch - 1
        self.patches = nn.Conv2d(input_shape[0], channels, patch, stride, bias=False)
        self.order = nn.Linear(channels, 1, bias=False)
        self.output = nn.Linear(1, 1)

    def forward(self, spins: Tensor) -> Tensor:
        spins = torch.cat([spins, spins[..., : self.overlap]], dim=-1)
        spins = torch.cat([spins, spins[..., : self.overlap, :]], dim=-2)
        return self.output(self.order(self.patches(spins).tanh().mean(dim=(2, 3))).abs())
