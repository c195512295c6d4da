"""Stochastic variational inference."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import pyro
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from pyro.distributions import TorchDistribution
from torch import Tensor

from spinbayes.bayes.elbo import divergence, run_trial
from spinbayes.bayes.estimators import Estimator, EstimatorName
from spinbayes.bayes.guides import Guide, Link, MeanField, Whitened
from spinbayes.bayes.model import BayesianModel, Predict
from spinbayes.bayes.network import evaluating
from spinbayes.bayes.starts import NearPrior, Start
from spinbayes.capabilities import Capability, require_met, unmet
from spinbayes.data.base import Split
from spinbayes.errors import UserError
from spinbayes.intervals import Marginals
from spinbayes.methods.descent import Descent, Schedule, Terms, full_precision
from spinbayes.methods.regression import Regression
from spinbayes.validation import checked


class SVI(Descent):
    """Stochastic variational inference. It minimises mean NLL + kl_weight × KL/N, which is −ELBO/N by default.

    Args:
        model: with any prior that has a density.
        estimator: "local", "flipout" or "shared" noise. A guide that does not factorise always has the last.
        particles: draws for each step.
        learning_rate: of Adam. None takes 1/√weights, within 0.003 and 0.03.
        scale_learning_rate: for the guide's standard deviations.
        schedule: "cosine" or "constant".
        kl_weight: less than 1 tempers the posterior. `neg_elbo` is always reported at 1.
        kl_warm_up: steps over which that weight rises from zero.
        start: where the guide starts.
        link: from the guide's parameter `rho` to its standard deviations, "exp" or "softplus".
        guide: `MeanField`, `LowRank` or your own `Guide`; or a `functools.partial` of one, with its options.

    >>> x = np.linspace(-1, 1, 100)[:, None]
    >>> model = BayesianModel(nn.Linear(1, 1), Normal(), Gaussian(0.01), input_shape=(1,), n_data=100)
    >>> SVI(model).fit(x, 2 * x, steps=400).predict([[0.5]]).mean.round(decimals=1).tolist()
    [1.0]
    """

    provides = (Capability.VARIATIONAL,)
    posterior: Guide

    @checked
    def __init__(
        self,
        model: BayesianModel,
        estimator: EstimatorName = "local",
        particles: PositiveInt = 1,
        learning_rate: PositiveFloat | None = None,
        scale_learning_rate: PositiveFloat = 3e-2,
        schedule: Schedule = "cosine",
        kl_weight: PositiveFloat = 1.0,
        kl_warm_up: NonNegativeInt = 0,
        start: Start = NearPrior(),  # noqa: B008
        link: Link = "exp",
        guide: Callable[..., Guide] = MeanField,
    ) -> None:
        super().__init__(model, learning_rate, schedule)
        self.particles, self.scale_learning_rate = particles, scale_learning_rate
        self.kl_weight, self.kl_warm_up = kl_weight, kl_warm_up
        self.posterior = guide(self.model, start, link)
        require_met(self.posterior, self, net := model.network.module)
        if (net, Capability.WEIGHT_INTERVALS) in unmet([net], [self.posterior]):
            raise UserError("couplings are correlated, and this guide's intervals would be too narrow. Use Whitened.")
        self.estimator = Estimator(estimator, self.model.network, model.input_shape)
        if isinstance(self.posterior, Whitened):
            self.model.likelihood.register_parameter("log_sd", None)  # the closed form gives the noise

    def prepare(self, training_split: Callable[[], Split]) -> None:
        """For couplings, the guide's axes and the noise come from the closed form under a normal prior."""
        if not isinstance(self.posterior, Whitened):
            super().prepare(training_split)
        else:
            regression, train = Regression(self.model), training_split()
            assert train.targets is not None
            regression.add(train.inputs, train.targets)
            normal = regression.closed_form()
            regression.finish(normal.noise_variance)
            self.posterior.align(*map(torch.from_numpy, (regression.prior_mean + normal.mean, normal.covariance())))

    def objective(self, inputs: Tensor, targets: Tensor, step: int) -> Terms:
        predict: Predict | None
        with full_precision(self.device):
            posterior = self.posterior.for_step(self.model.weight_prior())
            predict = partial(self.estimator, posterior.mean, posterior.stddev) if self.posterior.factorises else None
        if self.model.network.has_batch_norm and not self.training:
            predict = self._as_in_prediction

        def guide(*_: Any) -> None:
            pyro.sample("weights", cast(TorchDistribution, posterior))

        trials = [run_trial(self.model, guide, inputs, targets, predict) for _ in range(self.particles)]
        nll = torch.stack([trial.nll for trial in trials]).mean() / self.model.n_data
        with full_precision(self.device):
            kl = divergence(trials) / self.model.n_data
        weight = self.kl_weight * min(1, (step + 1) / (self.kl_warm_up + 1))
        terms = {"loss": nll + weight * kl, "neg_elbo": nll + kl, "nll": nll, "kl": kl}
        return terms | self.accuracy(trials[0].outputs, targets)

    def _as_in_prediction(self, weights: Tensor, inputs: Tensor) -> Tensor:
        return self.function(weights)(inputs)

    def parameter_groups(self) -> list[dict[str, Any]]:
        others = [parameter for parameter in self.parameters() if parameter is not self.posterior.rho]
        return [
            {"params": others, "lr": self.learning_rate},
            {"params": [self.posterior.rho], "lr": self.scale_learning_rate},
        ]

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        posterior = self.posterior()
        return (posterior.sample() for _ in range(n_draws))

    @torch.no_grad()
    def marginals(self) -> Marginals:
        posterior = self.posterior()
        return Marginals.of_normal(posterior.mean.detach().cpu().numpy(), posterior.stddev.cpu().numpy())

    @torch.no_grad()
    def diagnostics(self, train: Split) -> dict[str, float]:
        """The ELBO and its terms over the whole training set, with fresh draws for each batch."""
        assert train.targets is not None
        inputs, targets = self.model.as_batch(train.inputs, train.targets)
        totals = dict.fromkeys(["neg_elbo", "nll", "kl"], 0.0)
        batches = torch.arange(len(train), device=train.inputs.device).tensor_split(min(len(train), 64))
        with evaluating(self):
            for rows in batches:
                terms = self.objective(inputs[rows].to(self.device), targets[rows].to(self.device), 0)
                for name in totals:
                    totals[name] += terms[name].item() * len(rows) / len(train)
        return {f"train/{name}": total for name, total in totals.items()}
