"""The interface that every inference method offers."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import lightning
import numpy as np
import torch
from scipy import stats
from torch import Tensor
from tqdm import tqdm

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Prior
from spinbayes.data.base import Batch, Split, Task
from spinbayes.errors import UserError
from spinbayes.gathering import concatenated
from spinbayes.intervals import Marginals
from spinbayes.metrics.uncertainty import RunningMoments

# Inputs go through the network in chunks of about this many values, which bounds the memory for activations.
VALUES_PER_CHUNK = 1_600_000
DRAWS_PER_BLOCK = 256


def blocks(n_draws: int) -> Iterator[int]:
    """Counts that add up to `n_draws`, for methods that make many draws at once."""
    return (min(DRAWS_PER_BLOCK, n_draws - done) for done in range(0, n_draws, DRAWS_PER_BLOCK))


def require_full_weights(precision: str) -> None:
    if precision in ("16-true", "bf16-true"):
        raise UserError(
            f"trainer.precision={precision} would round the posterior and its KL to a few digits. "
            f"Use trainer.precision={precision.replace('true', 'mixed')}, which rounds only inside the network."
        )


def with_progress(draws: Iterable[Tensor], n_draws: int, shown: bool) -> Iterable[Tensor]:
    return tqdm(draws, "Predicting", n_draws, leave=False, disable=None if shown else True)


class Method(lightning.LightningModule):
    """Fits a `BayesianModel` under Lightning's `Trainer`, and then draws from its posterior."""

    validation_draws = 2
    tasks: ClassVar[tuple[Task, ...]] = ("phases", "classes")
    priors: ClassVar[tuple[type[Prior], ...]] = ()  # empty means any prior with a density

    def __init__(self, model: BayesianModel) -> None:
        super().__init__()
        self.model = model

    def sample_weights(self, n_draws: int) -> Iterable[Tensor]:
        """Posterior draws, each [weight]. A method that holds fewer than `n_draws` gives those that it has."""
        raise NotImplementedError

    def marginals(self) -> Marginals:
        """The posterior of each weight, with all the others integrated out."""
        raise NotImplementedError

    def marginal_density(self, index: int, grid: np.ndarray) -> np.ndarray:
        """The posterior density of one weight on [point]."""
        marginals = self.marginals()
        return stats.norm.pdf(grid, marginals.mean[index], marginals.sd[index])

    @property
    def solved(self) -> bool:
        """False while something remains to be worked out after the last step, which `solve` does."""
        return True

    def solve(self, train: Split) -> None:
        raise NotImplementedError

    def resolved_options(self) -> dict[str, Any]:
        """The values that it chose for options that were left to it."""
        return {}

    def diagnostics(self, train: Split) -> dict[str, float]:
        """The method's own figures of merit, by their names in `metrics.json`."""
        return {}

    def convergence_warnings(self) -> list[str]:
        """Reasons not to trust this posterior."""
        return []

    def draws(self, inputs: Tensor, n_draws: int, progress: bool = False) -> Tensor:
        """The network's outputs under posterior draws, [draw, input, output], on the CPU.

        One draw of the weights serves every input, so the outputs are a joint sample. It samples in `eval()` too.
        """
        if n_draws < 1:
            raise UserError(f"prediction needs at least one draw, not {n_draws}")
        return concatenated(draw[None] for draw in with_progress(self.each_draw(inputs, n_draws), n_draws, progress))

    @torch.no_grad()
    def each_draw(self, inputs: Tensor, n_draws: int) -> Iterator[Tensor]:
        """The same outputs, one [input, output] at a time, in memory that does not grow with `n_draws`."""
        chunks = self._chunks(inputs)
        with self.predicting():
            for weights in self.sample_weights(n_draws):
                yield concatenated(self.model.network(weights, chunk) for chunk in chunks).cpu()

    @torch.no_grad()
    def at_mean(self, inputs: Tensor) -> Tensor:
        """The outputs at the posterior mean of the weights, [input, output], with no uncertainty at all."""
        mean = torch.from_numpy(self.marginals().mean).to(self.model.prior_scale)
        with Method.predicting(self):
            return concatenated(self.model.network(mean, chunk) for chunk in self._chunks(inputs)).cpu()

    def energy_moments(self, spins: Tensor, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and sd, [state], of a linear network's one output."""
        energies = RunningMoments()
        for outputs in self.each_draw(spins, max(n_draws, 2)):
            energies.add(outputs[:, 0])
        return self.at_mean(spins)[:, 0].numpy(), (energies.squares / (energies.count - 1)).sqrt().numpy()

    def setup(self, stage: str) -> None:
        require_full_weights(self.trainer.precision)

    def training_split(self) -> Split:
        return self.trainer.datamodule.split("train")  # type: ignore[attr-defined]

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
        self.log_dict(self.validation_scores(*batch), batch_size=len(batch[0]), sync_dist=True)

    def validation_scores(self, inputs: Tensor, targets: Tensor) -> dict[str, float]:
        scores = self.model.likelihood.scores(self.each_draw(inputs, self.validation_draws), targets)
        return {f"val/{name}": value for name, value in scores.items()}

    def _chunks(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Of equal sizes, since a small remainder would cost nearly as much as the rest."""
        size = min(max(VALUES_PER_CHUNK // math.prod(inputs.shape[1:]), 8), 2_048)
        return inputs.to(self.device).tensor_split(max(1, round(len(inputs) / size)))


class OnePass(Method):
    """A method with no optimiser. It sees one epoch of batches, and then solves."""

    def __init__(self, model: BayesianModel) -> None:
        super().__init__(model)
        self.automatic_optimization = False

    def training_step(self, batch: Batch) -> None:
        """A method that needs all the data at once has no use for a batch."""

    def on_train_epoch_end(self) -> None:
        if self.trainer.fit_loop.epoch_loop.batch_progress.current.completed < len(self.trainer.train_dataloader or ()):
            raise UserError("this method needs one whole epoch, and the trainer stopped short of it")
        self.solve(self.training_split())
        self.trainer.should_stop = True

    def configure_optimizers(self) -> None:
        return None
