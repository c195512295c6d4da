"""The costly priors' values and gradients in the same few passes, where autograd would take several more."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from spinbayes.bayes import densities
from spinbayes.bayes.densities import dot
from spinbayes.bayes.model import BayesianModel
from spinbayes.kernels.kernel import Kernel, untraced

Fused = tuple[Tensor, tuple[Tensor, ...]]  # a scalar, and a slope for each operand


@dataclass
class _KnownGradient(Kernel):
    """A scalar `formula` of vectors, whose gradients are the slopes from `fused` times the `factors`."""

    formula: Callable[..., Tensor]
    fused: Callable[..., Fused]
    factors: tuple[float, ...]

    def plain(self, *vectors: Tensor) -> Tensor:
        return self.formula(*vectors)

    def supports(self, *vectors: Tensor) -> bool:
        return all(vector.ndim == 1 for vector in vectors)

    def forward(self, *vectors: Tensor) -> Fused:
        return self.fused(*vectors)

    def backward(self, operands: Any, kept: Any, upstream: Any) -> tuple[Tensor, ...]:
        return tuple(slope * (factor * upstream[0]) for slope, factor in zip(kept, self.factors, strict=True))


class FusedNormalDensity(densities.NormalDensity):
    def log_prob(self, value: Tensor) -> Tensor:
        return _KnownGradient(super().log_prob, self._fused, (-1,))(value)

    def expected_log_prob(self, mean: Tensor, sd: Tensor) -> Tensor:
        return _KnownGradient(super().expected_log_prob, self._fused, (-1, -1))(mean, sd)

    def _fused(self, mean: Tensor, *sd: Tensor) -> Fused:
        value, slopes = self.log_peak, []
        for distance in (self.from_centre(mean), *sd):
            slopes.append(distance * self.precision)
            value = value - dot(slopes[-1], distance) / 2
        return value, tuple(slopes)


class FusedLaplaceDensity(densities.LaplaceDensity):
    def expected_log_prob(self, mean: Tensor, sd: Tensor) -> Tensor:
        return _KnownGradient(super().expected_log_prob, self._fused, (-1, -math.sqrt(2 / math.pi)))(mean, sd)

    def _fused(self, mean: Tensor, sd: Tensor) -> Fused:
        # E|w| is the mean and the sd, each times the derivative with respect to it.
        ratio = (mean / sd).mul_(math.sqrt(0.5))
        grad_mean = ratio.erf().mul_(self.inverse)
        grad_sd = ratio.square_().clamp_(max=densities.MAX_DECAY).neg_().exp_().mul_(self.inverse)
        return self.log_peak - dot(mean, grad_mean) - math.sqrt(2 / math.pi) * dot(sd, grad_sd), (grad_mean, grad_sd)


class FusedStudentDensity(densities.StudentDensity):
    def log_prob(self, value: Tensor) -> Tensor:
        return _KnownGradient(super().log_prob, self._fused, (-2 * self.power,))(value)

    def _fused(self, value: Tensor) -> Fused:
        slope = value * self.curvature
        base = (slope * value).add_(1)
        slope /= base
        return self.log_peak - self.power * base.log_().sum(), (slope,)


class FusedMixtureDensity(densities.MixtureDensity):
    def log_prob(self, value: Tensor) -> Tensor:
        return _KnownGradient(super().log_prob, self._fused, (-1,))(value)

    def _fused(self, value: Tensor) -> Fused:
        slope = value * self.precision
        square = slope * value
        decay = square.sum() / 2
        odds = square.mul_(-self.extra_precision / 2).clamp_(min=-densities.MAX_DECAY).exp_().mul_(self.peak_odds)
        total = odds + 1
        slope.addcmul_(slope, odds.div_(total), value=self.extra_precision)
        decay -= total.div_(1 + self.peak_odds).log_().sum()
        return self.log_peak - decay, (slope,)


_FUSED: dict[type, type] = {
    densities.NormalDensity: FusedNormalDensity,
    densities.LaplaceDensity: FusedLaplaceDensity,
    densities.StudentDensity: FusedStudentDensity,
    densities.MixtureDensity: FusedMixtureDensity,
}


def _is_constant(density: densities.Density) -> bool:
    """The fused forms have no derivative with respect to a prior's own scale or centre."""
    tensors = [value for value in vars(density).values() if isinstance(value, Tensor)]
    return untraced(*tensors) and not any(tensor.requires_grad for tensor in tensors)


class FusedModel(BayesianModel):
    """The density is changed as it is handed out, since moving the model makes a new one."""

    def weight_prior(self) -> densities.Density:
        density = super().weight_prior()
        if type(density) in _FUSED and _is_constant(density):
            density.__class__ = _FUSED[type(density)]
        return density
