"""Scores of predicted class probabilities."""

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_calibration_error, binary_roc

CALIBRATION_BINS = 15


def confidence_and_hits(log_probabilities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The top probability and whether its class is right: [input, class] and [input] → two of [input]."""
    top, prediction = log_probabilities.max(dim=-1)
    # torchmetrics would give a confidence of exactly 1 a bin of its own.
    return top.exp().float().clamp(max=1 - 1e-7), prediction == labels


def classification_scores(log_probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    """Accuracy, NLL, Brier score and expected calibration error, from [input, class] and [input]."""
    confidence, hits = confidence_and_hits(log_probabilities, labels)
    truth = torch.nn.functional.one_hot(labels, log_probabilities.shape[-1])
    return {
        "accuracy": hits.double().mean().item(),
        "nll": torch.nn.functional.nll_loss(log_probabilities, labels).item(),
        "brier": (log_probabilities.exp() - truth).square().sum(dim=-1).mean().item(),
        "ece": binary_calibration_error(confidence, hits.long(), n_bins=CALIBRATION_BINS).item(),
    }


def detection_scores(familiar: Tensor, foreign: Tensor) -> dict[str, float]:
    """How well an uncertainty, [input], tells foreign inputs from familiar ones.

    FPR95 is the share of foreign inputs accepted by the threshold that accepts 95% of the familiar ones.
    """
    certainty = 1 / (1 + torch.cat([familiar, foreign]).double())  # torchmetrics expects [0, 1]
    is_familiar = (torch.arange(len(certainty)) < len(familiar)).long()
    false_rate, true_rate, _ = binary_roc(certainty, is_familiar)
    return {
        "auroc": binary_auroc(certainty, is_familiar).item(),
        "fpr95": false_rate[true_rate >= 0.95].min().item(),
    }
