"""How a network's outputs explain the targets."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import pyro.distributions as dist
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.distributions import Distribution

from spinbayes.metrics.classification import classification_scores
from spinbayes.metrics.uncertainty import Predictive
from spinbayes.validation import checked


class Likelihood(nn.Module):
    def forward(self, outputs: Tensor) -> Distribution:
        """The distribution of the targets, with batch shape [input], given [input, output]."""
        raise NotImplementedError

    def scores(self, draws: Iterable[Tensor], targets: Tensor) -> dict[str, float]:
        """How well the outputs, [input, output] for each draw, predict the targets."""
        raise NotImplementedError

    def whitened(self, outputs: Tensor) -> Tensor:
        """A function of [..., output] whose Jacobian J gives the Fisher information as JᵀJ."""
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

    def forward(self, outputs: Tensor) -> Distribution:
        return dist.Categorical(logits=self.log_probabilities(outputs), validate_args=False)

    def whitened(self, outputs: Tensor) -> Tensor:
        log_probabilities = self.log_probabilities(outputs)
        return (log_probabilities.detach() / 2).exp() * log_probabilities

    def predictive(self, draws: Iterable[Tensor]) -> Predictive:
        """From outputs [draw, input, output], or from one [input, output] at a time."""

        def normalised(outputs: Tensor) -> Tensor:
            return self.log_probabilities(outputs.cpu().double())

        return Predictive(normalised(draws) if isinstance(draws, Tensor) else map(normalised, draws))

    def scores(self, draws: Iterable[Tensor], targets: Tensor) -> dict[str, float]:
        return classification_scores(self.predictive(draws).log_mean, targets.cpu())


class Gaussian(Likelihood):
    """The target is the one output plus normal noise. With no `noise_variance`, or 0, the method infers it."""

    @checked
    def __init__(self, noise_variance: NonNegativeFloat | None = None) -> None:
        super().__init__()
        self.known_variance = noise_variance or None
        # A buffer would follow the module to Apple's GPUs, which have no float64.
        self.variance = torch.tensor(noise_variance or math.nan, dtype=torch.float64)

    @property
    def sd(self) -> float:
        return math.sqrt(self.variance)

    def forward(self, outputs: Tensor) -> Distribution:
        return dist.Normal(outputs.squeeze(-1), self.sd, validate_args=False)

    def scores(self, draws: Iterable[Tensor], targets: Tensor) -> dict[str, float]:
        return {"nll": _predictive_nll(map(self, draws), targets)}

    def whitened(self, outputs: Tensor) -> Tensor:
        return outputs / self.sd

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        destination[f"{prefix}variance"] = self.variance

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        self.variance.copy_(state_dict.pop(f"{prefix}variance", self.variance))


class _Spins(dist.Bernoulli):
    def sample(self, sample_shape: Any = ()) -> Tensor:
        return 2 * super().sample(sample_shape) - 1

    def log_prob(self, value: Tensor) -> Tensor:
        return nn.functional.logsigmoid(self.logits * value)


class Pseudo(Likelihood):
    """Besag's pseudolikelihood: each spin given the others. The outputs are the local fields over T."""

    def forward(self, outputs: Tensor) -> Distribution:
        return _Spins(logits=2 * outputs, validate_args=False).to_event(1)

    def scores(self, draws: Iterable[Tensor], targets: Tensor) -> dict[str, float]:
        """For one spin given the others."""
        return {"nll": _predictive_nll((self(draw).base_dist for draw in draws), targets)}


def _predictive_nll(under_draws: Iterable[Distribution], targets: Tensor) -> float:
    targets, log_total, count = targets.cpu(), torch.tensor(-math.inf), 0
    for distribution in under_draws:
        log_total, count = distribution.log_prob(targets).logaddexp(log_total), count + 1
    return math.log(count) - log_total.mean().item()
