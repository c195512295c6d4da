"""Order parameters and verdicts, on models that the package does not know."""

import re
from functools import cache

import numpy as np
import pytest
import simulators
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import special
from simulators import ising, scan

from spinbayes.api import Snapshots, UserError, find_transition, simulate
from spinbayes.transitions.waves import all_wave_vectors, amplitudes, spell_wave_vector, state_vectors

TC = 2.269185
GRID = [1.8, 2.05, 2.15, 2.25, 2.35, 2.45, 2.6, 3.0]


def find(snapshots, **options):
    return find_transition(snapshots, steps=40, **options)


def is_near(estimate, known):
    return abs(estimate.mean - known) < 1.5 * (estimate.high - estimate.low) / 2


@cache
def ferromagnet(largest=18):
    return simulate([largest // 3, 2 * largest // 3, largest], GRID, 1_000)


def changed(change, largest=18, **known):
    """The ferromagnet's states, each size changed by `change(spins, size)`."""
    spins = {size: change(own.copy(), size) for size, own in ferromagnet(largest).spins.items()}
    return Snapshots(spins, **(known or {"temperatures": ferromagnet(largest).temperatures}))


@given(st.lists(st.integers(3, 7), min_size=1, max_size=3), st.integers(2, 5), st.booleans())
def test_amplitudes_are_the_fourier_sums_of_the_sites_that_are_there(shape, q, has_gaps):
    codes = np.random.default_rng(q).integers(q + has_gaps, size=(2, *shape), dtype=np.uint8)
    codes.reshape(2, -1)[:, 0] = 0
    vectors = all_wave_vectors(len(shape))[::5]
    for found, snapshot in zip(amplitudes(codes, q, vectors), codes, strict=True):
        sites, values = np.argwhere(snapshot < q), state_vectors(q)[snapshot[snapshot < q]]
        for own, vector in zip(found, vectors, strict=True):
            expected = np.exp(-2j * np.pi * sites @ vector) @ (values - vector.any() * values.mean(axis=0)) / len(sites)
            np.testing.assert_allclose(own, expected * (np.sqrt(2) if (2 * vector % 1).any() else 1), atol=1e-5)


def test_wave_vectors_are_spelt_in_radians():
    assert spell_wave_vector(np.array([0, 1 / 2, 1 / 3, 3 / 4, 2 / 5])) == "(0, π, 2π/3, −π/2, 4π/5)"


def test_order_at_high_values_of_a_negative_control_in_a_pattern_of_period_six():
    def modulated(spins, size):
        return spins * np.where(np.arange(size) % 6 < 3, 1, -1).astype(np.int8)

    found = find(changed(modulated, control={size: -own for size, own in ferromagnet().temperatures.items()}))
    assert found.kind == "continuous"
    assert "k = (0, π/3)" in str(found.order)
    assert is_near(found.tc, -TC) and found.tc.sd < 0.03


def test_a_longer_period_is_found_too():
    found = find(changed(lambda spins, size: spins * np.where(np.arange(size) % 8 < 4, 1, -1).astype(np.int8), 24))
    assert "k = (0, π/4)" in str(found.order) and "looks periodic" in repr(found)


def test_vacancies_at_random_widen_the_interval():
    def diluted(spins, size):
        return spins * (np.random.default_rng(size).random((size, size)) > 0.1)

    found, pure = find(changed(diluted)), find(changed(lambda spins, _: spins))
    assert is_near(found.tc, TC) and found.tc.sd > 2 * pure.tc.sd


def test_missing_sites_cost_little():
    found = find(changed(lambda spins, _: np.where(np.random.default_rng(0).random(spins.shape) < 0.2, np.nan, spins)))
    assert is_near(found.tc, TC) and found.tc.sd < 0.03


def test_a_given_order_parameter_agrees_with_the_learned_one():
    learned, by_vector = find(ferromagnet()), find(ferromagnet(), order=[[0, 0]])
    by_function = find(ferromagnet(), order=lambda spins: spins.mean(axis=(1, 2)))
    for own in (by_vector, by_function):
        assert own.tc.mean == pytest.approx(learned.tc.mean, abs=0.3 * learned.tc.sd)
    for plot in ("plot", "plot_scan", "plot_posterior", "plot_extrapolation", "plot_order"):
        assert isinstance(getattr(learned, plot)(), Figure)
    with pytest.raises(UserError, match="expected the order parameter"):
        find(ferromagnet(), order=lambda spins: spins.mean())
    with pytest.raises(UserError, match="with 2 entries"):
        find(ferromagnet(), order=[[1, 1, 1]])


def test_a_wrong_order_parameter_gives_no_critical_value():
    found = find(ferromagnet(), order=[[1, 1]])
    assert (found.kind, found.tc) == ("undecided", None)


def test_labels_in_either_order_are_used():
    labels = {size: own < TC for size, own in ferromagnet().temperatures.items()}
    found = find(Snapshots(ferromagnet().spins, ferromagnet().temperatures, labels=labels))
    assert is_near(found.tc, TC)
    assert "more ordered" in repr(found)


def test_three_states_of_which_two_are_alike():
    grid = [1.2, 1.55, 1.65, 1.7, 1.75, 1.85, 2.4]
    found = find(Snapshots(*scan(simulators.blume_capel, [6, 8, 12], grid, 1_500, 3)))
    assert "counts the states as -1, 0, 1, with 1 component" in str(found.order)
    assert is_near(found.tc, 1.6936)


def test_rectangles_with_open_edges():
    shapes, grid = [(6, 9), (10, 15), (14, 21)], [1.5, 1.8, 2.0, 2.15, 2.3, 2.5, 3]
    spins, temperatures, _ = scan(ising(1, 0, periodic=False), shapes, grid, 1_000, 2)
    found = find(Snapshots(spins, temperatures, lattice="square", coupling=1))
    assert "looks open" in repr(found) and not found.warnings
    assert is_near(found.tc, TC)


def test_potts_states_in_an_array_show_their_first_order_transition():
    potts = simulate([6, 10, 14], [0.65, 0.69, 0.7, 0.71, 0.72, 0.74, 0.8], 1_500, q=10, sweeps=25)
    found = find(Snapshots({size: own + 1 for size, own in potts.spins.items()}, potts.temperatures, potts.energies))
    assert (found.kind, found.nu) == ("first_order", None)
    assert "9 components" in str(found.order)
    assert is_near(found.tc, 0.701232)


@pytest.mark.parametrize(
    ("model", "sizes", "grid"),
    [
        (ising(1, 0.15), [8, 12, 16], np.linspace(1.6, 4, 9)),
        (ising(1, 0, [(0, 1)]), [8, 12, 16], np.linspace(0.6, 3, 9)),
        (ising(1, 0, [(1,)]), [16, 32, 64], np.linspace(0.6, 3, 9)),
    ],
    ids=["in a field", "decoupled chains", "one chain"],
)
def test_a_peak_in_the_specific_heat_is_no_transition(model, sizes, grid):
    spins, temperatures, energies = scan(model, sizes, grid, 600, 1)
    for known in (energies, None):
        found = find(Snapshots(spins, temperatures, known))
        assert (found.kind, found.tc, found.order) == ("none", None, None)


def test_a_field_that_is_scanned_through_zero_in_the_ordered_phase_is_first_order():
    """Its states are drawn from those at no field, by their Boltzmann factors."""
    fields, generator, spins = np.linspace(-0.03, 0.03, 21), np.random.default_rng(0), {}
    for size, states in simulate([6, 10, 14], 1.9, 20_000).spins.items():
        weights = special.softmax(np.outer(fields / 1.9, states.sum(axis=(1, 2))), axis=1)
        spins[size] = np.concatenate([states[generator.choice(len(states), 400, p=own)] for own in weights])
    found = find(Snapshots(spins, control=fields.repeat(400)))
    assert found.kind == "first_order" and is_near(found.tc, 0)


def test_a_size_that_misses_the_transition_is_named():
    def keeping(values):
        return {size: own[4_000 * (size == 18) :] for size, own in values.items()}

    with pytest.raises(UserError, match="L = 18 does not reach across"):
        find(Snapshots(keeping(ferromagnet().spins), keeping(ferromagnet().temperatures)))


def test_a_frozen_scan_points_to_higher_temperatures():
    assert "simulate above T = 0.6" in repr(find(simulate([6, 8, 12], [0.2, 0.4, 0.6], 200)))


def test_two_transitions_are_named_and_one_can_be_picked():
    fields = [-4.2, -3.4, -3, -2.7, -2.4, -2, -1, 0, 1, 2, 2.4, 2.7, 3, 3.4, 4.2]
    spins, control, _ = scan(lambda size, h, *run: ising(-1, h)(size, 1.6, *run), [6, 8, 12], fields, 800, 3)
    both = find(snapshots := Snapshots(spins, control=control))
    assert (both.kind, both.tc) == ("undecided", None)
    assert "two transitions" in repr(both) and "between=[-4.2, " in repr(both)
    lower, upper = find(snapshots, between=(-4.2, 0)), find(snapshots, between=(0, 4.2))
    assert abs(lower.tc.mean + upper.tc.mean) < 3 * np.hypot(lower.tc.sd, upper.tc.sd)


@pytest.mark.parametrize(("between", "advice"), [((2.3, 3), "below T = 2.35"), ((1.8, 2.2), "above T = 2.15")])
def test_a_scan_that_stops_short_says_where_to_go(between, advice):
    found = find(ferromagnet(), between=between)
    assert (found.kind, found.tc, list(found.metrics)) == ("none", None, ["transition/kind"])
    assert f"simulate {advice}" in repr(found)


def test_a_scan_that_steps_over_the_transition_asks_for_the_values_between():
    found = find(simulate([8, 12, 16], [1.2, 1.5, 3.5, 4], 200))
    assert (found.kind, found.tc) == ("undecided", None)
    low, high = map(float, re.findall(r"values between T = ([\d.]+) and (\d\.\d+)", repr(found))[0])
    assert 1.5 <= low < TC < high <= 3.5


@pytest.mark.parametrize("fault", ["drifts", "independent"])
def test_chains_that_cannot_be_believed_are_refused(fault):
    def spoilt(spins, size):
        runs = spins.reshape(len(GRID), 1_000, size, size)
        if fault == "drifts":  # from a cold start
            runs[:, :150] = runs[0, :150]
        else:
            runs[:] = runs[:, ::200].repeat(200, axis=1)
        return spins

    with pytest.raises(UserError, match=r"[Ss]imulate (again with a longer warm-up|a chain that is at least)"):
        find(changed(spoilt))


def test_one_size_gives_a_crossover_that_holds_the_exact_steepest_change():
    dense = simulate(8, np.linspace(2, 3.2, 7), 20_000)
    order, energies = abs(dense.spins[8].mean(axis=(1, 2))).reshape(7, -1), dense.energies[8].reshape(7, -1)
    grid = np.linspace(2, 3.2, 7)
    slopes = [np.cov(*pair)[0, 1] for pair in zip(order, energies, strict=True)] / grid**2
    curve = np.polynomial.Polynomial.fit(grid[1:5], slopes[1:5], 3)
    steepest = (fine := np.linspace(2.2, 2.8, 601))[curve(fine).argmin()]
    found = find(Snapshots((own := simulate(8, np.linspace(1.5, 4, 15), 1_000, seed=1)).spins, own.temperatures))
    assert (found.kind, found.tc) == ("crossover", None)
    assert is_near(found.crossover, steepest) and found.crossover.sd < 0.15
    assert "Tc" not in repr(found)
