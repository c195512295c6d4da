"""Pyro's No-U-Turn sampler, on the same model as every other method."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide.initialization import init_to_value
from torch import Tensor
from tqdm import tqdm

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.starts import random_weights
from spinbayes.data.base import Split
from spinbayes.errors import UserError
from spinbayes.methods.chains import Chains
from spinbayes.validation import checked

MAX_WEIGHTS = 5_000
MONITORED_INPUTS = 32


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
        super().__init__(model, chains, draws)
        self.warm_up, self.target_accept, self.max_tree_depth = warm_up, target_accept, max_tree_depth
        self.register_buffer("divergences", torch.tensor(0))
        self.register_buffer("monitored_inputs", self.chains.new_zeros(MONITORED_INPUTS, *model.input_shape))

    def solve(self) -> None:
        train = self.training_split()
        assert train.targets is not None
        inputs, targets = train.inputs.to(self.chains), train.targets.to(self.device)
        self.monitored_inputs.copy_(inputs[torch.linspace(0, len(inputs) - 1, MONITORED_INPUTS).long()])
        n_chains, n_draws, _ = self.chains.shape
        bar = tqdm(desc="Sampling", total=n_chains * (self.warm_up + n_draws), leave=False, disable=None)
        with self.predicting(), bar:
            for chain in self.chains:
                kernel = NUTS(
                    self.model,
                    target_accept_prob=self.target_accept,
                    max_tree_depth=self.max_tree_depth,
                    max_plate_nesting=1,
                    init_strategy=init_to_value(values={"weights": random_weights(self.model)}),
                )
                sampler = MCMC(kernel, n_draws, self.warm_up, hook_fn=lambda *_: bar.update(), disable_progbar=True)
                sampler.run(inputs, targets)
                chain.copy_(sampler.get_samples()["weights"])
                self.divergences += len(sampler.diagnostics()["divergences"]["chain 0"])

    @torch.no_grad()
    def monitored(self) -> Tensor:
        """Hidden units can swap places or signs, so a deeper network's chains need agree only on its outputs."""
        if len(self.model.network.layers) == 1:
            return self.chains
        with self.predicting():
            outputs = [self.model.network(w, self.monitored_inputs).flatten() for w in self.chains.flatten(0, 1)]
        return torch.stack(outputs).unflatten(0, self.chains.shape[:2])

    def diagnostics(self, train: Split) -> dict[str, float]:
        return super().diagnostics(train) | {"mcmc/divergences": int(self.divergences)}

    def doubts(self) -> list[str]:
        diverged = f"{int(self.divergences)} NUTS steps diverged, which biases the draws. Raise method.target_accept."
        return super().doubts() + ([diverged] if self.divergences else [])
