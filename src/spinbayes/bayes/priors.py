"""Priors over a network's flat weight vector."""

import math
from typing import Annotated

from pydantic import Field, PositiveFloat
from pydantic.dataclasses import dataclass
from torch import Tensor

from spinbayes.bayes import densities
from spinbayes.bayes.network import Network
from spinbayes.errors import STRICT_NUMBERS

Fraction = Annotated[float, Field(gt=0, lt=1)]


@dataclass(config=STRICT_NUMBERS)
class Prior:
    """`scale` is each weight's standard deviation, whatever the family. None means √(2/fan-in), layer by layer."""

    scale: PositiveFloat | None = None

    def layer_scales(self, network: Network) -> list[float]:
        return [self.scale or math.sqrt(2 / layer.fan_in) for layer in network.layers]

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        """The distribution of the weight vector, given each weight's scale, [weight]."""
        raise NotImplementedError


@dataclass(config=STRICT_NUMBERS)
class Normal(Prior):
    mean: float = 0.0

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        return densities.NormalDensity(self.mean, scale)


@dataclass(config=STRICT_NUMBERS)
class Laplace(Prior):
    def density(self, scale: Tensor, network: Network) -> densities.Density:
        return densities.LaplaceDensity(scale / math.sqrt(2))


@dataclass(config=STRICT_NUMBERS)
class StudentT(Prior):
    df: Annotated[float, Field(gt=2)] = 4.0  # the standard deviation is finite only above 2

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        return densities.StudentDensity(self.df, scale * math.sqrt(1 - 2 / self.df))


@dataclass(config=STRICT_NUMBERS)
class ScaleMixture(Prior):
    """A wide and a narrow normal (Blundell et al., arXiv:1505.05424)."""

    wide_share: Fraction = 0.5
    narrow_ratio: Fraction = 0.25  # the narrow sd over the wide one

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        wide = scale / math.sqrt(self.wide_share + (1 - self.wide_share) * self.narrow_ratio**2)
        return densities.MixtureDensity(wide, self.wide_share, self.narrow_ratio)


@dataclass(config=STRICT_NUMBERS)
class Hierarchical(Prior):
    """Normal weights with an unknown weight decay α for each layer. α is Gamma with this shape and mean 1/scale²."""

    shape: PositiveFloat = 1.0

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        return densities.HierarchicalDensity(scale, [layer.span for layer in network.layers], self.shape)
