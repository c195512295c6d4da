"""Deep ensembles (Lakshminarayanan et al., arXiv:1612.01474)."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from spinbayes.bayes.model import BayesianModel
from spinbayes.intervals import Marginals
from spinbayes.methods.descent import Descent, Terms
from spinbayes.methods.map import MAP
from spinbayes.validation import checked


class Ensemble(Descent):
    """`size` members, each made by `member` from its own copy of the model, trained side by side from random starts."""

    members: Any

    @checked
    def __init__(
        self,
        model: BayesianModel,
        member: Callable[[BayesianModel], Descent] = MAP,
        size: Annotated[int, Field(ge=2, le=100)] = 5,
    ) -> None:
        members = [member(copy.deepcopy(model)) for _ in range(size)]
        super().__init__(members[0].model, members[0].learning_rate, members[0].schedule)
        self.members = nn.ModuleList(members)

    def objective(self, inputs: Tensor, targets: Tensor, step: int) -> Terms:
        """The mean over the members. Adam does not mind the factor."""
        terms = [member.objective(inputs, targets, step) for member in self.members]
        return {name: torch.stack([own[name] for own in terms]).mean() for name in terms[0]}

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [group for member in self.members for group in member.parameter_groups()]

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        return (weights for member in self.members for weights in member.sample_weights(self._each(n_draws)))

    def each_draw(self, inputs: Tensor, n_draws: int) -> Iterator[Tensor]:
        return (outputs for member in self.members for outputs in member.each_draw(inputs, self._each(n_draws)))

    def at_mean(self, inputs: Tensor) -> Tensor:
        """Members number their hidden units differently, so their outputs are averaged and not their weights."""
        return torch.stack([member.at_mean(inputs) for member in self.members]).mean(dim=0)

    def marginals(self) -> Marginals:
        """A normal with the mixture's mean and sd."""
        means, sds, _, _ = np.stack([member.marginals() for member in self.members], axis=1)
        return Marginals.of_normal(means.mean(axis=0), np.sqrt(means.var(axis=0) + np.nan_to_num(sds**2).mean(axis=0)))

    def _each(self, n_draws: int) -> int:
        """Every member gets the same number of draws, so that none outweighs another."""
        return math.ceil(n_draws / len(self.members))
