"""The network that learns an order parameter."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from spinbayes.errors import UserError

GAIN = 5.0  # so that weights of order 1 give decisive logits
MIXING = 0.3  # of the states' patterns, at weights of order 1


class OrderNet(nn.Module):
    """Calls a state ordered when a learned combination of its waves is long: [state, vector, 2, channel] → [state, 1].

    It learns a gain for each wave vector, and the pattern of a site's states that counts. The length is invariant under
    translation, and under any symmetry that turns the components into each other.
    """

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        super().__init__()
        if len(input_shape) != 3 or input_shape[1] != 2:
            raise UserError(
                f"net=order takes the waves of a scan of spin states, and this data has shape {input_shape}"
            )
        n_vectors, _, n_channels = input_shape
        self.log_gains = nn.Parameter(torch.zeros(n_vectors, 1))
        self.mixing = nn.Parameter(torch.zeros(n_channels, n_channels))
        self.threshold = nn.Parameter(torch.zeros(1))

    @staticmethod
    def weighting(parameters: Mapping[str, Tensor]) -> Tensor:
        """What multiplies each wave's amplitudes, [vector, channel, channel]."""
        mixing = parameters["mixing"]
        pattern = torch.linalg.matrix_exp(MIXING * (mixing + mixing.T) / (2 * len(mixing) ** 0.5))
        return parameters["log_gains"].exp().unsqueeze(-1) * pattern

    def forward(self, waves: Tensor) -> Tensor:
        weighting = self.weighting({"log_gains": self.log_gains, "mixing": self.mixing})
        length = ((waves @ weighting.mT).square().sum(dim=(1, 2, 3)) + 1e-12).sqrt()
        return GAIN * (1 + self.threshold / 2 - length.unsqueeze(1))
