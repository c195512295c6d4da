"""What a run reports when its classes are the phases of a spin system."""

import numpy as np
import torch

from spinbayes.data.base import Data
from spinbayes.figures.phases import phase_curve
from spinbayes.intervals import Marginals
from spinbayes.physics.observables import magnetisation
from spinbayes.tasks.classification import Predicted
from spinbayes.tasks.results import Results

PHASE_NAMES = ["ordered", "disordered"]
MAX_CURVE_POINTS = 60


def report_magnetisation_rule(results: Results, predicted: dict[str, Predicted]) -> None:
    """The accuracy of calling a state ordered when |m| > 0.5, which shows what the network adds."""
    for name, own in predicted.items():
        if own.split.targets is not None:
            disordered = np.abs(magnetisation(own.split.inputs.numpy())) <= 0.5
            results.metrics[f"{name}/m_rule_accuracy"] = float(np.mean(disordered == own.split.targets.numpy()))


def report_phase_curve(results: Results, predicted: list[Predicted], data: Data) -> None:
    known = [own.split.temperatures for own in predicted if own.split.temperatures is not None]
    if len(known) < len(predicted):
        return
    temperatures = torch.cat(known).numpy()
    edges = np.unique(temperatures)
    if len(edges) > MAX_CURVE_POINTS:
        edges = np.quantile(edges, np.linspace(0, 1, MAX_CURVE_POINTS, endpoint=False), method="lower")
    point = np.searchsorted(edges, temperatures, side="right") - 1

    def at_each_point(values: np.ndarray) -> np.ndarray:
        return np.bincount(point, values) / np.bincount(point)

    disorder = torch.cat([own.predictive.draws[..., 1] for own in predicted], dim=1).numpy()
    aleatoric = at_each_point(torch.cat([own.predictive.aleatoric for own in predicted]).numpy())
    epistemic = at_each_point(torch.cat([own.predictive.epistemic for own in predicted]).numpy())
    curve = Marginals.of_draws(np.stack([at_each_point(draw) for draw in disorder]))
    points = at_each_point(temperatures)
    results.draw("phases", phase_curve(points, curve, aleatoric, epistemic, data.windows, data.critical_temperature))
    if len(predicted) > 1 and np.isfinite(epistemic).all():
        results.metrics["critical/epistemic_peak_temperature"] = float(points[epistemic.argmax()])
