"""Every method against posteriors that are known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Given, fit, pair_features
from scipy import special, stats
from torch import nn

from spinbayes.bayes.guides import Whitened
from spinbayes.bayes.likelihoods import Categorical, Gaussian
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Normal
from spinbayes.data.plane import Blobs
from spinbayes.errors import UserError
from spinbayes.methods.ensemble import Ensemble
from spinbayes.methods.exact import Exact
from spinbayes.methods.gibbs import Gibbs
from spinbayes.methods.laplace import LaplaceApproximation
from spinbayes.methods.nuts import NUTS
from spinbayes.methods.svi import SVI
from spinbayes.nets.hamiltonian import LinearIsing
from spinbayes.nets.mlp import MLP

# Mean, sd and log evidence of the neuron after N points.
NEURON = {
    2: ([0.017, 0.753, -0.513], [0.905, 0.816, 0.894], -1.214),
    6: ([0.097, 0.729, -1.268], [0.806, 0.772, 0.681], -2.580),
    10: ([0.226, 0.951, -1.433], [0.753, 0.688, 0.662], -3.280),
}


@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (Exact, -1),
        (partial(Gibbs, thin=4), -1),
        (partial(SVI, particles=4, scale_learning_rate=0.01, guide=Whitened), 400),
        (partial(LaplaceApproximation, learning_rate=0.05), 400),
        (partial(NUTS, chains=1, draws=700, warm_up=100), -1),
    ],
    ids=["exact", "gibbs", "svi", "laplace", "nuts"],
)
def test_every_posterior_matches_a_known_gaussian(make, steps):
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    spins = generator.choice([-1, 1], (24, 3)).astype(np.int8)
    spins[:16, 2] = spins[:16, 1]  # which correlates two couplings
    features = pair_features(spins) - pair_features(spins).mean(axis=0)
    energies = features @ [1.0, 0.0, -0.5] + generator.normal(size=24)
    covariance = np.linalg.inv(features.T @ features + np.eye(3) / 4)
    mean, sd = covariance @ (features.T @ energies + 0.3 / 4), np.sqrt(np.diag(covariance))

    net = LinearIsing((3,), fields=False)
    net.mean_features.copy_(torch.tensor(pair_features(spins).mean(axis=0)))
    method = fit(make(BayesianModel(net, Normal(2.0, 0.3), Gaussian(1.0), (3,), 24)), Given(spins, energies), steps)
    found, draws = method.marginals(), torch.stack(list(method.sample_weights(2_000))).numpy()
    assert (abs(found.mean - mean) < 0.25 * sd).all()
    np.testing.assert_allclose(found.sd, sd, rtol=0.15)
    np.testing.assert_allclose(np.corrcoef(draws.T), covariance / np.outer(sd, sd), atol=0.15)
    assert covariance[0, 1] / sd[0] / sd[1] < -0.4
    assert method.draws(torch.tensor(spins), 5).shape == (5, 24, 1)


def test_couplings_refuse_a_mean_field_guide_and_networks_a_whitened_one():
    with pytest.raises(UserError, match="Use Whitened"):
        SVI(BayesianModel(LinearIsing((3,)), Normal(2.0), Gaussian(1.0), (3,), 24))
    with pytest.raises(UserError, match="linear in the couplings"):
        SVI(BayesianModel(nn.Linear(3, 1), Normal(2.0), Gaussian(1.0), (3,), 24), guide=Whitened)


@pytest.mark.parametrize("n_train", NEURON)
def test_blobs_give_the_published_neuron_posterior_by_quadrature(n_train):
    train = Blobs(n_train=n_train).split("train")
    axis = np.linspace(-6, 6, 49)
    grid = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    logits = grid[:, :1] + grid[:, 1:] @ train.inputs.numpy().T
    mass = special.expit(logits * (2 * train.targets.numpy() - 1)).prod(axis=1) * stats.norm.pdf(grid).prod(axis=1) / 64
    mean = np.average(grid, 0, mass)
    found = [*mean, *np.average((grid - mean) ** 2, 0, mass) ** 0.5, np.log(mass.sum())]
    np.testing.assert_allclose(found, np.hstack(NEURON[n_train]), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("n_train", NEURON)
def test_nuts_matches_the_neurons_quadrature(commands, n_train):
    run = commands.train(f"experiment=neuron data.n_train={n_train}")
    table = pd.read_csv(run / "posterior.csv")
    np.testing.assert_allclose([table["mean"], table["sd"]], NEURON[n_train][:2], atol=0.05)
    assert commands.metrics(run)["mcmc/converged"] == 1


def test_unconverged_chains_are_reported(commands, capsys):
    run = commands.train("data=moons method=nuts method.draws=8 method.warm_up=2 method.max_tree_depth=2")
    assert commands.metrics(run)["mcmc/converged"] == 0
    assert "have not converged" in capsys.readouterr().out


@pytest.mark.parametrize(("subset", "depth"), [("all", 0), ("last_layer", 1)])
def test_laplace_covariance_and_evidence_by_hand(subset, depth):
    """Where the covered weights enter the logits linearly, the Gauss-Newton matrix is the Hessian."""
    torch.manual_seed(0)
    inputs, labels = torch.randn(40, 2), torch.arange(40) % 3
    inputs[:, 0] += labels
    model = BayesianModel(MLP((2,), 3, depth, 4, "tanh"), Normal(1.0), Categorical(), (2,), 40)
    method = fit(
        LaplaceApproximation(model, subset, tune_scale=True, learning_rate=0.05), Given(inputs, labels, "classes"), 150
    )
    fixed, mode = method.loc.detach().tensor_split([method.covered.start])

    def nll(weights):
        return nn.functional.cross_entropy(model.network(torch.cat([fixed, weights]), inputs), labels, reduction="sum")

    hessian = torch.autograd.functional.hessian(nll, mode)

    def by_hand(scale):
        precision = hessian + torch.eye(len(mode)) / scale**2
        prior = stats.norm(0, scale).logpdf(mode).sum()
        return precision.inverse(), float(prior - nll(mode) - (precision / (2 * np.pi)).logdet() / 2)

    best = method.scale_factor.item()
    covariance, evidence = by_hand(best)
    torch.testing.assert_close(method.root @ method.root.T, covariance, rtol=1e-3, atol=1e-4)
    assert method.log_evidence.item() == pytest.approx(evidence, abs=1e-3)
    assert evidence > max(by_hand(0.9 * best)[1], by_hand(1.1 * best)[1])
    real = torch.stack([model.network(weights, inputs[:3]) for weights in method.sample_weights(3_000)])
    torch.testing.assert_close(method.draws(inputs[:3], 3_000).std(dim=0), real.std(dim=0), rtol=0.1, atol=0)


def test_laplace_with_hidden_layers_matches_laplace_torch():
    from laplace import Laplace as Oracle

    torch.manual_seed(0)
    inputs, labels, net = torch.randn(40, 2), torch.arange(40) % 3, MLP((2,), 3, 1, 4, "tanh")
    model = BayesianModel(net, Normal(0.5), Categorical(), (2,), 40)
    method = fit(
        LaplaceApproximation(model, learning_rate=0.05), Given(inputs + labels[:, None], labels, "classes"), 100
    )
    net.load_state_dict(model.network.unflatten(method.loc.detach()))
    oracle = Oracle(net.eval(), "classification", "all", "full", prior_precision=4.0)
    oracle.fit(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs + labels[:, None], labels), 40))
    place = model.network.unflatten(torch.arange(model.network.size))
    order = torch.cat([place[name].flatten() for name, _ in net.named_parameters()])
    torch.testing.assert_close(
        method.root[order] @ method.root[order].T, oracle.posterior_covariance, rtol=0, atol=1e-4
    )
    assert method.log_evidence.item() == pytest.approx(oracle.log_marginal_likelihood().item(), abs=1e-3)


def test_ensemble_members_differ_and_get_equal_say():
    model = BayesianModel(MLP((2,), 2), Normal(), Categorical(), (2,), 10)
    assert Ensemble(model, SVI, size=3).draws(torch.ones(4, 2), 7).shape == (9, 4, 1)
    assert len(Ensemble(model, size=3).draws(torch.ones(1, 2), 30).unique()) == 3


def test_map_leaves_epistemic_uncertainty_blank_and_dropout_does_not(commands):
    for method, blank in [("map", True), ("dropout", False)]:
        run = commands.train(f"data=moons method={method} trainer.max_steps=5 mc.predict=5")
        assert pd.read_csv(run / "predictions.csv")["epistemic"].isna().all() == blank
        assert (commands.metrics(run)["test/epistemic"] is None) == blank


@pytest.mark.slow
def test_two_moons_are_learned_with_a_boundary_that_blurs_away_from_the_data(commands):
    runs = [commands.metrics(commands.train(f"experiment=moons seed={seed}")) for seed in range(3)]
    assert np.mean([run["test/accuracy"] for run in runs]) >= 0.95
    assert all(run["boundary/epistemic_far"] > 2 * run["boundary/epistemic_near"] for run in runs)
