"""The posterior of couplings from snapshots alone."""

from collections.abc import Iterator

import torch
from torch import Tensor

from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Normal
from spinbayes.capabilities import Capability
from spinbayes.couplings.pseudolikelihood import Pseudolikelihood, fit_sandwich
from spinbayes.data.base import Split
from spinbayes.intervals import Marginals
from spinbayes.limits import require_memory
from spinbayes.methods.base import OnePass, blocks
from spinbayes.methods.regression import linear_net, prior_mean


class Sandwich(OnePass):
    """A normal at the pseudolikelihood posterior's mode, with Godambe's covariance in place of Laplace's."""

    tasks = ("snapshots",)
    priors = (Normal,)
    requires = (Capability.ISING_NET, Capability.PSEUDOLIKELIHOOD, Capability.NORMAL_PRIOR)
    provides = (Capability.WEIGHT_INTERVALS,)
    loc: Tensor  # [weight]
    root: Tensor  # of the covariance, [weight, weight]
    correlation_time: Tensor

    def __init__(self, model: BayesianModel) -> None:
        super().__init__(model)
        size = model.network.size
        require_memory(56 * size**2, f"the pseudolikelihood of {size:,} weights", "Use fewer spins.")
        for name, shape in {"loc": (size,), "root": (size, size), "correlation_time": ()}.items():
            self.register_buffer(name, model.prior_scale.new_zeros(shape))

    def solve(self, train: Split) -> None:
        # The whole split in its own order, since shuffled batches would hide its autocorrelation.
        likelihood = Pseudolikelihood(train.inputs.numpy(), linear_net(self.model).fields)
        mode, covariance, time = fit_sandwich(likelihood, prior_mean(self.model), float(self.model.prior_scale[0]))
        self.loc.copy_(torch.from_numpy(mode))
        self.root.copy_(torch.linalg.cholesky(torch.from_numpy(covariance)))
        self.correlation_time.fill_(time)

    def sample_weights(self, n_draws: int) -> Iterator[Tensor]:
        for count in blocks(n_draws):
            yield from self.loc + self.loc.new_empty(count, len(self.loc)).normal_() @ self.root.T

    def marginals(self) -> Marginals:
        return Marginals.of_normal(self.loc.cpu().numpy(), self.root.norm(dim=1).cpu().numpy())

    def diagnostics(self, train: Split) -> dict[str, float]:
        return {"train/independent_snapshots": len(train) / self.correlation_time.item()}
