"""What a run reports of the posterior over its weights."""

import pandas as pd

from spinbayes.methods.base import Method
from spinbayes.tasks.results import Results

MAX_LISTED_WEIGHTS = 2_000


def report_weights(results: Results, method: Method) -> None:
    results.draw("weights", method.plot())
    list_weights(results, method)


def list_weights(results: Results, method: Method) -> None:
    if (network := method.model.network).size <= MAX_LISTED_WEIGHTS:
        results.tables["posterior"] = pd.DataFrame({"name": network.weight_names(), **method.marginals()._asdict()})
