"""Classes that are the phases of a spin system."""

import numpy as np
import torch

from spinbayes.data.base import Data
from spinbayes.figures.phases import phase_curve
from spinbayes.intervals import Marginals
from spinbayes.methods.base import Method
from spinbayes.physics.observables import magnetisation
from spinbayes.tasks.audit import report_audit
from spinbayes.tasks.class_report import Predicted
from spinbayes.tasks.classes import Classes
from spinbayes.tasks.results import Results

MAX_CURVE_POINTS = 60


class Phases(Classes):
    takes_spins = True

    def class_names(self, data: Data) -> list[str]:
        return ["ordered", "disordered"]

    def report_physics(self, results: Results, predicted: dict[str, Predicted], data: Data) -> None:
        report_magnetisation_rule(results, predicted)
        report_phase_curve(results, list(predicted.values()), data)
        report_audit(results, data)

    def preview_physics(self, results: Results, predicted: Predicted, data: Data) -> None:
        report_phase_curve(results, [predicted], data)

    def report_response(self, results: Results, method: Method, data: Data, n_draws: int) -> None:
        """A turned lattice is no state of the system."""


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
