"""Monte Carlo dropout (Gal and Ghahramani, arXiv:1506.02142)."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat

from pydantic import PositiveFloat
from torch import Tensor, nn

from spinbayes.bayes.model import BayesianModel
from spinbayes.errors import UserError
from spinbayes.methods.descent import Schedule
from spinbayes.methods.map import MAP
from spinbayes.validation import checked

_DROPOUT = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


class Dropout(MAP):
    """Trains as MAP does, and keeps dropping units when it predicts."""

    @checked
    def __init__(
        self, model: BayesianModel, learning_rate: PositiveFloat = 3e-3, schedule: Schedule = "cosine"
    ) -> None:
        super().__init__(model, learning_rate, schedule)
        self.dropping = [layer for layer in model.modules() if isinstance(layer, _DROPOUT) and layer.p > 0]
        if not self.dropping:
            raise UserError("method=dropout needs a network with hidden layers and net.dropout above 0")

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        return repeat(self.loc.detach(), n_draws)

    @contextmanager
    def predicting(self) -> Iterator[None]:
        with super().predicting():
            for layer in self.dropping:
                layer.train()
            yield
