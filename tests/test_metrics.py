import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from spinbayes.bayes.likelihoods import Categorical
from spinbayes.intervals import highest_density
from spinbayes.metrics.classification import classification_scores, detection_scores


def random_predictive(seed, draws=7, normalisation="softmax"):
    logits = 3 * torch.randn(draws, 200, 4, generator=torch.Generator().manual_seed(seed))
    return Categorical(normalisation).predictive(logits)


@given(st.integers(0, 1000))
def test_scores_match_scikit_learn_and_a_plain_ece(seed):
    predictive, labels = random_predictive(seed), np.arange(200) % 4
    p = predictive.draws.mean(dim=0).numpy()
    gaps = (p.argmax(axis=1) == labels) - p.max(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, p.argmax(axis=1)),
        "nll": metrics.log_loss(labels, p),
        "brier": ((p - np.eye(4)[labels]) ** 2).sum(axis=1).mean(),
        "ece": np.abs(np.bincount((15 * p.max(axis=1)).astype(int), gaps)).sum() / 200,
    }
    assert classification_scores(predictive.log_mean, torch.tensor(labels)) == pytest.approx(expected, abs=1e-6)


def test_a_confidence_of_one_falls_into_the_last_bin():
    log_p = torch.tensor([[1.0, 0.0], [0.96, 0.04]]).log()
    assert classification_scores(log_p, torch.tensor([1, 0]))["ece"] == pytest.approx(0.98 - 0.5, abs=1e-6)


@given(st.integers(0, 1000), st.sampled_from(["softmax", "softplus"]))
def test_uncertainty_splits_for_each_input(seed, normalisation):
    predictive = random_predictive(seed, normalisation=normalisation)
    draws = predictive.draws.numpy()
    mean = draws.mean(axis=0)
    np.testing.assert_allclose(predictive.epistemic, stats.entropy(draws, mean[None], axis=2).mean(axis=0), atol=1e-10)
    np.testing.assert_allclose(predictive.aleatoric + predictive.epistemic, stats.entropy(mean, axis=1))
    np.testing.assert_allclose(predictive.epistemic_variance, draws.var(axis=0).sum(axis=1))
    np.testing.assert_allclose(predictive.aleatoric_variance + predictive.epistemic_variance, 1 - (mean**2).sum(axis=1))


def test_softplus_normalisation_is_finite_far_below_zero():
    log_p = Categorical("softplus").log_probabilities(torch.tensor([[0.0, 1.0], [-200.0, -201.0]]))
    np.testing.assert_allclose(log_p[:, 0].exp(), [np.log(2) / np.log(2 + 2 * np.e), 1 / (1 + np.exp(-1))], rtol=1e-5)


def test_one_draw_leaves_epistemic_uncertainty_blank():
    assert random_predictive(0, draws=1).epistemic.isnan().all()


def test_detection_matches_scikit_learn():
    generator = np.random.default_rng(0)
    familiar, foreign = generator.exponential(0.3, 400), generator.exponential(1.5, 300)
    scores = detection_scores(torch.tensor(familiar), torch.tensor(foreign))
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(np.arange(700) >= 400, np.r_[familiar, foreign]))
    assert scores["fpr95"] == pytest.approx((foreign <= np.sort(familiar)[379]).mean())


def test_highest_density_region_can_be_two_intervals():
    grid = np.linspace(-12, 12, 24_001)
    inside = highest_density(grid, stats.norm.pdf(grid, -5) + stats.norm.pdf(grid, 5))
    np.testing.assert_allclose(grid[:-1][np.diff(inside)], [-6.96, -3.04, 3.04, 6.96], atol=0.005)
