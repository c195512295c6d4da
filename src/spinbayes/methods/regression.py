"""What the methods that fit energies from sufficient statistics share."""

import numpy as np
import torch
from torch import Tensor

from spinbayes.bayes.likelihoods import Gaussian
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Normal
from spinbayes.couplings.statistics import Statistics
from spinbayes.errors import UserError
from spinbayes.nets.hamiltonian import LinearIsing


def linear_net(model: BayesianModel) -> LinearIsing:
    if not isinstance(model.network.module, LinearIsing):
        raise UserError("this method fits only net=linear")
    return model.network.module


def prior_mean(model: BayesianModel) -> np.ndarray:
    """[weight]."""
    return model.prior.mean_vector(model.network) if isinstance(model.prior, Normal) else np.zeros(model.network.size)


class Regression:
    """Gathers the statistics of what the prior mean leaves unexplained, for a `LinearIsing` with Gaussian noise."""

    def __init__(self, model: BayesianModel) -> None:
        if not isinstance(model.likelihood, Gaussian):
            raise UserError("this method fits energies, and needs a Gaussian likelihood")
        self.net, self.likelihood = linear_net(model), model.likelihood
        self.prior_mean, self.scale = prior_mean(model), float(model.prior_scale[0])
        self.statistics = Statistics(model.network.size)

    def add(self, spins: Tensor, energies: Tensor) -> None:
        """[state, spin] and [state]."""
        features, targets = self.net.features(spins.to(torch.int8)).cpu().numpy(), energies.double().cpu().numpy()
        self.statistics.add(features, targets - features @ self.prior_mean if self.prior_mean.any() else targets)

    def finish(self, noise_variance: float) -> None:
        """Store the intercept and the noise in the model, and start afresh."""
        means = self.statistics.mean_features
        self.net.mean_features.copy_(torch.from_numpy(means))
        self.net.mean_energy.fill_(self.statistics.mean_target + means @ self.prior_mean)
        self.likelihood.variance.fill_(noise_variance)
        self.statistics = Statistics(len(means))
