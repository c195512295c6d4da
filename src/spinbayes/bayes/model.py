"""The one Pyro model that every method does inference on."""

from collections.abc import Callable, Sequence

import pyro
from torch import Tensor, nn

from spinbayes.bayes.densities import Density
from spinbayes.bayes.likelihoods import Likelihood
from spinbayes.bayes.network import Network
from spinbayes.bayes.priors import Prior

Predict = Callable[[Tensor, Tensor], Tensor]  # [weight] and [input, ...] → [input, output]


class BayesianModel(nn.Module):
    """weights ~ prior; target ~ likelihood(net(weights, input)) for each of `n_data` inputs of `input_shape`."""

    prior_scale: Tensor  # [weight]

    def __init__(
        self,
        net: nn.Module,
        prior: Prior,
        likelihood: Likelihood,
        input_shape: Sequence[int],
        n_data: int,
        random_biases: bool = True,
    ) -> None:
        super().__init__()
        self.network = Network(net, random_biases)
        self.prior, self.likelihood = prior, likelihood
        self.input_shape, self.n_data = tuple(input_shape), n_data
        self.register_buffer("prior_scale", self.network.per_weight(prior.layer_scales(self.network)), persistent=False)
        self._density: tuple[Tensor, Density] | None = None

    def weight_prior(self) -> Density:
        # Moving the module to another device or type replaces the buffer.
        if self._density is None or self._density[0] is not self.prior_scale:
            self._density = self.prior_scale, self.prior.density(self.prior_scale, self.network)
        return self._density[1]

    def forward(self, inputs: Tensor, targets: Tensor | None = None, predict: Predict | None = None) -> Tensor:
        """The Pyro program, for a batch that stands for all the data. `predict` may replace the plain network."""
        weights = pyro.sample("weights", self.weight_prior())
        outputs = (predict or self.network)(weights, inputs).to(weights.dtype)  # autocast may have halved it
        with pyro.plate("data", self.n_data, subsample=inputs):
            pyro.sample("targets", self.likelihood(outputs), obs=targets)
        return outputs
