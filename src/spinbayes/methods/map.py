"""Maximum a posteriori: one set of weights, and so no epistemic uncertainty."""

from collections.abc import Iterable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from spinbayes.bayes.elbo import run_trial
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.starts import random_weights
from spinbayes.capabilities import Capability
from spinbayes.intervals import Marginals
from spinbayes.methods.descent import Descent, Schedule, Terms, full_precision
from spinbayes.validation import checked

HELD_OUT_SHARE = 0.2  # of the rows, while the noise is learned


def _is_held_out(inputs: Tensor, targets: Tensor) -> Tensor:
    """[input]. It follows from a row's own values, so it is the same in every batch, from any loader."""
    rows = torch.cat([own.reshape(len(own), -1).cpu().double() for own in (inputs, targets)], dim=1)
    key = rows @ torch.arange(2, 2 + rows.shape[1], dtype=torch.float64).log()
    return (997 * key % 1 < HELD_OUT_SHARE).to(inputs.device)


class MAP(Descent):
    """The posterior's mode. It minimises mean NLL − log prior/N, the ELBO's counterpart for a guide that is a point.

    At a joint mode a network fits its noise away. So an unknown noise is learned in the first half of the steps, from
    a fifth of the rows that the weights do not yet see.

    Args:
        model: with a prior that has a useful mode, which `Hierarchical` has not.
        learning_rate: of Adam. None takes 1/√weights, within 0.003 and 0.03.
        schedule: "cosine" or "constant".

    >>> x = torch.linspace(-1, 1, 50)[:, None]
    >>> model = BayesianModel(nn.Linear(1, 1), Normal(), Gaussian(0.01), input_shape=(1,), n_data=50)
    >>> MAP(model).fit(x, 2 * x, steps=400).predict([[0.5]]).mean.round(decimals=1).tolist()
    [1.0]
    """

    requires = (*Descent.requires, Capability.MODE)

    @checked
    def __init__(
        self, model: BayesianModel, learning_rate: PositiveFloat | None = None, schedule: Schedule = "cosine"
    ) -> None:
        super().__init__(model, learning_rate, schedule)
        self.loc = nn.Parameter(random_weights(model))

    def guide(self, *_: Any) -> None:
        pyro.sample("weights", dist.Delta(self.loc, event_dim=1, validate_args=False))

    def objective(self, inputs: Tensor, targets: Tensor, step: int) -> Terms:
        trial = run_trial(self.model, self.guide, inputs, targets)
        nll = trial.nll / self.model.n_data
        misfit = nll if self.model.log_noise is None else self._split_nll(inputs, targets, trial.outputs, step)
        with full_precision(self.device):
            loss = misfit - trial.prior.log_prob(trial.weights) / self.model.n_data
        return {"loss": loss, "nll": nll} | self.accuracy(trial.outputs, targets)

    def _split_nll(self, inputs: Tensor, targets: Tensor, outputs: Tensor, step: int) -> Tensor:
        """The mean NLL, in which each row moves either the weights or the noise."""
        likelihood: Any = self.model.likelihood
        for_weights = likelihood(outputs, likelihood.sd.detach()).log_prob(targets)
        for_noise = likelihood(outputs.detach()).log_prob(targets)
        return -for_noise.where(_is_held_out(inputs, targets) & (step < self.steps / 2), for_weights).mean()

    def sample_weights(self, n_draws: int) -> Iterable[Tensor]:
        return [self.loc.detach()]

    def marginals(self) -> Marginals:
        return Marginals.of_draws(self.loc.detach().cpu().numpy()[None])
