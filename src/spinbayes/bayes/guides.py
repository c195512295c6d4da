"""Variational families. Each is a plain `nn.Module`, so Pyro's global parameter store stays empty."""

import math
from typing import Any, Literal

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from spinbayes.bayes.densities import Density, NormalDensity
from spinbayes.bayes.noise import full_normal_like, normal_like
from spinbayes.kernels.launch import suits
from spinbayes.kernels.mean_field import expand

Link = Literal["exp", "softplus"]


class _DiagonalNormal(dist.Independent):
    """A normal whose log sds, or their sum, are already known, and whose draws are cheap."""

    def __init__(self, loc: Tensor, scale: Tensor, log_scale: Tensor) -> None:
        super().__init__(dist.Normal(loc, scale, validate_args=False), 1, validate_args=False)
        self.log_scale = log_scale

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.scale

    @torch.no_grad()
    def sample(self, sample_shape: Any = ()) -> Tensor:
        return torch.addcmul(self.mean, self.stddev, full_normal_like(self.mean.expand(*sample_shape, -1)))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return torch.addcmul(self.mean, self.stddev, normal_like(self.mean.expand(*sample_shape, -1)))

    def entropy(self) -> Tensor:
        return self.log_scale.sum() + len(self.mean) * math.log(2 * math.pi * math.e) / 2


class Drawn(_DiagonalNormal):
    """The same normal for one training step. Its first draw and its terms of the KL come from a single pass.

    `log_prior` is the mean log density of the prior, where that is a normal centred on zero.
    """

    def __init__(self, loc: Tensor, rho: Tensor, prior: Density) -> None:
        precision = prior.precision if type(prior) is NormalDensity and prior.centre is None else None
        factors = loc.detach() if precision is None else precision  # any will do where the squares are not wanted
        mean, scale, draw, log_scales, squares = expand(loc, rho, normal_like(loc), factors)
        super().__init__(mean, scale, log_scales)
        self.first_draw = [draw]
        self.log_prior = None if precision is None else prior.log_peak - squares

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.first_draw.pop() if self.first_draw and not sample_shape else super().rsample(sample_shape)


class MeanField(nn.Module):
    """An independent normal for each weight, with sd = link(rho)."""

    def __init__(self, loc: Tensor, scale: Tensor, link: Link) -> None:
        super().__init__()
        self.link = link
        self.loc = nn.Parameter(loc)
        self.rho = nn.Parameter(scale.log() if link == "exp" else scale + torch.log(-torch.expm1(-scale)))

    def forward(self) -> Distribution:
        if self.link == "exp":
            return _DiagonalNormal(self.loc, self.rho.exp(), self.rho)
        scale = nn.functional.softplus(self.rho)
        return _DiagonalNormal(self.loc, scale, scale.log())

    def for_step(self, prior: Density) -> Distribution:
        """The same distribution, by the quickest way to one step's ELBO."""
        return Drawn(self.loc, self.rho, prior) if self.link == "exp" and suits(self.loc) else self()


class _AffineNormal(dist.TorchDistribution):
    """centre + root @ z, for a diagonal normal z."""

    has_rsample = True
    support = dist.constraints.real_vector
    arg_constraints = {}  # noqa: RUF012

    def __init__(self, inner: Distribution, guide: "Whitened") -> None:  # noqa: UP037  # Pyro reads it at once
        super().__init__(event_shape=inner.event_shape, validate_args=False)
        self.inner, self.guide = inner, guide

    @property
    def mean(self) -> Tensor:
        return self.guide.centre + self.guide.root @ self.inner.mean

    @property
    def variance(self) -> Tensor:
        return self.guide.root.square() @ self.inner.variance

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.guide.centre + self.inner.rsample(sample_shape) @ self.guide.root.T

    def entropy(self) -> Tensor:
        return self.inner.entropy() + self.guide.root.norm(dim=0).log().sum()  # its columns are orthogonal


class Whitened(nn.Module):
    """Mean-field along the principal axes of a given normal, in units of its sds.

    Couplings are correlated, so mean-field in the weights themselves would give intervals that are far too narrow.
    """

    GAIN = 10  # a unit here is one posterior sd, of which the mean may have to cross several
    centre: Tensor  # [weight]
    root: Tensor  # [weight, weight]

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.loc, self.rho = nn.Parameter(torch.zeros_like(like)), nn.Parameter(torch.zeros_like(like))
        self.register_buffer("centre", torch.zeros_like(like))
        self.register_buffer("root", like.new_zeros(len(like), len(like)))

    def align(self, mean: Tensor, covariance: Tensor) -> None:
        variances, axes = torch.linalg.eigh(covariance)
        self.centre.copy_(mean)
        self.root.copy_(axes * variances.clamp(min=1e-15 * variances.max()).sqrt())

    def forward(self) -> Distribution:
        return _AffineNormal(_DiagonalNormal(self.GAIN * self.loc, self.rho.exp(), self.rho), self)
