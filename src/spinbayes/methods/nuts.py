"""Pyro's No-U-Turn sampler, on the same model as every other method."""

from collections.abc import Iterator
from typing import Annotated, Any

import pyro
import torch
from pydantic import Field, PositiveInt
from pyro.infer import NUTS
from pyro.infer.autoguide.initialization import init_to_value
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.starts import random_weights
from spinbayes.data.base import Split
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.methods.chains import Chains
from spinbayes.methods.seeding import seed_torch, seeded_generator
from spinbayes.validation import checked

MAX_WEIGHTS = 5_000
MONITORED_INPUTS = 32


def _adaptation(kernel: NUTS) -> list[tuple[Any, str]]:
    """The attributes that Pyro changes from step to step. It has no way of its own to save a chain."""
    adapter = kernel._adapter
    (variance,) = adapter.mass_matrix_adapter._adapt_scheme.values()
    names = {
        kernel: ["_t"],
        adapter: ["step_size", "_current_window"],
        adapter._step_size_adapt_scheme: ["prox_center", "_t", "_x_avg", "_g_avg"],
        variance: ["n_samples", "_mean", "_m2"],
    }
    return [(owner, name) for owner, own in names.items() for name in own]


def _saved(kernel: NUTS) -> dict[str, Any]:
    (inverse_mass,) = kernel.inverse_mass_matrix.values()
    return {"inverse_mass": inverse_mass, "adaptation": [getattr(*place) for place in _adaptation(kernel)]}


def _restore(kernel: NUTS, saved: dict[str, Any], device: torch.device) -> None:
    kernel.mass_matrix_adapter.inverse_mass_matrix = {("weights",): saved["inverse_mass"].to(device)}
    for (owner, name), value in zip(_adaptation(kernel), saved["adaptation"], strict=True):
        setattr(owner, name, value.to(device) if isinstance(value, Tensor) else value)


class Nuts(Chains):
    """Runs `chains` chains from random starts. Each keeps `draws` draws after `warm_up` steps of adaptation."""

    divergences: Tensor
    monitored_inputs: Tensor  # [input, ...]

    @checked
    def __init__(
        self,
        model: BayesianModel,
        chains: PositiveInt = 4,
        draws: Annotated[int, Field(ge=4, le=100_000)] = 1_000,
        warm_up: PositiveInt = 300,
        target_accept: Annotated[float, Field(gt=0, lt=1)] = 0.8,
        max_tree_depth: PositiveInt = 8,
    ) -> None:
        if model.network.size > MAX_WEIGHTS:
            raise UserError(
                f"NUTS takes at most {MAX_WEIGHTS:,} weights, and this network has {model.network.size:,}. "
                "Use method=svi, method=laplace or a smaller network."
            )
        if any(True for _ in model.parameters()):
            raise UserError("NUTS cannot fit point estimates: it needs random_biases=true and no normalisation layer")
        require_memory(8 * chains * draws * model.network.size, f"{chains * draws:,} draws", "Lower method.draws.")
        super().__init__(model, chains, draws)
        self.warm_up, self.target_accept, self.max_tree_depth = warm_up, target_accept, max_tree_depth
        self.register_buffer("divergences", torch.tensor(0))
        self.register_buffer("monitored_inputs", self.chains.new_zeros(MONITORED_INPUTS, *model.input_shape))

    def sample(self, train: Split) -> Iterator[tuple[int, int]]:
        assert train.targets is not None
        inputs, targets = train.inputs.to(self.chains), train.targets.to(self.device)
        self.monitored_inputs.copy_(inputs[torch.linspace(0, len(inputs) - 1, MONITORED_INPUTS).long()])
        n_chains, length = len(self.chains), self.warm_up + self.chains.shape[1]
        seed, earlier = int(seeded_generator().integers(2**62)), self.progress
        with self.predicting(), pyro.validation_enabled(False):
            for done in range(earlier["done"] if earlier else 0, n_chains * length):
                chain, step = divmod(done, length)
                if earlier and step:
                    kernel = self._kernel(earlier["weights"].to(self.device), inputs, targets)
                    _restore(kernel, earlier, self.device)
                earlier = None
                seed_torch(self.device, seed, done)
                if step == 0:
                    kernel = self._kernel(random_weights(self.model), inputs, targets)
                weights = kernel.sample(kernel.initial_params)["weights"].detach()  # it goes on from its last point
                if step >= self.warm_up:
                    self.chains[chain, step - self.warm_up] = weights
                    self.divergences += step - self.warm_up in kernel.diagnostics()["divergences"][-1:]
                self.progress = {"done": done + 1, "weights": weights} | _saved(kernel)
                yield done + 1, n_chains * length

    def _kernel(self, start: Tensor, inputs: Tensor, targets: Tensor) -> NUTS:
        kernel = NUTS(
            self.model,
            target_accept_prob=self.target_accept,
            max_tree_depth=self.max_tree_depth,
            max_plate_nesting=1,
            init_strategy=init_to_value(values={"weights": start}),
        )
        kernel.setup(self.warm_up, inputs, targets)
        return kernel

    @torch.no_grad()
    def monitored(self) -> list[Tensor]:
        """Hidden units can swap places or signs, so a deeper network's chains need agree only on its outputs."""
        if len(self.model.network.layers) == 1:
            return [self.chains]
        with self.predicting():
            outputs = [self.model.network(w, self.monitored_inputs).flatten() for w in self.chains.flatten(0, 1)]
        return [torch.stack(outputs).unflatten(0, self.chains.shape[:2])]

    def diagnostics(self, train: Split) -> dict[str, float]:
        return super().diagnostics(train) | {"mcmc/divergences": int(self.divergences)}

    def convergence_warnings(self) -> list[str]:
        diverged = f"{int(self.divergences)} NUTS steps diverged, which biases the draws. Raise method.target_accept."
        return super().convergence_warnings() + ([diverged] if self.divergences else [])
