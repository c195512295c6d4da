"""Priors over a network's flat weight vector."""

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat
from pydantic.dataclasses import dataclass
from torch import Tensor

from spinbayes.bayes import densities
from spinbayes.bayes.network import Network
from spinbayes.errors import UserError
from spinbayes.validation import STRICT_NUMBERS

Fraction = Annotated[float, Field(gt=0, lt=1)]


@dataclass(config=STRICT_NUMBERS)
class Prior:
    """`scale` is each weight's standard deviation, whatever the family. None means √(2/fan-in), layer by layer."""

    scale: PositiveFloat | None = None
    has_density: ClassVar[bool] = True

    def layer_scales(self, network: Network) -> list[float]:
        return [self.scale or math.sqrt(2 / layer.fan_in) for layer in network.layers]

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        """The distribution of the weight vector, given each weight's scale, [weight]."""
        raise UserError(f"the {type(self).__name__} prior has no density to differentiate; use method=gibbs")

    def levels(self) -> np.ndarray:
        """For a mixture of normals in unknown shares: their sds over `scale`, rising."""
        raise UserError(f"method=gibbs cannot sample the {type(self).__name__} prior")


@dataclass(config=STRICT_NUMBERS)
class Normal(Prior):
    mean: float | list[float] = 0.0

    def mean_vector(self, network: Network) -> np.ndarray:
        if isinstance(self.mean, list) and len(self.mean) != network.size:
            raise UserError(f"prior.mean has {len(self.mean):,} values for {network.size:,} weights")
        return np.full(network.size, self.mean, float)

    def density(self, scale: Tensor, network: Network) -> densities.Density:
        return densities.NormalDensity(scale.new_tensor(self.mean_vector(network)) if self.mean else None, scale)

    def levels(self) -> np.ndarray:
        return np.ones(1)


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


@dataclass(config=STRICT_NUMBERS)
class SpikeSlab(Prior):
    """Each weight is exactly 0, or normal with sd `scale`. The share that is 0 has a uniform prior."""

    has_density: ClassVar[bool] = False

    def levels(self) -> np.ndarray:
        return np.array([0.0, 1.0])


@dataclass(config=STRICT_NUMBERS)
class Ard(Prior):
    """Each weight has an sd of its own, one of four from `scale`/1000 to `scale`, so none is ever certainly 0."""

    has_density: ClassVar[bool] = False

    def levels(self) -> np.ndarray:
        return np.geomspace(1e-3, 1, 4)
