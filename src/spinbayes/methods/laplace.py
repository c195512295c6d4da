"""The Laplace approximation: a normal at the posterior's mode, with the Gauss-Newton curvature there."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from scipy import optimize
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.network import Parameters, evaluating
from spinbayes.capabilities import Capability
from spinbayes.data.base import Split
from spinbayes.errors import UserError
from spinbayes.gathering import concatenated
from spinbayes.intervals import Marginals
from spinbayes.methods.base import Function, blocks
from spinbayes.methods.descent import Schedule
from spinbayes.methods.map import MAP
from spinbayes.methods.regression import prior_mean
from spinbayes.validation import checked

MAX_WEIGHTS = 5_000  # in the covariance matrix
SMALL_NETWORK = 2_000


class LaplaceApproximation(MAP):
    """A normal at the mode, over all the weights of a small network or the last layer of a large one.

    It predicts with the network linearised at the mode, which is the model that its curvature belongs to (Immer et
    al., arXiv:2008.08400).

    Args:
        model: with a `Normal` prior.
        subset: "all", "last_layer", or "auto" for all of up to 2,000 weights.
        tune_scale: rescales the prior to the greatest evidence once the mode is found. None does so unless the prior's
            scale was given.
        learning_rate, schedule: as for `MAP`.

    >>> x = torch.tensor([[-1.0], [1.0]]).repeat(50, 1)
    >>> model = BayesianModel(nn.Linear(1, 1), Normal(10), Gaussian(1.0), input_shape=(1,), n_data=100)
    >>> LaplaceApproximation(model).fit(x, x, steps=20).marginals().sd.astype(float).round(3).tolist()
    [0.1, 0.1]
    """

    requires = (*MAP.requires, Capability.NORMAL_PRIOR, Capability.FISHER)
    root: Tensor  # of the covariance, [covered weight, covered weight]
    log_evidence: Tensor  # NaN until the curvature is known
    scale_factor: Tensor

    @checked
    def __init__(
        self,
        model: BayesianModel,
        subset: Literal["auto", "all", "last_layer"] = "auto",
        tune_scale: bool | None = None,
        learning_rate: PositiveFloat | None = None,
        schedule: Schedule = "cosine",
    ) -> None:
        super().__init__(model, learning_rate, schedule)
        network = model.network
        whole = subset == "all" or (subset == "auto" and network.size <= SMALL_NETWORK)
        self.subset = "all" if whole else "last_layer"
        layers = network.layers if whole else network.layers[-1:]
        self.covered = slice(layers[0].span.start, network.size)
        self.covered_names = [name for layer in layers for name in layer.shapes]
        size = network.size - self.covered.start
        if size > MAX_WEIGHTS:
            instead = "method.subset=last_layer" if len(layers) > 1 else "method=svi"
            raise UserError(
                f"Laplace takes at most {MAX_WEIGHTS:,} weights, and this would be {size:,}. Use {instead}."
            )
        self.tune_scale = model.prior.scale is None if tune_scale is None else tune_scale
        self.register_buffer("root", self.loc.new_zeros(size, size))
        self.register_buffer("log_evidence", torch.tensor(math.nan))
        self.register_buffer("scale_factor", torch.tensor(1.0))

    def resolved_options(self) -> dict[str, Any]:
        return super().resolved_options() | {"subset": self.subset, "tune_scale": self.tune_scale}

    def _linearise(self, at_mode: Parameters, inputs: Tensor, then: Function) -> tuple[Tensor, Tensor]:
        """The Jacobian of then(outputs), [input, value, covered weight], and the outputs, [input, output]."""
        network = self.model.network

        def of_one(covered: Parameters, one_input: Tensor) -> tuple[Tensor, Tensor]:
            outputs = network.call(at_mode | covered, one_input[None])[0]
            return then(outputs), outputs

        covered = {name: at_mode[name] for name in self.covered_names}
        slopes, outputs = torch.vmap(torch.func.jacrev(of_one, has_aux=True), (None, 0))(covered, inputs)
        return torch.cat([slope.flatten(2) for slope in slopes.values()], dim=2), outputs

    @property
    def solved(self) -> bool:
        return not self.log_evidence.isnan()

    def on_train_start(self) -> None:
        self.log_evidence.fill_(math.nan)  # a longer run leaves the old curvature behind

    @torch.no_grad()
    def solve(self, train: Split) -> None:
        likelihood = self.model.likelihood
        assert train.targets is not None
        # In units of the prior's sds, where the prior's own curvature is the identity.
        scale = self.model.prior_scale[self.covered].cpu().double()
        curvature, log_likelihood = scale.new_zeros(self.root.shape), 0.0
        with evaluating(self):
            at_mode = self.model.network.for_prediction(self.loc.detach())
            for inputs, targets in zip(train.inputs.split(128), train.targets.split(128), strict=True):
                slopes, outputs = self._linearise(at_mode, inputs, likelihood.whitened)
                curvature += (slopes.flatten(0, 1).T @ slopes.flatten(0, 1)).cpu()
                log_likelihood += likelihood(outputs).log_prob(targets.to(self.device)).sum().item()
        eigenvalues, axes = torch.linalg.eigh(curvature * scale * scale[:, None])
        eigenvalues = eigenvalues.clamp(min=0)
        distance = (
            ((self.loc.cpu() - scale.new_tensor(prior_mean(self.model)))[self.covered] / scale).square().sum().item()
        )

        def log_evidence(log_factor: float) -> float:
            variance = math.exp(2 * log_factor)
            return log_likelihood - (distance / variance + (variance * eigenvalues).log1p().sum().item()) / 2

        best = optimize.minimize_scalar(lambda x: -log_evidence(x), bounds=(-7, 7)).x if self.tune_scale else 0.0
        self.root.copy_(scale[:, None] * axes / (eigenvalues + math.exp(-2 * best)).sqrt())
        self.log_evidence.fill_(log_evidence(best))
        self.scale_factor.fill_(math.exp(best))

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        for count in blocks(n_draws):
            for deviation in self._deviations(count).T:
                yield self.loc.detach() + torch.nn.functional.pad(deviation, [self.covered.start, 0])

    def _deviations(self, n_draws: int) -> Tensor:
        """[covered weight, draw]."""
        return self.root @ self.root.new_empty(len(self.root), n_draws).normal_()

    @torch.no_grad()
    def output_draws(self, inputs: Tensor, n_draws: int) -> Iterator[Tensor]:
        if not self.solved:
            yield self.outputs_at_mean(inputs)
            return
        with evaluating(self):
            at_mode = self.model.network.for_prediction(self.loc.detach())
            for deviations in map(self._deviations, blocks(n_draws)):
                parts = (self._linearise(at_mode, chunk, lambda outputs: outputs) for chunk in inputs.split(128))
                yield from concatenated((at[..., None] + slopes @ deviations).cpu() for slopes, at in parts).unbind(2)

    def marginals(self) -> Marginals:
        mean, sd, _, _ = super().marginals()
        if self.solved:
            sd[self.covered] = self.root.norm(dim=1).cpu().numpy()
        return Marginals.of_normal(mean, np.asarray(sd))

    def diagnostics(self, train: Split) -> dict[str, float]:
        return {"train/log_evidence": self.log_evidence.item(), "prior/scale_factor": self.scale_factor.item()}

    def convergence_warnings(self) -> list[str]:
        return [] if self.solved else ["Training stopped before the curvature was computed."]
