"""Variational families. Each is a plain `nn.Module`, so Pyro's global parameter store stays empty."""

import math
from typing import Any, Literal

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from spinbayes.bayes.noise import normal_like

Link = Literal["exp", "softplus"]


class _DiagonalNormal(dist.Independent):
    """A normal whose log sds are already known, and whose training draws are cheap."""

    def __init__(self, loc: Tensor, scale: Tensor, log_scale: Tensor) -> None:
        super().__init__(dist.Normal(loc, scale, validate_args=False), 1, validate_args=False)
        self.log_scale = log_scale

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.scale

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return torch.addcmul(self.mean, self.stddev, normal_like(self.mean.expand(*sample_shape, -1)))

    def entropy(self) -> Tensor:
        return self.log_scale.sum() + len(self.log_scale) * math.log(2 * math.pi * math.e) / 2


class MeanField(nn.Module):
    """An independent normal for each weight, with sd = link(rho)."""

    def __init__(self, loc: Tensor, scale: Tensor, link: Link) -> None:
        super().__init__()
        self.link = link
        self.loc = nn.Parameter(loc)
        self.rho = nn.Parameter(scale.log() if link == "exp" else scale + torch.log(-torch.expm1(-scale)))

    def forward(self) -> dist.TorchDistribution:
        if self.link == "exp":
            return _DiagonalNormal(self.loc, self.rho.exp(), self.rho)
        scale = nn.functional.softplus(self.rho)
        return _DiagonalNormal(self.loc, scale, scale.log())
