"""Distributions over a whole weight vector, written to be cheap at a million weights.

Each works out its constants once.
"""

import math
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor

_ONE_DRAW = torch.Size()
MAX_DECAY = 60  # a smaller exponential than e⁻⁶⁰ changes nothing, and may be a slow, subnormal float


def dot(left: Tensor, right: Tensor) -> Tensor:
    """In float32, `@` can lose hundreds of nats over a million similar terms. `sum` adds them up in a tree."""
    return (left * right).sum(dim=-1)


class Density(dist.TorchDistribution):
    """Independent weights, each with a `width`, [weight]. `log_prob` maps [..., weight] to [...].

    Args:
        width: each weight is this times a draw from `standard`.
        standard: a distribution of one number, with a density at 0.

    >>> uniform = torch.distributions.Uniform(-1.0, 1.0)
    >>> Density(torch.full([3], 2.0), uniform).log_prob(torch.zeros(3)).exp()
    tensor(0.0156)
    """

    support = dist.constraints.real_vector
    arg_constraints = {}  # noqa: RUF012
    has_expectation = False  # whether `expected_log_prob` exists

    def __init__(self, width: Tensor, standard: torch.distributions.Distribution) -> None:
        super().__init__(event_shape=width.shape, validate_args=False)
        self.width, self.standard = width, standard
        self.inverse = 1 / width
        peak = float(standard.log_prob(torch.tensor(0.0, dtype=torch.float64)))
        self.log_peak = len(width) * peak - width.log().sum()

    def sample(self, sample_shape: Any = _ONE_DRAW) -> Tensor:
        return self.width * self.standard.sample((*sample_shape, len(self.width))).to(self.width)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.standard.log_prob(value * self.inverse) + self.inverse.log()).sum(dim=-1)

    def expected_log_prob(self, mean: Tensor, sd: Tensor) -> Tensor:
        """The mean of `log_prob` over weights that are normal with these marginals, each [..., weight]."""
        raise NotImplementedError


def _double(*values: float) -> Tensor:
    return torch.tensor(values, dtype=torch.float64).squeeze()


class NormalDensity(Density):
    has_expectation = True

    def __init__(self, centre: Tensor | None, width: Tensor) -> None:
        super().__init__(width, dist.Normal(_double(0), 1))
        self.centre = centre
        self.precision = self.inverse**2

    def sample(self, sample_shape: Any = _ONE_DRAW) -> Tensor:
        return super().sample(sample_shape) + (0 if self.centre is None else self.centre)

    def from_centre(self, value: Tensor) -> Tensor:
        return value if self.centre is None else value - self.centre

    def log_prob(self, value: Tensor) -> Tensor:
        return self.log_peak - dot(self.from_centre(value).square(), self.precision) / 2

    def expected_log_prob(self, mean: Tensor, sd: Tensor) -> Tensor:
        return self.log_prob(mean) - dot(sd.square(), self.precision) / 2


class LaplaceDensity(Density):
    has_expectation = True

    def __init__(self, width: Tensor) -> None:
        super().__init__(width, dist.Laplace(_double(0), 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.log_peak - dot(value.abs(), self.inverse)

    def expected_log_prob(self, mean: Tensor, sd: Tensor) -> Tensor:
        ratio = math.sqrt(0.5) * mean / sd
        sizes = mean * ratio.erf() + math.sqrt(2 / math.pi) * sd * (-ratio.square().clamp(max=MAX_DECAY)).exp()
        return self.log_peak - dot(sizes, self.inverse)


class StudentDensity(Density):
    def __init__(self, df: float, width: Tensor) -> None:
        super().__init__(width, dist.StudentT(_double(df)))
        self.power = (df + 1) / 2
        self.curvature = self.inverse**2 / df

    def log_prob(self, value: Tensor) -> Tensor:
        return self.log_peak - self.power * (value.square() * self.curvature).log1p().sum(dim=-1)


class MixtureDensity(Density):
    """Normals of sd `width` and `narrow_ratio` × `width`."""

    def __init__(self, width: Tensor, wide_share: float, narrow_ratio: float) -> None:
        shares = dist.Categorical(_double(wide_share, 1 - wide_share))
        parts = dist.Normal(0, _double(1, narrow_ratio))
        super().__init__(width, torch.distributions.MixtureSameFamily(shares, parts))
        self.precision = self.inverse**2
        self.extra_precision = narrow_ratio**-2 - 1
        self.peak_odds = (1 - wide_share) / (wide_share * narrow_ratio)

    def log_prob(self, value: Tensor) -> Tensor:
        # The wide density times 1 + narrow/wide. That ratio is bounded, so the tails stay finite.
        half_square = value.square() * self.precision / 2
        odds = self.peak_odds * (-(self.extra_precision * half_square).clamp(max=MAX_DECAY)).exp()
        return self.log_peak + (((1 + odds) / (1 + self.peak_odds)).log() - half_square).sum(dim=-1)


class HierarchicalDensity(Density):
    """Normal weights whose precision, one for each span, is Gamma(shape, shape × width²) and integrated out."""

    has_expectation = True

    def __init__(self, width: Tensor, spans: list[slice], shape: float) -> None:
        super().__init__(width, dist.Normal(_double(0), 1))
        self.sizes, self.gamma_shape = [span.stop - span.start for span in spans], shape
        self.rates = shape * width[[span.start for span in spans]] ** 2
        self.powers = shape + width.new_tensor(self.sizes) / 2
        self.log_peak = self.log_peak + sum(
            math.lgamma(shape + size / 2) - math.lgamma(shape) - size / 2 * math.log(shape) for size in self.sizes
        )

    def sample(self, sample_shape: Any = _ONE_DRAW) -> Tensor:
        relative = dist.Gamma(self.gamma_shape, self.gamma_shape).sample((*sample_shape, len(self.sizes)))
        per_weight = relative.repeat_interleave(torch.tensor(self.sizes), dim=-1).to(self.width)
        return super().sample(sample_shape) * per_weight.rsqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._of_squares(value * value)

    def expected_log_prob(self, mean: Tensor, sd: Tensor) -> Tensor:
        """A lower bound, and so still an ELBO: the one with the best independent guide for each precision."""
        return self._of_squares(torch.addcmul(mean * mean, sd, sd))

    def _of_squares(self, squares: Tensor) -> Tensor:
        sums = torch.stack([part.sum(dim=-1) for part in squares.split(self.sizes, dim=-1)], dim=-1)
        return self.log_peak - (sums / (2 * self.rates)).log1p() @ self.powers.to(sums)  # NUTS may run in float64
