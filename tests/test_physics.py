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
from spinbayes.physics.lattices import bond_list, neighbour_table
from spinbayes.physics.models import SpinModel
from spinbayes.physics.observables import autocorrelation_time
from spinbayes.physics.wolff import sample_chains

SQUARE = SpinModel()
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


def assert_same_distribution(seen, exact, probabilities):
    levels, index = np.unique(exact, return_inverse=True)
    expected = len(seen) * np.bincount(index, probabilities)
    counts, common = np.array([np.isclose(seen, level).sum() for level in levels]), expected > 10
    assert counts.sum() == len(seen)
    assert stats.chi2.sf(((counts - expected) ** 2 / expected)[common].sum(), common.sum()) > 1e-4


@pytest.mark.parametrize(
    ("lattice", "coupling", "temperature"),
    [("square", 1, 2.3), ("square", 1, 5), ("triangular", 1, 4), ("honeycomb", 1, 1.5), ("square", -0.7, 2)],
)
def test_wolff_matches_enumeration(lattice, coupling, temperature):
    (up,) = sample_chains(model := SpinModel(lattice, coupling), 4, [temperature], [40_000], [0], sweeps=15)
    energies, probabilities = enumerated(lattice, temperature / coupling)
    assert_same_distribution(model.energies(up), coupling * energies, probabilities)
    assert_same_distribution(2.0 * up.sum(axis=(1, 2)) - 16, STATES.sum(axis=1), probabilities)


@pytest.mark.parametrize(
    ("lattice", "q", "coupling", "temperature"),
    [("square", 3, 1, 1.1), ("square", 4, 2, 2), ("triangular", 3, 1, 1.7), ("triangular", 4, -1, 0.8)],
)
def test_potts_states_match_enumeration(lattice, q, coupling, temperature):
    states = np.indices((q,) * 9, np.int8).reshape(9, -1).T
    energies = -coupling * (states[..., None] == states[:, neighbour_table(lattice, 3)]).sum(axis=(1, 2)) / 2
    (seen,) = sample_chains(model := SpinModel(lattice, coupling, q), 3, [temperature], [30_000], [0], sweeps=30)
    probabilities = special.softmax(-energies / temperature)
    assert_same_distribution(model.energies(seen), energies, probabilities)
    assert_same_distribution((seen == 1).sum(axis=(1, 2)), (states == 1).sum(axis=1), probabilities)


def test_the_cubic_lattice_matches_its_transfer_matrix():
    """Which sums over all 2²⁷ states of 3 × 3 × 3 spins, a layer at a time."""
    layers = all_states(9).astype(float)
    within = (layers * layers[:, neighbour_table("square", 3)].sum(axis=2)).sum(axis=1) / 2

    def log_partition(beta):
        return np.log(
            np.sum(np.linalg.eigvalsh(np.exp(beta * (layers @ layers.T + np.add.outer(within, within) / 2))) ** 3)
        )

    low, middle, high = (log_partition(1 / 4.5 + step) for step in (-1e-4, 0, 1e-4))
    model = SpinModel("cubic")
    energies = model.energies(*sample_chains(model, 3, [4.5], [40_000], [0], sweeps=15))
    assert abs(energies.mean() - (low - high) / 2e-4) < 4 * energies.std() / 200
    assert energies.var() == pytest.approx((low + high - 2 * middle) / 1e-8, rel=0.03)


@given(st.integers(3, 7), st.integers(3, 7), st.integers(3, 5))
def test_bonds_of_boxes_with_open_and_closed_edges(height, width, depth):
    assert len(bond_list("square", (height, width))) == 2 * height * width
    assert len(bond_list("square", (height, width), False)) == 2 * height * width - height - width
    assert len(bond_list("triangular", (height, width), False)) == 3 * height * width - 2 * (height + width) + 1
    spins = np.random.default_rng(0).choice(np.int8([-1, 1]), (3, height, width, depth))
    expected = sum((1 - abs(np.diff(spins, axis=axis))).sum(axis=(1, 2, 3)) for axis in (1, 2, 3))
    np.testing.assert_array_equal(SpinModel("cubic", -1).energies(spins, is_periodic=False), expected)


@pytest.mark.parametrize(("lattice", "size", "cause"), [("triangular", 6, "frustrated"), ("square", 5, "even size")])
def test_an_antiferromagnet_that_cannot_order_is_refused(lattice, size, cause):
    with pytest.raises(UserError, match=cause):
        sample_chains(SpinModel(lattice, -1), size, [1], [1], [0])


@pytest.mark.parametrize("temperature", KAUFMAN)
def test_wolff_and_the_exact_solution_give_kaufmans_energies(temperature):
    assert square_energy(40, temperature) == pytest.approx(KAUFMAN[temperature], abs=6e-5)
    energy = SQUARE.energies(*sample_chains(SQUARE, 40, [temperature], [4_000], [0])) / 1_600
    assert abs(energy.mean() - KAUFMAN[temperature]) < 4 * energy.std() * np.sqrt(autocorrelation_time(energy) / 4_000)


@pytest.mark.parametrize("temperature", [0.25, 1.5, 2.269185, 6])
def test_exact_energy_matches_enumeration(temperature):
    energies, probabilities = enumerated("square", temperature)
    assert square_energy(4, temperature) == pytest.approx(energies @ probabilities / 16, abs=1e-6)


def test_snapshots_do_not_depend_on_the_thread_count():
    one, many = (sample_chains(SQUARE, 8, [1, 2, 3], [50] * 3, [7], threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("lattice", "checksum"), [("square", 1703871142), ("triangular", 3571167848), ("honeycomb", 2166413560)]
)
def test_a_seed_gives_the_snapshots_that_stored_runs_were_trained_on(lattice, checksum):
    chains = sample_chains(SpinModel(lattice), 12, [1, 2.3, 4], [20] * 3, [7])
    assert zlib.crc32(b"".join(2 * up.view(np.int8) - 1 for up in chains)) == checksum


def test_cold_snapshots_point_both_ways():
    (up,) = sample_chains(SQUARE, 8, [0.25], [400], [0], sweeps=2)
    assert abs(up.mean() - 0.5) < 0.1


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
