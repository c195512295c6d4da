"""The mean-field guide, with a training step's draw and KL from one pass over the weights."""

from typing import Any

from torch import Tensor
from torch.distributions import Distribution

from spinbayes.bayes.densities import Density
from spinbayes.bayes.elbo import expected_log_prior
from spinbayes.bayes.guides import DiagonalNormal, MeanField
from spinbayes.kernels.kernel import untraced
from spinbayes.kernels.mean_field import expand
from spinbayes.kernels.priors import FusedNormalDensity


class FusedNormal(DiagonalNormal):
    """Good for one step. `log_prior` is the mean log density of the prior, where that is a normal centred on zero."""

    def __init__(self, guide: MeanField, prior: Density) -> None:
        precision = prior.precision if type(prior) is FusedNormalDensity and prior.centre is None else None
        factors = guide.loc.detach() if precision is None else precision  # any will do if the squares are not wanted
        mean, scale, draw, log_scales, squares = expand(
            guide.loc, guide.rho, guide.noise.normal_like(guide.loc), factors
        )
        super().__init__(mean, scale, log_scales, guide.noise)
        self.first_draw = [draw]
        self.log_prior = None if precision is None else prior.log_peak - squares

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.first_draw.pop() if self.first_draw and not sample_shape else super().rsample(sample_shape)


@expected_log_prior.register
def _(posterior: FusedNormal, prior: Density) -> Tensor | None:
    known = posterior.log_prior
    return expected_log_prior.dispatch(DiagonalNormal)(posterior, prior) if known is None else known


class FusedMeanField(MeanField):
    def for_step(self, prior: Density) -> Distribution:
        if self.link == "exp" and untraced() and expand.supports(self.loc):
            return FusedNormal(self, prior)
        return super().for_step(prior)
