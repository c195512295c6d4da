"""Where a guide starts, which decides much of how fast it trains."""

import math

import torch
from pydantic import PositiveFloat
from pydantic.dataclasses import dataclass
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Prior
from spinbayes.validation import STRICT_NUMBERS


def _safe_scale(model: BayesianModel) -> Tensor:
    """The prior's sds, capped by the fan-in rule, above which random weights blow the activations up."""
    return model.prior_scale.minimum(model.network.per_weight(Prior().layer_scales(model.network)))


def random_weights(model: BayesianModel) -> Tensor:
    """A place to start from, [weight]."""
    return _safe_scale(model) * torch.randn_like(model.prior_scale)


class Start:
    def __call__(self, model: BayesianModel) -> tuple[Tensor, Tensor]:
        """The guide's first means and standard deviations, each [weight]."""
        raise NotImplementedError


@dataclass(config=STRICT_NUMBERS)
class NearPrior(Start):
    """Splits each layer's prior variance between random means and the sds, so that its KL starts at `layer_kl` × N.

    Small layers so start sharp and wide ones near the prior, where the ELBO would take thousands of steps to move them.
    """

    layer_kl: PositiveFloat = 0.1
    min_sd: PositiveFloat = 0.05  # as a share of the prior's

    def __call__(self, model: BayesianModel) -> tuple[Tensor, Tensor]:
        layers = model.network.layers
        sharpness = [max(math.exp(-self.layer_kl * model.n_data / layer.size), self.min_sd) for layer in layers]
        share = model.network.per_weight(sharpness).clamp(max=1)
        return random_weights(model) * (1 - share**2).sqrt(), _safe_scale(model) * share


@dataclass(config=STRICT_NUMBERS)
class Scattered(Start):
    """TensorFlow Probability's start: means and point biases from N(0, spread²), sds of softplus(N(rho, spread²))."""

    spread: PositiveFloat = 0.1
    rho: float = -3.0

    def __call__(self, model: BayesianModel) -> tuple[Tensor, Tensor]:
        for name, point_estimate in model.network.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(point_estimate, std=self.spread)
        loc, rho = (self.spread * torch.randn_like(model.prior_scale) for _ in range(2))
        return loc, torch.nn.functional.softplus(self.rho + rho)
