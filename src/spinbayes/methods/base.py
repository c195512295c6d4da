"""The interface that every inference method offers."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import lightning
import torch
from torch import Tensor
from tqdm import tqdm

from spinbayes.bayes.model import BayesianModel
from spinbayes.data.base import Batch, Split
from spinbayes.errors import UserError
from spinbayes.metrics.intervals import Marginals

# Inputs go through the network in chunks of about this many values, which keeps activations in the CPU's cache.
VALUES_PER_CHUNK = 200_000


class Method(lightning.LightningModule):
    """Fits a `BayesianModel` under Lightning's `Trainer`, and then draws from its posterior."""

    validation_draws = 2
    one_pass = False  # whether a single epoch finishes the fit

    def __init__(self, model: BayesianModel) -> None:
        super().__init__()
        self.model = model

    def sample_weights(self, n_draws: int) -> Iterable[Tensor]:
        """Posterior draws, each [weight]. A method that holds fewer than `n_draws` gives those that it has."""
        raise NotImplementedError

    def marginals(self) -> Marginals:
        """The posterior of each weight, with all the others integrated out."""
        raise NotImplementedError

    def diagnostics(self, train: Split) -> dict[str, float]:
        """The method's own figures of merit, by their names in `metrics.json`."""
        return {}

    def doubts(self) -> list[str]:
        """Reasons not to trust this posterior."""
        return []

    @torch.no_grad()
    def draws(self, inputs: Tensor, n_draws: int, progress: bool = False) -> Tensor:
        """The network's outputs under posterior draws, [draw, input, output], on the CPU.

        One draw of the weights serves every input, so the outputs are a joint sample. It samples in `eval()` too.
        """
        if n_draws < 1:
            raise UserError(f"prediction needs at least one draw, not {n_draws}")
        chunks = self._chunks(inputs)
        samples = tqdm(self.sample_weights(n_draws), "Predicting", n_draws, False, disable=None if progress else True)
        with self.predicting():
            return torch.stack([torch.cat([self.outputs(w, chunk) for chunk in chunks]).cpu() for w in samples])

    @torch.no_grad()
    def at_mean(self, inputs: Tensor) -> Tensor:
        """The outputs at the posterior mean of the weights, [input, output], with no uncertainty at all."""
        mean = torch.from_numpy(self.marginals().mean).to(self.model.prior_scale)
        with Method.predicting(self):
            return torch.cat([self.model.network(mean, chunk) for chunk in self._chunks(inputs)]).cpu()

    def outputs(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """[weight] and [input, ...] → [input, output]."""
        return self.model.network(weights, inputs)

    @contextmanager
    def predicting(self) -> Iterator[None]:
        """Puts dropout and normalisation layers in the mode that they predict in."""
        was_training = self.training
        self.eval()
        try:
            yield
        finally:
            self.train(was_training)

    def validation_step(self, batch: Batch) -> None:
        inputs, targets = batch
        scores = self.model.likelihood.scores(self.draws(inputs, self.validation_draws), targets)
        self.log_dict({f"val/{name}": value for name, value in scores.items()}, batch_size=len(inputs), sync_dist=True)

    def _chunks(self, inputs: Tensor) -> tuple[Tensor, ...]:
        values = math.prod(inputs.shape[1:])
        return inputs.to(self.device).split(min(max(VALUES_PER_CHUNK // values, 8), 1024))
