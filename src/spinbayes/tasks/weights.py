"""What a run reports of the posterior over its weights."""

import pandas as pd

from spinbayes.figures.weights import LayerPosterior, layer_histograms
from spinbayes.intervals import Marginals
from spinbayes.methods.base import Method
from spinbayes.tasks.results import Results

MAX_LISTED_WEIGHTS = 2_000


def layer_posteriors(method: Method, marginals: Marginals) -> list[LayerPosterior]:
    prior_scale = method.model.prior_scale
    return [
        LayerPosterior(
            layer.name, marginals.mean[layer.span], marginals.sd[layer.span], prior_scale[layer.span.start].item()
        )
        for layer in method.model.network.layers
    ]


def report_weights(results: Results, method: Method) -> None:
    marginals, network = method.marginals(), method.model.network
    results.draw("weights", layer_histograms(layer_posteriors(method, marginals)))
    if network.size <= MAX_LISTED_WEIGHTS:
        results.tables["posterior"] = pd.DataFrame({"name": network.weight_names(), **marginals._asdict()})
