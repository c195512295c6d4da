"""Monte Carlo dropout (Gal and Ghahramani, arXiv:1506.02142)."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, repeat
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from spinbayes.bayes.model import BayesianModel
from spinbayes.errors import UserError
from spinbayes.methods.base import Function
from spinbayes.methods.descent import Schedule
from spinbayes.methods.map import MAP
from spinbayes.validation import checked

_DROPOUT = {
    nn.Dropout: nn.functional.dropout,
    nn.Dropout1d: nn.functional.dropout1d,
    nn.Dropout2d: nn.functional.dropout2d,
    nn.Dropout3d: nn.functional.dropout3d,
}


class Dropout(MAP):
    """Trains as `MAP` does, and keeps dropping units when it predicts. A draw drops the same units for every input.

    Args:
        model: whose network has dropout layers, with the inputs along their first axis.
        learning_rate, schedule: as for `MAP`.

    >>> net = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 3))
    >>> draws = Dropout(BayesianModel(net, Normal(), Categorical(), (2,), 100)).draws(torch.ones(2, 2), 5)
    >>> torch.allclose(draws[:, 0], draws[:, 1]), torch.allclose(draws[0], draws[1])
    (True, False)
    """

    @checked
    def __init__(
        self, model: BayesianModel, learning_rate: PositiveFloat | None = None, schedule: Schedule = "cosine"
    ) -> None:
        super().__init__(model, learning_rate, schedule)
        self.dropping = {
            layer: drop
            for layer in self.model.modules()
            for kind, drop in _DROPOUT.items()
            if isinstance(layer, kind) and layer.p > 0
        }
        if not self.dropping:
            raise UserError("method=dropout needs a network with hidden layers and net.dropout above 0")

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        return repeat(self.loc.detach(), n_draws)

    def function_draws(self, n_draws: int) -> Iterator[Function]:
        network = self.model.network
        whole = self.function(self.loc.detach())
        for _ in range(n_draws):
            masks: list[Tensor] = []
            # Batch normalisation is measured under the draw's own masks.
            function = self._masked(masks, self.function, self.loc.detach()) if network.has_batch_norm else whole
            yield partial(self._masked, masks, function)

    def _masked[Result](self, masks: list[Tensor], call: Callable[[Tensor], Result], argument: Tensor) -> Result:
        """`masks` has one for each call of a dropout layer, and is filled when it is first used."""
        calls = count()

        def drop(layer: Any, _: Any, hidden: Tensor) -> Tensor:
            if (number := next(calls)) == len(masks):
                masks.append(self.dropping[layer](torch.ones_like(hidden[:1]), layer.p))
            return hidden * masks[number]

        with ExitStack() as hooks:
            for layer in self.dropping:
                hooks.enter_context(layer.register_forward_hook(drop))
            return call(argument)
