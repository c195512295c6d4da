"""The predictive distribution of a classifier, and its uncertainty split in two."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


def _entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(dim=-1)


@dataclass
class Predictive:
    """Log class probabilities under each posterior draw, [draw, input, class]. Uncertainties are [input].

    One draw says nothing of epistemic uncertainty, which is then NaN.
    """

    log_draws: Tensor

    @cached_property
    def draws(self) -> Tensor:
        return self.log_draws.exp()

    @cached_property
    def log_mean(self) -> Tensor:
        """[input, class]."""
        return self.log_draws.logsumexp(dim=0) - math.log(len(self.log_draws))

    @property
    def mean(self) -> Tensor:
        """[input, class]."""
        return self.log_mean.exp()

    @property
    def total(self) -> Tensor:
        """Entropy of the mean, in nats."""
        return _entropy(self.mean)

    @property
    def aleatoric(self) -> Tensor:
        """Mean entropy of the draws, in nats."""
        return _entropy(self.draws).mean(dim=0)

    @property
    def epistemic(self) -> Tensor:
        """Mutual information between the class and the weights, in nats."""
        return self._unless_single((self.total - self.aleatoric).clamp(min=0))

    @property
    def aleatoric_variance(self) -> Tensor:
        """Trace of the mean of diag(p) − p pᵀ (Shridhar et al., arXiv:1806.05978)."""
        return (self.draws * (1 - self.draws)).sum(dim=-1).mean(dim=0)

    @property
    def epistemic_variance(self) -> Tensor:
        """Trace of the covariance of the draws."""
        return self._unless_single((self.draws - self.mean).square().sum(dim=-1).mean(dim=0))

    def _unless_single(self, uncertainty: Tensor) -> Tensor:
        return uncertainty if len(self.log_draws) > 1 else torch.full_like(uncertainty, math.nan)
