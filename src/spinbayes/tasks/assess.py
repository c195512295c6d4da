"""Chooses what to report of a fitted method, by the task that it was fitted to."""

import time

import torch

from spinbayes.data.base import COUPLING_TASKS, Data, Problem, Split
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.tasks import classification, phases
from spinbayes.tasks.audit import report_audit
from spinbayes.tasks.hamiltonians import report_couplings
from spinbayes.tasks.plane import report_plane
from spinbayes.tasks.results import Results
from spinbayes.tasks.weights import report_weights

PREVIEW_INPUTS = 240
PREVIEW_DRAWS = 5


def _class_names(data: Data) -> list[str]:
    return phases.PHASE_NAMES if data.task == "phases" else [str(label) for label in range(data.n_classes)]


def foreign_inputs(ood: Data | None, problem: Problem) -> Split | None:
    """The out-of-distribution test inputs, without their labels."""
    if ood is None:
        return None
    inputs, input_shape = ood.split("test").inputs, problem.input_shape
    if inputs.shape[1:] != input_shape:
        raise UserError(f"the ood inputs have shape {tuple(inputs.shape[1:])}, and the data's have {input_shape}")
    return Split(inputs)


def assess(method: Method, data: Data, n_draws: int, foreign: Split | None = None) -> Results:
    """The full report, on the held-out splits."""
    results = Results(notes=list(data.notes), warnings=method.convergence_warnings())
    if data.task in COUPLING_TASKS:
        report_couplings(results, method, data, n_draws)
    else:
        _report_classes(results, method, data, n_draws, foreign)
    return results


def _report_classes(results: Results, method: Method, data: Data, n_draws: int, foreign: Split | None) -> None:
    # Every split meets the same posterior draws, so that curves across splits are joint samples.
    seed = int(torch.randint(2**31, ()))

    def predict(split: Split) -> classification.Predicted:
        torch.manual_seed(seed)
        return classification.predict(method, split, n_draws, progress=True)

    start = time.perf_counter()
    predicted = {name: predict(data.split(name)) for name in data.held_out}
    results.seconds["predict"] = time.perf_counter() - start
    classification.report_scores(results, predicted | ({"ood": predict(foreign)} if foreign else {}))
    if data.task == "phases":
        phases.report_magnetisation_rule(results, predicted)
        phases.report_phase_curve(results, list(predicted.values()), data)
        report_audit(results, data)
    for name, own in predicted.items():
        classification.draw_panels(results, name, own, _class_names(data))
    classification.draw_errors(results, predicted[data.held_out[0]], _class_names(data))
    report_weights(results, method)
    test = predicted[data.held_out[0]].split
    if test.inputs.shape[1:] == (2,):
        report_plane(results, method, data.split("train"), n_draws)
    elif data.task == "classes" and test.inputs.ndim == 4:
        classification.draw_rotation(results, method, test.inputs[0], n_draws)


def preview(method: Method, data: Data) -> Results:
    """Figures that are cheap enough to make while training, from validation data alone."""
    results = Results()
    if data.task in COUPLING_TASKS:
        return results
    validation = data.split("val")
    sample = validation[:: max(1, len(validation) // PREVIEW_INPUTS)]
    predicted = classification.predict(method, sample, PREVIEW_DRAWS)
    classification.draw_panels(results, "val", predicted, _class_names(data))
    if data.task == "phases":
        phases.report_phase_curve(results, [predicted], data)
    report_weights(results, method)
    return results
