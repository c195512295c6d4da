"""Ordinary PyTorch habits, against answers that are known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, SMALL, fit
from hypothesis import given
from hypothesis import strategies as st
from pyro import poutine
from scipy import stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from spinbayes import api
from spinbayes.api import MAP, SVI, BayesianModel, Categorical, Gaussian, Normal, UserError, load_run

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(200, 1))
Y = 3 * X + GENERATOR.normal(0, 0.5, X.shape)


def line(likelihood=None):
    torch.manual_seed(0)
    return BayesianModel(nn.Linear(1, 1), Normal(), likelihood or Gaussian(), (1,), len(X))


def loader(inputs, targets, **options):
    return DataLoader(TensorDataset(torch.tensor(inputs).float(), torch.tensor(targets).float()), **options)


@pytest.mark.parametrize(
    "make", [partial(SVI, learning_rate=0.1), partial(api.NUTS, chains=1, draws=150, warm_up=60)], ids=["svi", "nuts"]
)
def test_a_column_of_targets_and_an_unknown_noise_under_a_plain_trainer(make):
    method, exact = fit(make(line()), loader(X, Y, batch_size=200), 300), stats.linregress(X[:, 0], Y[:, 0])
    slope = method.marginals()
    assert slope.mean[1] == pytest.approx(exact.slope, abs=exact.stderr)
    assert slope.sd[1] == pytest.approx(exact.stderr, rel=0.3)
    assert method.predict(X).noise_sd.item() == pytest.approx(np.std(Y - exact.slope * X - exact.intercept), rel=0.05)


def test_the_pyro_program_itself_takes_a_column_of_targets():
    trace = poutine.trace(line(Gaussian(1.0))).get_trace(torch.tensor(X), torch.tensor(Y))
    trace.compute_log_prob()
    assert trace.nodes["targets"]["log_prob"].shape == (len(X),)


def test_an_ensemble_of_laplace_approximations_has_their_curvature():
    member = partial(api.LaplaceApproximation, learning_rate=0.1, tune_scale=False)
    method = fit(api.Ensemble(line(Gaussian(0.25)), member, 2), loader(X, Y, batch_size=200), 200)
    design = np.hstack([np.ones_like(X), X])
    expected = np.diag(np.linalg.inv(design.T @ design / 0.25 + np.eye(2) / 2)) ** 0.5
    np.testing.assert_allclose(method.marginals().sd, expected, rtol=0.01)
    with pytest.raises(UserError, match="LaplaceApproximation"):
        api.Ensemble(line(), api.Laplace)


def test_methods_of_one_model_share_nothing_and_fit_leaves_torchs_generator_running():
    first = SVI(model := line()).fit(X, Y, steps=5)
    noise, state = first.predict(X).noise_sd, torch.get_rng_state()
    MAP(model).fit(X, Y, steps=5)
    assert first.predict(X).noise_sd == noise and not torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (X, 150 + 20 * Y, "centre=targets.mean"),
        (X, Y / 1e5, "centre="),
        (1e3 * X, Y, "order 1"),
        (X / 1e3, Y, "order 1"),
    ],
)
def test_data_on_another_scale_than_the_prior_are_refused(inputs, targets, message):
    with pytest.raises(UserError, match=message):
        SVI(line()).fit(inputs, targets)


def test_the_advice_on_scale_gives_the_same_fit_in_the_targets_units():
    unit, targets = Y.std(), 1e9 + 1e-3 * Y
    plain = SVI(line(Gaussian(unit=unit))).fit(X, Y, steps=20, seed=0)
    far = SVI(line(Gaussian(centre=1e9, unit=1e-3 * unit))).fit(X, targets, steps=20, seed=0)
    torch.manual_seed(0)
    expected = plain.predict(X).high
    torch.manual_seed(0)
    torch.testing.assert_close(1e3 * (far.predict(X).high - 1e9), expected, atol=0.01, rtol=0)


class Heavy(api.AdditiveNoise):
    def distribution(self, mean, sd):
        return torch.distributions.StudentT(4.0, mean, sd / 2**0.5)


@pytest.mark.parametrize(("kind", "noise"), [(Gaussian, stats.norm()), (Heavy, stats.t(4, scale=2**-0.5))])
@given(means=st.lists(st.floats(-50, 50, allow_subnormal=False), min_size=1, max_size=6), sd=st.floats(0.1, 30))
def test_a_predictive_interval_is_that_of_the_mixture(kind, noise, means, sd):
    likelihood, draws = kind(sd**2), torch.tensor(means, dtype=torch.float64)[:, None, None]
    predictive, scores = likelihood.scored_predictive(draws, draws[0, 0])
    for end, share in [(predictive.low, 0.025), (predictive.high, 0.975)]:
        found = noise.cdf((end.item() - np.array(means)) / sd).mean()
        assert found == pytest.approx(share, abs=1e-3)
    assert scores["nll"] == pytest.approx(-np.log(noise.pdf((means[0] - np.array(means)) / sd).mean() / sd), abs=1e-5)


def test_each_draw_has_the_batch_statistics_of_its_own_weights():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
    method = SVI(BayesianModel(net, Normal(), Gaussian(), (1,), 200)).fit(X, Y, steps=1, batch_size=200)
    torch.manual_seed(1)
    found = method.draws(X, 3)
    torch.manual_seed(1)
    for outputs, weights in zip(found, method.sample_weights(3), strict=True):
        net.load_state_dict(method.model.network.module.state_dict() | method.model.network.unflatten(weights))
        torch.testing.assert_close(outputs, net.train()(torch.tensor(X).float()).detach(), atol=0.02, rtol=0)


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        convolution = partial(nn.Conv2d, channels, channels, 3, padding=1)
        self.inner = nn.Sequential(
            convolution(), nn.BatchNorm2d(channels), nn.ReLU(), convolution(), nn.BatchNorm2d(channels)
        )

    def forward(self, images):
        return (images + self.inner(images)).relu()


@pytest.mark.slow
def test_a_residual_net_predicts_as_with_each_draws_statistics_on_the_test_images(real):
    from torchvision.datasets import MNIST

    torch.manual_seed(0)
    digits = MNIST(real("MNIST").parent)
    images, labels = digits.data[:11_000, None] / 255, digits.targets[:11_000]
    stem = [nn.Conv2d(1, 8, 5, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    net = nn.Sequential(*stem, Residual(8), nn.Flatten(), nn.Linear(288, 10))
    method = SVI(BayesianModel(net, Normal(), Categorical(), (1, 28, 28), 9_000))
    method.fit(images[:9_000], labels[:9_000], steps=1_500, batch_size=64)
    found = (method.predict(images[9_000:], 20).prediction == labels[9_000:]).double().mean()
    with torch.no_grad():
        draws = torch.stack([method.train().model.network(w, images[9_000:]) for w in method.sample_weights(20)])
    expected = (Categorical().predictive(draws).prediction == labels[9_000:]).double().mean()
    assert expected > 0.93 and found > expected - 0.01


@pytest.mark.slow
@pytest.mark.parametrize("method", [SVI, MAP, api.LaplaceApproximation, api.Dropout, partial(api.Ensemble, size=2)])
def test_a_network_with_more_weights_than_rows_does_not_fit_its_noise_away(method):
    """The noise has an sd of 0.5."""
    torch.manual_seed(0)
    inputs = torch.randn(2_300, 10)
    targets = inputs[:, 0] + inputs[:, 1].sin() + 0.5 * torch.randn(2_300)
    net = api.MLP((10,), 1, width=64, dropout=0.1 * (method is api.Dropout))
    fitted = method(BayesianModel(net, Normal(), Gaussian(), (10,), 300)).fit(inputs[:300], targets[:300])
    predictive = fitted.predict(inputs[300:])
    covered = ((predictive.low < targets[300:]) & (targets[300:] < predictive.high)).double().mean()
    assert 0.9 < covered < 0.99


@pytest.mark.parametrize("run", ["1/periodic", "2/periodic", "2/exact", None])
def test_a_run_takes_spins_as_0_and_1(commands, run):
    method = load_run(ROOT / "tests/stored_runs" / run if run else commands.train(SMALL))
    bits = GENERATOR.integers(2, size=(5, *method.model.input_shape))
    torch.manual_seed(0)
    expected = method.model.likelihood.predictive(method.draws(2 * bits - 1, 100)).mean
    for raw in (bits, bits.astype(bool).reshape(5, -1), 2.0 * bits - 1):
        torch.manual_seed(0)
        torch.testing.assert_close(method.predict(raw).mean, expected)
    with pytest.raises(UserError, match="spins of ±1"):
        method.draws(bits, 2)
    with pytest.raises(UserError, match="spins of ±1 or of 0 and 1"):
        method.predict(bits + 1)


class ThreeClouds(api.Data):
    task, n_classes = "classes", 3

    def load(self, name):
        labels = torch.arange(30) % 3
        return api.Split(
            torch.randn(30, 2, generator=torch.Generator().manual_seed(len(name))) + labels[:, None], labels
        )


def test_three_classes_in_the_plane(commands):
    (group := commands.tmp_path / "mine/data").mkdir(parents=True)
    (group / "clouds.yaml").write_text(f"{{_target_: {__name__}.ThreeClouds, batch_size: 30, seed: 0}}")
    run = commands.train("--config-dir mine data=clouds net=neuron trainer.max_steps=2 kernels=false")
    method = load_run(run, trust=[f"{__name__}.ThreeClouds"])
    assert method.predict([[0, 0]]).mean.shape == (1, 3)
    assert not [module for module in method.modules() if "kernels" in type(module).__module__]


@pytest.mark.slow
def test_nuts_on_energies_with_an_offset_and_unknown_noise_matches_the_closed_form(commands):
    spins = GENERATOR.choice([-1, 1], (150, 3), p=[0.3, 0.7])
    np.savez("states.npz", spins=spins, E=500 - spins[:, 0] * spins[:, 1] + GENERATOR.normal(0, 0.4, 150))
    data = "data=files data.path=states.npz data.energies=E"
    exact, nuts = commands.train(data), commands.train(f"{data} method=nuts method.chains=2 method.draws=400")
    expected, found = (pd.read_csv(run / "couplings.csv") for run in (exact, nuts))
    assert (abs(found["mean"] - expected["mean"]) < 0.25 * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.15)
    for name, tolerance in {"noise/variance": 0.01, "intercept/mean": 0.02}.items():
        assert commands.metrics(nuts)[name] == pytest.approx(commands.metrics(exact)[name], abs=tolerance)


def test_a_data_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(GENERATOR.normal(size=(20, 3)), columns=["a", "b", "c"])
    method = MAP(BayesianModel(nn.Linear(3, 1), Normal(), Gaussian(1.0), (3,), 20)).fit(frame, frame["a"], max_epochs=2)
    assert torch.equal(method.predict(frame[["c", "a", "b"]].assign(d=1)).mean, method.predict(frame.to_numpy()).mean)
    assert torch.equal(method.at_mean(frame[["c", "a", "b"]]), method.at_mean(frame))
    with pytest.raises(UserError, match="lacks 'b'"):
        method.predict(frame.rename(columns={"b": "B"}))


@pytest.mark.parametrize(("n_outputs", "last"), [(1, nn.Sigmoid()), (3, nn.Softmax(dim=1))])
def test_a_network_that_ends_in_probabilities_is_refused(n_outputs, last):
    model = BayesianModel(nn.Sequential(nn.Linear(1, n_outputs), last), Normal(), Categorical(), (1,), len(X))
    with pytest.raises(UserError, match="expected logits"):
        SVI(model).fit(X, Y > 0)


def test_batch_normalisation_never_gets_a_last_batch_of_one_row():
    net = nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2), nn.Linear(2, 1))
    method = MAP(BayesianModel(net, Normal(), Gaussian(), (1,), len(X))).fit(X, Y, steps=3, batch_size=199)
    assert method.predict(X).mean.isfinite().all()
