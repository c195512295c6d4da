import zlib

import numpy as np
import pytest
from helpers import all_states
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats

from spinbayes.errors import UserError
from spinbayes.physics import audit
from spinbayes.physics.exact import square_energy
from spinbayes.physics.hamiltonians import make_hamiltonian
from spinbayes.physics.lattices import neighbour_table
from spinbayes.physics.observables import autocorrelation_time, energy_per_site, magnetisation
from spinbayes.physics.reweighting import Curve, Run, cumulant_curve, reweight
from spinbayes.physics.scaling import scale
from spinbayes.physics.wolff import sample_chains

KAUFMAN = {2.0: -1.7456, 2.25: -1.4661, 2.5: -1.1064, 3.0: -0.8173, 4.0: -0.5573}
STATES = all_states(16)


def enumerated(lattice, temperature):
    """Each 4 × 4 state's total energy and probability."""
    energies = -(STATES * STATES[:, neighbour_table(lattice, 4)].sum(axis=2)).sum(axis=1) / 2
    return energies, special.softmax(-energies / temperature)


@given(st.sampled_from([("square", 4, 0), ("triangular", 6, 6), ("honeycomb", 3, 0)]), st.integers(2, 6))
def test_lattices_have_their_coordination_and_triangles(case, half):
    lattice, coordination, triangles = case
    table = neighbour_table(lattice, 2 * half)
    adjacency = np.zeros((len(table),) * 2)
    adjacency[np.arange(len(table))[:, None], table] = 1
    assert (adjacency == adjacency.T).all()
    assert (adjacency.sum(axis=1) == coordination).all()
    assert (np.diag(np.linalg.matrix_power(adjacency, 3)) == 2 * triangles).all()


@pytest.mark.parametrize(
    ("lattice", "temperature"), [("square", 2.3), ("square", 5), ("triangular", 4), ("honeycomb", 1.5)]
)
def test_wolff_matches_enumeration(lattice, temperature):
    neighbours = neighbour_table(lattice, 4)
    (spins,) = sample_chains(neighbours, [temperature], [40_000], [0], sweeps=15)
    energies, probabilities = enumerated(lattice, temperature)
    for exact, seen in [(energies, 16 * energy_per_site(spins, neighbours)), (STATES.sum(axis=1), spins.sum(axis=1))]:
        levels = np.unique(exact)
        expected = len(spins) * np.array([probabilities[exact == level].sum() for level in levels])
        counts = np.array([np.isclose(seen, level).sum() for level in levels])
        common = expected > 10
        assert stats.chi2.sf(((counts - expected) ** 2 / expected)[common].sum(), common.sum()) > 1e-4


@pytest.mark.parametrize("temperature", KAUFMAN)
def test_wolff_and_the_exact_solution_give_kaufmans_energies(temperature):
    assert square_energy(40, temperature) == pytest.approx(KAUFMAN[temperature], abs=6e-5)
    neighbours = neighbour_table("square", 40)
    energy = energy_per_site(*sample_chains(neighbours, [temperature], [4_000], [0]), neighbours)
    assert abs(energy.mean() - KAUFMAN[temperature]) < 4 * energy.std() * np.sqrt(autocorrelation_time(energy) / 4_000)


@pytest.mark.parametrize("temperature", [0.25, 1.5, 2.269185, 6])
def test_exact_energy_matches_enumeration(temperature):
    energies, probabilities = enumerated("square", temperature)
    assert square_energy(4, temperature) == pytest.approx(energies @ probabilities / 16, abs=1e-6)


def test_snapshots_do_not_depend_on_the_thread_count():
    one, many = (sample_chains(neighbour_table("square", 8), [1, 2, 3], [50] * 3, [7], threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("lattice", "checksum"), [("square", 1703871142), ("triangular", 3571167848), ("honeycomb", 2166413560)]
)
def test_a_seed_gives_the_snapshots_that_stored_runs_were_trained_on(lattice, checksum):
    chains = sample_chains(neighbour_table(lattice, 12), [1, 2.3, 4], [20] * 3, [7])
    assert zlib.crc32(b"".join(chains)) == checksum


def test_cold_snapshots_point_both_ways():
    (spins,) = sample_chains(neighbour_table("square", 8), [0.25], [400], [0], sweeps=2)
    assert abs(magnetisation(spins).mean()) < 0.2


def test_autocorrelation_time_of_an_autoregression():
    series = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=200_000))
    assert autocorrelation_time(series) == pytest.approx(1.8 / 0.2, rel=0.1)


@pytest.mark.parametrize(("name", "size", "bonds"), [("ring", 9, 9), ("next_nearest", 9, 18), ("square", 4, 32)])
def test_true_models_have_their_bonds(name, size, bonds):
    assert np.count_nonzero(make_hamiltonian(name, size, 1, 0, np.random.default_rng(0)).pairs) == bonds


def test_heat_bath_matches_enumeration():
    generator = np.random.default_rng(0)
    model, states = make_hamiltonian("spin_glass", 6, 0.5, 0.4, generator), all_states(6)
    counts = np.bincount((model.sample(40_000, generator) > 0) @ 2 ** np.arange(5, -1, -1), minlength=64)
    assert stats.chisquare(counts, 40_000 * special.softmax(-model.energies(states))).pvalue > 1e-4


def test_reweighted_cumulant_matches_enumeration_within_its_error():
    neighbours = neighbour_table("square", 4)
    chains = sample_chains(neighbours, [2.2, 2.8], [20_000] * 2, [0])
    runs = [
        Run(t, magnetisation(spins)[None], 16 * energy_per_site(spins, neighbours))
        for t, spins in zip([2.2, 2.8], chains, strict=True)
    ]
    curve = cumulant_curve(runs, np.random.default_rng(0))
    m, (energies, _) = STATES.mean(axis=1), enumerated("square", 1)
    weights = special.softmax(-energies / curve.temperatures[:, None], axis=1)
    errors = curve.resampled[:, 0].std(axis=0)
    assert len(errors) > 20
    assert errors.max() < 0.01
    assert (abs(curve.cumulant[0] - (1 - weights @ m**4 / (3 * (weights @ m**2) ** 2))) < 4 * errors).all()
    assert all(max(reweight(r.energies, r.temperature, t)[1] for r in runs) > 0.3 for t in curve.temperatures)


def made_up_curves(tc, nu, span):
    generator, temperatures, curves = np.random.default_rng(0), np.linspace(*span, 200), {}
    for size in (16, 24, 32, 48, 64):
        cumulant = 2 / 3 * special.expit(2 - 0.1 * (temperatures - tc) * size ** (1 / nu)) + 0.3 / size**2
        curves[size] = Curve(temperatures, cumulant[None], cumulant + generator.normal(0, 1e-4, (50, 1, 1)))
    return curves


@pytest.mark.parametrize(("tc", "nu"), [(1.3, 1.0), (4.51, 0.63)])
def test_scaling_recovers_any_tc_and_nu(tc, nu):
    found = scale(made_up_curves(tc, nu, (tc - 0.3, tc + 0.2)))
    assert found.tc.summary().covers(tc)
    assert found.tc.summary().sd < 0.005
    assert found.nu.mean == pytest.approx(nu, abs=0.02)


def test_scaling_refuses_temperatures_on_one_side():
    with pytest.raises(UserError, match="bracket"):
        scale(made_up_curves(2.0, 1.0, (1.0, 1.8)))


def test_audit_finds_planted_faults_and_no_others():
    generator = np.random.default_rng(0)
    m, energy = 0.95 + 0.01 * generator.normal(size=2_000), generator.normal(-1.8, 0.03, 2_000)
    rough = generator.choice([-1, 1], (2_000, 16, 16))  # so that only |m| can show the stripes
    assert audit.faults([audit.examine(audit.Series(1.8, m, energy, -1.8, rough))]) == []
    m[:20] = 0.1
    found = audit.faults([audit.examine(audit.Series(1.8, m, np.repeat(energy[:500], 4) + 0.02, -1.8, rough))])
    assert [
        word in text for word, text in zip(["20 at T = 1.8", "correlated", "not the exact"], found, strict=True)
    ] == [True] * 3
