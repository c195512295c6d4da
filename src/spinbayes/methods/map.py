"""Maximum a posteriori: one set of weights, and so no epistemic uncertainty."""

from collections.abc import Iterable
from typing import Any

import pyro
import pyro.distributions as dist
from pydantic import PositiveFloat
from torch import Tensor, nn

from spinbayes.bayes.elbo import run_trial
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Hierarchical
from spinbayes.bayes.starts import random_weights
from spinbayes.errors import UserError
from spinbayes.intervals import Marginals
from spinbayes.methods.descent import Descent, Schedule, Terms, full_precision
from spinbayes.validation import checked


class MAP(Descent):
    """Minimises mean NLL − log prior/N, which is the ELBO's counterpart for a guide that is a point."""

    @checked
    def __init__(
        self, model: BayesianModel, learning_rate: PositiveFloat = 3e-3, schedule: Schedule = "cosine"
    ) -> None:
        super().__init__(model, learning_rate, schedule)
        if isinstance(model.prior, Hierarchical):
            raise UserError(
                "prior=hierarchical peaks where all weights are 0, so its mode is useless. Use svi or nuts."
            )
        self.loc = nn.Parameter(random_weights(model))

    def guide(self, *_: Any) -> None:
        pyro.sample("weights", dist.Delta(self.loc, event_dim=1, validate_args=False))

    def objective(self, inputs: Tensor, targets: Tensor, step: int) -> Terms:
        trial = run_trial(self.model, self.guide, inputs, targets)
        nll = trial.nll / self.model.n_data
        with full_precision(self.device):
            loss = nll - trial.prior.log_prob(trial.weights) / self.model.n_data
        return {"loss": loss, "nll": nll} | self.accuracy(trial.outputs, targets)

    def sample_weights(self, n_draws: int) -> Iterable[Tensor]:
        return [self.loc.detach()]

    def marginals(self) -> Marginals:
        return Marginals.of_draws(self.loc.detach().cpu().numpy()[None])
