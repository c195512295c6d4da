"""Pyro's No-U-Turn sampler, on the same model as every other method."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, cast

import pyro
import torch
from pydantic import Field, PositiveInt
from pyro import distributions, infer
from pyro.infer.autoguide.initialization import init_to_value
from torch import Tensor

from spinbayes.bayes.likelihoods import AdditiveNoise
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.network import evaluating
from spinbayes.bayes.starts import random_weights
from spinbayes.capabilities import Capability
from spinbayes.data.base import Split
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.methods.chains import Chains
from spinbayes.methods.seeding import seed_torch, seeded_generator
from spinbayes.validation import checked

MAX_WEIGHTS = 5_000
MONITORED_INPUTS = 32
_SITES: tuple[str, ...] = ("weights", "noise")
NOISE_SPREAD = 3.0  # the prior sd of the log of an unknown noise's sd, around the log of a third of the targets' sd


def _adaptation(kernel: infer.NUTS) -> list[tuple[Any, str]]:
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


def _saved(kernel: infer.NUTS) -> dict[str, Any]:
    (inverse_mass,) = kernel.inverse_mass_matrix.values()
    return {"inverse_mass": inverse_mass, "adaptation": [getattr(*place) for place in _adaptation(kernel)]}


def _restore(kernel: infer.NUTS, saved: dict[str, Any], device: torch.device) -> None:
    (sites,) = kernel.inverse_mass_matrix
    kernel.mass_matrix_adapter.inverse_mass_matrix = {sites: saved["inverse_mass"].to(device)}
    for (owner, name), value in zip(_adaptation(kernel), saved["adaptation"], strict=True):
        setattr(owner, name, value.to(device) if isinstance(value, Tensor) else value)


class NUTS(Chains):
    """Pyro's No-U-Turn sampler, in several chains from random starts. It samples a noise that is unknown, too.

    Args:
        model: with at most 5,000 weights, and no point estimates such as those of normalisation layers.
        chains: how many.
        draws: kept from each.
        warm_up: steps of adaptation before those.
        target_accept: raise it if steps diverge.
        max_tree_depth: a step takes at most 2 to this power gradients.

    >>> model = BayesianModel(nn.Linear(2, 1), Normal(), Categorical(), input_shape=(2,), n_data=10)
    >>> dict(NUTS(model, chains=2, draws=500).to_arviz().posterior["bias"].sizes)
    {'chain': 2, 'draw': 500, 'bias_dim_0': 1}
    """

    provides = (Capability.WEIGHT_INTERVALS,)
    divergences: Tensor
    monitored_inputs: Tensor  # [input, ...]
    noise_chains: Tensor | None  # the log of the noise's sd over the likelihood's unit, [chain, draw, output]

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
        if any(parameter.requires_grad for parameter in model.parameters()):
            raise UserError("NUTS cannot fit point estimates: it needs random_biases=true and no normalisation layer")
        require_memory(8 * chains * draws * model.network.size, f"{chains * draws:,} draws", "Lower method.draws.")
        super().__init__(model, chains, draws)
        self.warm_up, self.target_accept, self.max_tree_depth = warm_up, target_accept, max_tree_depth
        self.register_buffer("divergences", torch.tensor(0))
        self.register_buffer("monitored_inputs", self.chains.new_zeros(MONITORED_INPUTS, *model.input_shape))
        self.model.learn_noise()
        noise = None if self.model.log_noise is None else self.chains.new_zeros(chains, draws, model.n_outputs)
        self.register_buffer("noise_chains", noise)

    def prepare(self, training_split: Callable[[], Split]) -> None:
        self.model.centre_on(training_split)

    def _program(self, inputs: Tensor, targets: Tensor) -> None:
        sampled = {}
        if self.noise_chains is not None:
            prior = distributions.Normal(self._typical_noise(targets), NOISE_SPREAD).to_event(1)
            sampled["likelihood.log_sd"] = pyro.sample("noise", prior)
        torch.func.functional_call(self.model, sampled, (inputs, targets), tie_weights=False)

    @property
    def _unit(self) -> float:
        return cast(AdditiveNoise, self.model.likelihood).unit

    def _typical_noise(self, targets: Tensor) -> Tensor:
        """[output]."""
        spread = targets.reshape(len(targets), -1).std(dim=0, correction=0) / self._unit
        return spread.where(spread > 0, 1).log().to(self.chains) - 1

    def _start(self, targets: Tensor) -> dict[str, Tensor]:
        noise = {} if self.noise_chains is None else {"noise": self._typical_noise(targets)}
        return {"weights": random_weights(self.model)} | noise

    def sample(self, train: Split) -> Iterator[tuple[int, int]]:
        assert train.targets is not None
        inputs, targets = train.inputs.to(self.device), train.targets.to(self.device)
        inputs = inputs if self.model.network.takes_indices else inputs.to(self.chains)
        self.monitored_inputs.copy_(inputs[torch.linspace(0, len(inputs) - 1, MONITORED_INPUTS).long()])
        n_chains, length = len(self.chains), self.warm_up + self.chains.shape[1]
        seed, earlier = int(seeded_generator().integers(2**62)), self.progress
        if not earlier:
            self.divergences.zero_()
        with evaluating(self), pyro.validation_enabled(False):
            for done in range(earlier["done"] if earlier else 0, n_chains * length):
                chain, step = divmod(done, length)
                if earlier and step:
                    point = {site: earlier[site].to(self.device) for site in _SITES if site in earlier}
                    kernel = self._kernel(point, inputs, targets)
                    _restore(kernel, earlier, self.device)
                earlier = None
                seed_torch(self.device, seed, done)
                if step == 0:
                    kernel = self._kernel(self._start(targets), inputs, targets)
                # It goes on from its last point.
                point = {site: value.detach() for site, value in kernel.sample(kernel.initial_params).items()}
                if step >= self.warm_up:
                    self.chains[chain, step - self.warm_up] = point["weights"]
                    if self.noise_chains is not None:
                        self.noise_chains[chain, step - self.warm_up] = point["noise"]
                    self.divergences += step - self.warm_up in kernel.diagnostics()["divergences"][-1:]
                self.progress = {"done": done + 1} | point | _saved(kernel)
                yield done + 1, n_chains * length
        if self.noise_chains is not None and self.model.log_noise is not None:  # predictions take its mean variance
            self.model.log_noise.data = (2 * self.noise_chains).exp().mean(dim=(0, 1)).log() / 2

    def _kernel(self, start: dict[str, Tensor], inputs: Tensor, targets: Tensor) -> infer.NUTS:
        kernel = infer.NUTS(
            self._program,
            target_accept_prob=self.target_accept,
            max_tree_depth=self.max_tree_depth,
            max_plate_nesting=1,
            init_strategy=init_to_value(values=start),
        )
        kernel.setup(self.warm_up, inputs, targets)
        return kernel

    @torch.no_grad()
    def monitored(self) -> list[Tensor]:
        """Hidden units can swap places or signs, so a deeper network's chains need agree only on its outputs."""
        noise = [] if self.noise_chains is None else [self.noise_chains]
        if len(self.model.network.layers) == 1:
            return [self.chains, *noise]
        inputs = self.model.as_inputs(self.monitored_inputs)
        with evaluating(self):
            outputs = [self.model.network(w, inputs).flatten() for w in self.chains.flatten(0, 1)]
        return [torch.stack(outputs).unflatten(0, self.chains.shape[:2]), *noise]

    def named_draws(self, n_draws: int) -> dict[str, Tensor]:
        noise = {} if self.noise_chains is None else {"noise_sd": self.noise_chains.exp() * self._unit}
        return super().named_draws(n_draws) | noise

    def diagnostics(self, train: Split) -> dict[str, float]:
        return super().diagnostics(train) | {"mcmc/divergences": int(self.divergences)}

    def convergence_warnings(self) -> list[str]:
        diverged = f"{int(self.divergences)} NUTS steps diverged, which biases the draws. Raise method.target_accept."
        return super().convergence_warnings() + ([diverged] if self.divergences else [])
