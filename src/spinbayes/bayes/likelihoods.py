"""How a network's outputs explain the targets."""

from typing import Literal

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from spinbayes.errors import checked
from spinbayes.metrics.classification import classification_scores
from spinbayes.metrics.uncertainty import Predictive


class Likelihood(nn.Module):
    def forward(self, outputs: Tensor) -> dist.TorchDistribution:
        """The distribution of the targets, with batch shape [input], given [input, output]."""
        raise NotImplementedError

    def scores(self, draws: Tensor, targets: Tensor) -> dict[str, float]:
        """How well the outputs [draw, input, output] predict the targets."""
        raise NotImplementedError


class Categorical(Likelihood):
    """Outputs are logits. A single output is the logit of class 1 against class 0.

    `normalisation="softplus"` divides softplus outputs by their sum (Shridhar et al., arXiv:1806.05978).
    """

    @checked
    def __init__(self, normalisation: Literal["softmax", "softplus"] = "softmax") -> None:
        super().__init__()
        self.normalisation = normalisation

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        """[..., output] → [..., class]."""
        if outputs.shape[-1] == 1:
            outputs = nn.functional.pad(outputs, [1, 0])
        if self.normalisation == "softplus":
            # Far below zero, softplus underflows while its logarithm is simply the output.
            outputs = torch.where(outputs < -20, outputs, nn.functional.softplus(outputs.clamp(min=-20)).log())
        return outputs.log_softmax(dim=-1)

    def forward(self, outputs: Tensor) -> dist.TorchDistribution:
        return dist.Categorical(logits=self.log_probabilities(outputs), validate_args=False)

    def predictive(self, draws: Tensor) -> Predictive:
        return Predictive(self.log_probabilities(draws.cpu().double()))

    def scores(self, draws: Tensor, targets: Tensor) -> dict[str, float]:
        return classification_scores(self.predictive(draws).log_mean, targets.cpu())
