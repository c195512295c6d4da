"""The predictive distribution of a classifier, and its uncertainty split in two."""

import math
from collections.abc import Iterable
from functools import cached_property

import torch
from torch import Tensor

from spinbayes.gathering import Rows

MAX_KEPT_DRAWS = 256


def _entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(dim=-1)


class RunningMoments:
    """The mean and the summed squared deviations of tensors that come one at a time, by Welford's method."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = self.squares = torch.zeros(())

    def add(self, value: Tensor) -> None:
        self.count += 1
        deviation = value - self.mean
        self.mean = self.mean + deviation / self.count
        self.squares = self.squares + deviation * (value - self.mean)


class Predictive:
    """Summarises log class probabilities, [input, class] for each posterior draw. Uncertainties are [input].

    Every draw counts. Of draws that come one at a time, only an evenly spaced few hundred are kept for figures.
    One draw says nothing of epistemic uncertainty, which is then NaN.
    """

    def __init__(self, log_draws: Iterable[Tensor]) -> None:
        room = len(log_draws) if isinstance(log_draws, Tensor) else MAX_KEPT_DRAWS
        kept = Rows()
        stride, log_total, entropies = 1, torch.tensor(-math.inf), torch.zeros(())
        self._moments = RunningMoments()
        for number, log_draw in enumerate(log_draws):
            probabilities = log_draw.exp()
            log_total, entropies = log_draw.logaddexp(log_total), entropies + _entropy(probabilities)
            self._moments.add(probabilities)
            if number % stride == 0:
                if len(kept) == room:  # an even number, so the doubled stride also falls on this draw
                    kept.keep_every_other()
                    stride *= 2
                kept.extend(log_draw[None])
        self.log_draws = kept.tensor()  # [kept draw, input, class]
        self.log_mean = log_total - math.log(self._moments.count)  # [input, class]
        self.aleatoric = entropies / self._moments.count  # the mean entropy of the draws, in nats

    @cached_property
    def draws(self) -> Tensor:
        """[kept draw, input, class]."""
        return self.log_draws.exp()

    @property
    def mean(self) -> Tensor:
        """[input, class]."""
        return self.log_mean.exp()

    @property
    def total(self) -> Tensor:
        """Entropy of the mean, in nats."""
        return _entropy(self.mean)

    @property
    def epistemic(self) -> Tensor:
        """Mutual information between the class and the weights, in nats."""
        return self._unless_single((self.total - self.aleatoric).clamp(min=0))

    @property
    def aleatoric_variance(self) -> Tensor:
        """Trace of the mean of diag(p) − p pᵀ (Shridhar et al., arXiv:1806.05978)."""
        mean = self._moments.mean
        return ((mean * (1 - mean)).sum(dim=-1) - self._spread).clamp(min=0)

    @property
    def epistemic_variance(self) -> Tensor:
        """Trace of the covariance of the draws."""
        return self._unless_single(self._spread)

    @property
    def _spread(self) -> Tensor:
        return self._moments.squares.sum(dim=-1) / self._moments.count

    def _unless_single(self, uncertainty: Tensor) -> Tensor:
        return uncertainty if self._moments.count > 1 else torch.full_like(uncertainty, math.nan)
