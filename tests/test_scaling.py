"""Reweighting, the scaling fit, and tables of observables."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_states
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, signal, special, stats

from spinbayes.api import UserError, fit_scaling, load_run
from spinbayes.physics.importance import importance_draws
from spinbayes.physics.models import SpinModel
from spinbayes.physics.reweighting import Pool, Run
from spinbayes.physics.scaling import Observable, Parameters, Points, Scaling
from spinbayes.physics.wolff import sample_chains
from spinbayes.transitions.curves import SPREAD, Curves, binder_cumulant


def ising_runs(temperatures, count, sweeps=3):
    chains = sample_chains(model := SpinModel(), 4, temperatures, [count] * len(temperatures), [0], sweeps)
    energies = list(map(model.energies, chains))
    orders = [abs(2 * up.mean(axis=(1, 2)) - 1)[None] for up in chains]
    return [Run(*own, energy / 16, energy) for *own, energy in zip(temperatures, orders, energies, strict=True)]


def test_the_pooled_cumulant_matches_enumeration_within_its_error():
    curves, states = Curves(4.0, 16, Pool(ising_runs([2.0, 2.6, 3.3], 20_000))), all_states(16)
    weights = special.softmax(-SpinModel().energies(states.reshape(-1, 4, 4)) / curves.grid[:, None], axis=1)
    m, errors = states.mean(axis=1), np.exp(curves.values[SPREAD]) * curves.errors[SPREAD] / 3
    exact = 1 - weights @ m**4 / (3 * (weights @ m**2) ** 2)
    assert len(errors) > 20
    assert errors.max() < 0.005
    assert (abs(binder_cumulant(curves.values[SPREAD]) - exact) < 4 * errors).all()


def test_pooling_agrees_with_pymbar():
    pymbar = pytest.importorskip("pymbar")
    runs, targets = ising_runs([2.0, 2.6, 3.3], 3_000, sweeps=30), np.array([2.2, 2.9])
    energies, order = np.concatenate([run.energies for run in runs]), np.hstack([run.order for run in runs])[0]
    peer = pymbar.MBAR(energies / np.array([[2.0], [2.6], [3.3]]), [3_000] * 3)
    expected = peer.compute_expectations(order, energies / targets[:, None])
    found = Pool(runs).averages(lambda run: run.order, targets)
    np.testing.assert_allclose(found.values[0], expected["mu"], rtol=1e-6)
    np.testing.assert_allclose(found.errors[0], expected["sigma"], rtol=0.15)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_errors_match_the_scatter_of_correlated_chains(memory):
    """A normal density of states, for which ⟨E⟩ = −1/T."""
    generator, sigmas = np.random.default_rng(0), []
    for _ in range(100):
        noise = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], generator.normal(size=(2, 1_100)))[:, 100:]
        runs = [Run(t, own[None] - 1 / t, own - 1 / t, own - 1 / t) for t, own in zip([0.5, 1], noise, strict=True)]
        found = Pool(runs).averages(lambda run: run.order, np.array([0.7]))
        sigmas.append((found.values + 1 / 0.7) / found.errors)
    assert 0.8 < np.sqrt(np.mean(np.square(sigmas))) < 1.25


def test_importance_draws_match_quadrature_on_a_narrow_funnel():
    def log_density(draws):
        return stats.norm.logpdf(draws[:, 1], 0, 0.5) + stats.norm.logpdf(draws[:, 0], 3, 1e-4 * np.exp(draws[:, 1]))

    draws, worth = importance_draws(log_density, np.zeros(2), np.ones(2), 2_000, np.random.default_rng(0))
    high = np.quantile(draws[:, 0], 0.975)
    mass, _ = integrate.quad(lambda s: stats.norm.pdf(s, 0, 0.5) * stats.norm.cdf(high, 3, 1e-4 * np.exp(s)), -5, 5)
    assert worth >= 2_000
    assert mass == pytest.approx(0.975, abs=0.01)


def test_the_likelihood_is_that_of_a_normal_with_broad_levels_and_exponents():
    generator, sizes = np.random.default_rng(0), np.repeat([8.0, 16, 32], 4)
    observables = Observable("cumulant", 1, False), Observable("order", 0.3, True)
    points = Points(observables, sizes, generator.normal(size=12), generator.normal(size=(2, 12)), np.eye(24) / 10)
    model, draws = Scaling(points, 16), Parameters.of(generator.normal(size=(3, len(Parameters._fields))) / 2)
    broad = model._covariance(draws) + 1e6 * model.design.T @ model.design
    expected = [stats.multivariate_normal(cov=own).logpdf(points.values.ravel()) for own in broad]
    np.testing.assert_allclose(np.diff(model.linear_fit(draws)[0]), np.diff(expected), atol=1e-3)


def table(tc=2.0, nu=1.0, span=(-1, 1), sizes=(8, 16, 32, 64), count=17, noise=0.003, seed=0):
    """Made-up observables with β/ν = 0.2 and γ/ν = 1.6, and a correction to the cumulant."""
    size = np.repeat(sizes, count)
    u = np.tile(np.linspace(*span, count), len(sizes)) * 3
    exact = {
        "cumulant": 2 / 3 * special.expit(1 - 1.5 * u) + 0.2 / size**1.5,
        "order": size**-0.2 * (0.2 + special.expit(-u)),
        "susceptibility": size**1.6 / (1 + (u - 0.5) ** 2 / 2),
    }
    frame, generator = pd.DataFrame({"L": size, "T": tc + u / size ** (1 / nu)}), np.random.default_rng(seed)
    for name, values in exact.items():
        errors = np.full(len(u), noise) * (1 if name == "cumulant" else values)
        frame[name], frame[f"{name}_error"] = generator.normal(values, errors), errors
    return frame


CUMULANT = ["L", "T", "cumulant", "cumulant_error"]


def is_near(estimate, known):
    return abs(estimate.mean - known) < 1.5 * (estimate.high - estimate.low) / 2


@settings(max_examples=3)
@given(st.floats(-5, 500, allow_subnormal=False), st.floats(0.62, 1.3))
def test_any_critical_value_and_exponent_are_recovered(tc, nu):
    found = fit_scaling(*table(tc, nu)[CUMULANT].to_numpy().T)
    assert found.kind == "continuous"
    assert is_near(found.tc, tc) and is_near(found.nu, nu)
    assert found.tc.sd < 0.1 * 64 ** (-1 / nu) and found.nu.sd < 0.05 * nu


def test_a_header_names_the_observables_and_each_gives_its_exponent():
    found = fit_scaling(table().sample(frac=1, random_state=0))
    assert is_near(found.beta_over_nu, 0.2) and is_near(found.gamma_over_nu, 1.6) and is_near(found.tc, 2)
    assert list(found.draws) == list(found.to_arviz().posterior) == ["tc", "nu", "beta_over_nu", "gamma_over_nu"]
    assert repr(found).startswith("A continuous transition: Tc = ")


@pytest.mark.parametrize(("name", "power"), [("order", -0.2), ("susceptibility", 1.6)])
def test_a_value_that_scales_with_a_power_is_noticed(name, power):
    found = fit_scaling(table()[["L", "T", name, f"{name}_error"]].to_numpy())
    assert is_near(found.tc, 2)
    assert found.metrics["exponent/mean"] == pytest.approx(power, abs=0.05)


def test_errors_that_are_missing_or_too_small_give_about_the_right_width():
    right = fit_scaling(table()[CUMULANT])
    missing, small = fit_scaling(table()[CUMULANT[:3]]), fit_scaling(table()[CUMULANT] * [1, 1, 1, 0.5])
    assert all(0.6 < own.tc.sd / right.tc.sd < 1.6 for own in (missing, small))
    assert "no errors" in repr(missing) and "scatter" in small.warnings[0]


def test_rows_that_share_their_noise_do_not_narrow_the_interval():
    frame = table(count=100, noise=1e-9)[CUMULANT]
    frame["cumulant"] += np.repeat(np.random.default_rng(0).normal(0, 0.003, 4), 100)
    found, independent = fit_scaling(frame.assign(cumulant_error=0.003)), fit_scaling(table(count=100)[CUMULANT])
    assert "smoother" in repr(found)
    assert is_near(found.tc, 2) and found.tc.sd > 1.5 * independent.tc.sd


def test_rows_that_share_their_noise_and_have_no_errors_are_refused():
    with pytest.raises(UserError, match="Add a column of errors"):
        fit_scaling(table(noise=1e-9)[CUMULANT[:3]])


def test_curves_that_do_not_scale_give_no_number():
    frame = table(noise=5e-4)[CUMULANT]
    frame.loc[frame["L"] == 32, "cumulant"] += 0.03 * np.sin(np.arange(17))
    found = fit_scaling(frame)
    assert (found.kind, found.tc, found.nu) == ("undecided", None, None)
    assert "Scaling fails" in repr(found)


def test_a_table_that_stops_short_says_where_to_go():
    frame = table(span=(0.1, 8), count=60)[CUMULANT]
    found = fit_scaling(frame[frame["T"] < 2.4])
    assert (found.kind, found.tc) == ("none", None)
    assert "simulate below" in repr(found)


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (lambda frame: frame[frame["L"] < 20], None, "Simulate L = 32"),
        (lambda frame: frame[::8], None, "about ten across"),
        (lambda frame: frame.assign(other=1), None, "Name each in columns"),
        (lambda frame: frame, ["size", "control", "value"], "has 4 columns"),
        (lambda frame: frame, ["size", "control", "error", "value"], "cannot be another error"),
        (lambda frame: frame * [1, 1, 1, -1], None, "row 0.* not negative"),
        (lambda frame: frame - [0, 0, 0.3, 0], ["size", "control", "order", "error"], "positive order"),
        (lambda frame: frame.to_numpy()[:, [1, 0, 2, 3]], None, "Check columns"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(change, columns, message):
    with pytest.raises(UserError, match=message):
        fit_scaling(change(table()[CUMULANT]), columns=columns)


def test_haradas_table_through_the_command(drawing_commands, real):
    path = real("wild/binder_table/Ising-square-Binder.dat")
    run = drawing_commands.train(
        f"data=files data.task=scaling data.path={path} data.columns=[size,control,value,error]"
    )
    metrics = drawing_commands.metrics(run)
    assert metrics["tc/low"] < np.log(1 + np.sqrt(2)) / 2 < metrics["tc/high"]
    assert metrics["nu/low"] < 1 < metrics["nu/high"]
    assert metrics == fit_scaling(path).metrics
    with pytest.raises(UserError, match="no network"):
        load_run(run)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the goal is missed: the half-width is 3.02e-5")
def test_haradas_table_gives_its_critical_point_to_three_in_a_hundred_thousand(real):
    found = fit_scaling(real("wild/binder_table/Ising-square-Binder.dat")).tc
    assert found.high < found.low + 6e-5


def test_a_sweep_of_tables_lists_each_verdict(commands):
    table()[CUMULANT].to_csv("u.csv", index=False, sep=";", decimal=",")
    sweep = commands.train("-m data=files data.task=scaling data.path=u.csv seed=0,1")
    assert pd.read_csv(sweep / "summary.csv")["transition/kind"].tolist() == ["continuous"] * 2
