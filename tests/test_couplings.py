import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Given, all_states, fit, pair_features
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats
from sklearn.linear_model import BayesianRidge

from spinbayes.bayes.likelihoods import Gaussian, Pseudo
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Ard, Normal
from spinbayes.convergence import judge_chains
from spinbayes.couplings import gibbs
from spinbayes.couplings.gaussian import fit_gaussian
from spinbayes.couplings.pseudolikelihood import Pseudolikelihood, fit_sandwich
from spinbayes.couplings.statistics import Centred, Statistics
from spinbayes.data.ising1d import Ising1D
from spinbayes.intervals import Marginals
from spinbayes.methods.exact import Exact
from spinbayes.nets.hamiltonian import LinearIsing
from spinbayes.tasks.couplings import fit_couplings


def random_spins(generator, *shape):
    return generator.choice([-1, 1], shape).astype(np.int8)


def statistics_of(features, targets):
    statistics = Statistics(features.shape[1])
    statistics.add(features.astype(np.int8), targets)
    return statistics


def gibbs_draws(sums, levels, shape, warm_up, thin, generator):
    states, draws = (
        gibbs.ChainStates.at_start(sums, len(levels), shape[0], generator),
        np.empty((*shape, len(sums.cross))),
    )
    list(gibbs.run_chains(states, sums, levels, 1.0, warm_up, thin, draws, np.empty(shape)))
    return draws


def dense_evidence(features, targets, variances, noise):
    """ln ∫ N(y; c, K) dc, in the space of the data."""
    covariance, ones = (features * variances) @ features.T + noise * np.eye(len(targets)), np.ones(len(targets))
    weights = np.linalg.solve(covariance, ones)
    residual = targets - (weights @ targets) / weights.sum()
    at_best = -(residual @ np.linalg.solve(covariance, residual) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    return at_best + np.log(2 * np.pi / weights.sum()) / 2


@given(st.integers(3, 8), st.integers(3, 60), st.integers(1, 70), st.booleans(), st.integers(0, 99))
def test_closed_form_equals_a_dense_computation(n_spins, n_states, batch_size, fields, seed):
    generator = np.random.default_rng(seed)
    spins, energies = random_spins(generator, n_states, n_spins), generator.normal(50, 3, n_states)
    features = pair_features(spins, fields)
    size, centre = features.shape[1], generator.normal(size=features.shape[1])
    model = BayesianModel(
        LinearIsing((n_spins,), fields), Normal(1.5, centre.tolist()), Gaussian(0.7), (n_spins,), n_states
    )
    method = fit(Exact(model), Given(spins, energies, batch_size=batch_size))

    design = np.column_stack([features, np.ones(n_states)])  # the intercept has no prior precision
    covariance = np.linalg.inv(design.T @ design / 0.7 + np.diag([1.5**-2] * size + [0]))
    mean = covariance @ (design.T @ energies / 0.7 + np.append(centre, 0) / 1.5**2)
    expected = Marginals.of_normal(mean[:size], np.sqrt(np.diag(covariance))[:size])
    np.testing.assert_allclose(method.marginals(), expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(method.posterior.covariance(), covariance[:size, :size], rtol=0, atol=1e-8)
    evidence = dense_evidence(features, energies - features @ centre, 1.5**2, 0.7)
    assert method.posterior.log_evidence == pytest.approx(evidence, abs=1e-8)

    fresh = random_spins(generator, 5, n_spins)
    rows = np.column_stack([pair_features(fresh, fields), np.ones(5)])
    predicted, sd = method.energy_moments(torch.tensor(fresh), 0)
    np.testing.assert_allclose([predicted, method.at_mean(torch.tensor(fresh))[:, 0]], [rows @ mean] * 2, atol=1e-8)
    np.testing.assert_allclose(sd**2 + 0.7 / n_states, np.diag(rows @ covariance @ rows.T), atol=1e-8)


@pytest.mark.parametrize("n_states", [12, 40])
def test_unknown_noise_is_integrated_out(n_states):
    generator = np.random.default_rng(0)
    features = random_spins(generator, n_states, 8).astype(float)
    targets = features @ generator.normal(size=8) + generator.normal(size=n_states)
    found = fit_gaussian(statistics_of(features, targets), 1.0, None)
    sds = np.geomspace(1e-3, 10 * targets.std(), 1_500)
    mass = np.exp([dense_evidence(features, targets, 1.0, sd**2) for sd in sds])
    assert found.log_evidence == pytest.approx(np.log(integrate.trapezoid(mass, sds) / sds[-1]), abs=0.01)
    assert found.noise_variance == pytest.approx(np.average(sds**2, weights=mass * sds), rel=0.02)
    np.testing.assert_allclose(found.marginals(), Marginals.of_draws(found.sample(200_000, generator)), atol=0.02)


def test_the_tuned_scale_is_scikit_learns():
    train = Ising1D(size=12, n_train=300).split("train")
    features, targets = pair_features(train.inputs.numpy()), train.targets.numpy()
    found = fit_gaussian(statistics_of(features, targets), 1.0, None, tune_scale=True)
    assert found.scale == pytest.approx(BayesianRidge().fit(features, targets).lambda_ ** -0.5, rel=0.01)


@pytest.mark.parametrize(("n_states", "noise"), [(20, 1.0), (20, None), (34, None), (120, 1.0), (120, None)])
def test_intervals_cover_couplings_drawn_from_the_prior(n_states, noise):
    generator, covered = np.random.default_rng(0), []
    for _ in range(150):
        features, truth = pair_features(random_spins(generator, n_states, 8)), generator.normal(size=28)
        targets = features @ truth + generator.normal(size=n_states)
        covered.append(fit_gaussian(statistics_of(features, targets), 1.0, noise).marginals().covers(truth))
    assert 0.93 < np.mean(covered) < (0.97 if noise or n_states > 28 else 0.99)


@pytest.mark.parametrize("levels", [[0.0, 1.0], [0.01, 0.1, 1.0]])
def test_gibbs_matches_enumeration_of_the_levels(levels):
    generator = np.random.default_rng(0)
    features = random_spins(generator, 20, 4).astype(float)
    features[1:, 3] = -features[1:, 0]  # so alike that the weights trade places
    targets = features @ [0.8, 0.3, 0, 0] + generator.normal(size=20)
    centred, log_mass, means = features - features.mean(axis=0), [], []
    assignments = np.array(list(itertools.product(range(len(levels)), repeat=4)))
    for chosen in assignments:
        variances = np.array(levels)[chosen]
        prior = special.gammaln(1 + np.bincount(chosen, minlength=len(levels))).sum()
        log_mass.append(prior + dense_evidence(features, targets, variances, 1.0))
        means.append(variances * (centred.T @ np.linalg.solve((centred * variances) @ centred.T + np.eye(20), targets)))
    mass = special.softmax(log_mass)
    sums = statistics_of(features, targets).centred()
    draws = gibbs_draws(sums, np.array(levels), (2, 20_000), 100, 2, generator)
    np.testing.assert_allclose(draws.mean(axis=(0, 1)), mass @ means, atol=0.015)
    np.testing.assert_allclose((draws != 0).mean(axis=(0, 1)), mass @ (np.array(levels)[assignments] > 0), atol=0.015)


@pytest.mark.parametrize("true_share", [0.1, 0.9])
def test_the_share_of_a_level_below_the_noise_mixes_and_matches_quadrature(true_share):
    generator, n_states, n_weights, variance = np.random.default_rng(0), 1_000, 300, 5e-4
    truth = generator.normal(0, variance**0.5, n_weights) * (generator.random(n_weights) < true_share)
    estimates = generator.normal(truth, n_states**-0.5)  # of orthogonal features, so each is independent of the rest
    sums = Centred(n_states, n_states * np.eye(n_weights), n_states * estimates, n_states * (1 + estimates @ estimates))
    grid = np.linspace(0, 1, 2_001)[:, None]
    spike, slab = (stats.norm.pdf(estimates, scale=np.sqrt(level + 1 / n_states)) for level in (0, variance))
    density = (1 - grid) * spike + grid * slab
    expected = special.softmax(np.log(density).sum(axis=1)) @ (grid * slab / density).mean(axis=1)
    shares = (gibbs_draws(sums, np.array([0, variance]), (4, 2_000), 100, 2, generator) != 0).mean(axis=-1)
    assert shares.mean() == pytest.approx(expected, abs=0.02)
    assert judge_chains(shares[..., None]).ess > 500


@pytest.mark.parametrize("sds", [np.array([0.0, 1.0]), Ard().levels()], ids=["spike_slab", "ard"])
def test_sparse_posteriors_have_uniform_ranks(sds):
    generator, ranks = np.random.default_rng(0), []
    for _ in range(400):
        truth = generator.normal(size=10) * generator.choice(sds, 10, p=generator.dirichlet(np.ones(len(sds))))
        features = pair_features(random_spins(generator, 30, 5))
        sums = statistics_of(features, features @ truth + generator.normal(size=30)).centred()
        draws = gibbs_draws(sums, sds**2, (1, 199), 20, 5, generator)[0]
        ranks.append(((draws < truth).sum(axis=0) + generator.random(10) * ((draws == truth).sum(axis=0) + 1)) / 200)
    assert stats.kstest(np.array(ranks)[:, 0], "uniform").pvalue > 1e-3
    assert 0.93 < np.mean(abs(np.array(ranks) - 0.5) < 0.475) < 0.97


@pytest.mark.slow
@pytest.mark.parametrize(("n_train", "r2"), [(1400, 0.997), (400, 0.985), (200, 0.90)])
def test_spike_and_slab_recovers_the_ring(commands, n_train, r2):
    runs = [commands.train(f"data=ising1d prior=spike_slab data.n_train={n_train} seed={seed}") for seed in range(5)]
    means = pd.DataFrame(map(commands.metrics, runs)).mean()
    assert means["test/r2"] >= r2
    if n_train == 1400:
        assert means["couplings/bonds_found"] == 40
        assert means["couplings/false_bonds"] <= 1


def fit_files(commands, spins, energies, options=""):
    np.savez(commands.tmp_path / "data.npz", spins=spins, E=energies)
    return pd.read_csv(commands.train(f"data=files data.path=data.npz data.energies=E {options}") / "couplings.csv")


@pytest.mark.parametrize(
    "options", ["", "prior=spike_slab", "prior=ard", "prior=laplace trainer.max_steps=30 mc.train=1"]
)
def test_other_units_only_rescale_the_couplings(commands, options):
    train = Ising1D(size=6, n_train=120, field=0.5).split("train")
    spins, energies = train.inputs.numpy(), train.targets.numpy()
    plain, scaled = (fit_files(commands, spins, values, options) for values in (energies, 1e-21 * (energies + 1e5)))
    np.testing.assert_allclose(
        1e21 * scaled.iloc[:, 2:], plain.iloc[:, 2:], atol=0.02 if "laplace" in options else 1e-6
    )


@pytest.mark.parametrize("prior", ["normal", "spike_slab", "ard"])
def test_couplings_that_the_data_cannot_tell_apart_get_wide_intervals(prior):
    generator = np.random.default_rng(0)
    spins = random_spins(generator, 400, 6)
    spins[:, 1], spins[:, 5] = spins[:, 0], 1  # a twin, and a frozen spin
    energies = (
        generator.normal(0, 0.1, 400)
        - spins[:, 0] * spins[:, 2]
        - spins[:, 3] * spins[:, 5]
        - spins[:, 3] * spins[:, 4]
    )
    table = fit_couplings(spins, energies, prior=prior).couplings.set_index(["i", "j"])
    widths = table["high"] - table["low"]
    assert widths[[(0, 1), (0, 2), (1, 2), (3, 5)]].min() > 0.9
    assert widths[3, 4] < 0.05


@pytest.mark.parametrize("fields", [False, True])
def test_pseudolikelihood_is_the_pyro_models_likelihood(fields):
    generator = np.random.default_rng(0)
    spins = random_spins(generator, 30, 5)
    ours = Pseudolikelihood(spins, fields)
    weights = generator.normal(size=ours.size)
    model = BayesianModel(LinearIsing((5,), fields, local_fields=True), Normal(), Pseudo(), (5,), 30)

    def value(w):
        return model.likelihood(model.network(w, torch.tensor(spins))).log_prob(torch.tensor(spins)).sum()

    flipped = (spins[:, None] * (1 - 2 * np.eye(5))).reshape(-1, 5)
    costs = (pair_features(flipped, fields) @ weights).reshape(30, 5) - (pair_features(spins, fields) @ weights)[
        :, None
    ]
    point = torch.tensor(weights)
    np.testing.assert_allclose([ours.log_value(weights), value(point)], special.log_expit(costs).sum())
    np.testing.assert_allclose(next(ours.scores(weights)).sum(axis=0), torch.autograd.functional.jacobian(value, point))
    np.testing.assert_allclose(ours.curvature(weights), -torch.autograd.functional.hessian(value, point), atol=1e-10)


@pytest.mark.parametrize(("model", "repeats"), [("ring", 1), ("spin_glass", 1), ("ring", 5)])
def test_pseudolikelihood_intervals_cover_even_when_rows_repeat(model, repeats):
    covered = []
    for seed in range(40):
        data = Ising1D("snapshots", model, size=8, field=0.5, n_train=1_000, seed=seed)
        spins = data.split("train").inputs.numpy().repeat(repeats, axis=0)
        mode, covariance, _ = fit_sandwich(Pseudolikelihood(spins, True), np.zeros(36), 2.0)
        covered.append(
            Marginals.of_normal(mode, np.diag(covariance) ** 0.5).covers(np.r_[data.truth.pairs, data.truth.fields])
        )
    assert 0.90 < np.mean(covered) < 0.98


def test_snapshots_of_twin_and_frozen_spins_give_wide_intervals():
    spins = random_spins(np.random.default_rng(0), 2_000, 5)
    spins[:, 1], spins[:, 4] = spins[:, 0], 1
    _, covariance, _ = fit_sandwich(Pseudolikelihood(spins, True), np.zeros(15), 2.0)
    sd = dict(zip(itertools.combinations(range(5), 2), np.diag(covariance) ** 0.5, strict=False))
    assert min(sd[0, 1], sd[0, 2], sd[2, 4]) > 0.4
    assert sd[2, 3] < 0.03


def test_noiseless_energies_of_a_4x4_lattice(commands, real):
    folder = real("wild/energies_4x4")
    spins, energies = (next(folder.glob(f"*{name}_5000.npy")) for name in ("ensemble", "energies"))
    mean = pd.read_csv(commands.train(f"data=files data.path={spins} data.energies={energies}") / "couplings.csv")[
        "mean"
    ]
    assert ((mean - 0.5).abs() < 1e-3).sum() == 32
    assert (mean.abs() < 1e-3).sum() == 88


def test_court_votes_agree_with_maximum_likelihood(commands, real, capsys):
    file = next(real("wild/court_votes").iterdir())
    table = pd.read_csv(commands.train(f"data=files data.path={file} data.task=snapshots") / "couplings.csv")
    assert "only J/T" in capsys.readouterr().out
    votes = 2 * np.array([list(map(int, line)) for line in file.read_text().split()]) - 1
    seen, every = pair_features(votes, True).mean(axis=0), pair_features(all_states(9), True)
    best = optimize.minimize(lambda w: seen @ w + special.logsumexp(-every @ w), np.zeros(45)).x[:36]
    assert ((table["low"] < best) & (best < table["high"])).all()
