"""A sweep's metrics against what was swept."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from spinbayes.figures.style import panels, styled


@styled()
def sweep_plot(jobs: pd.DataFrame, keys: list[str], metrics: list[str]) -> Figure:
    """A panel for each metric. Numbers go along x where some key has them, with a line for each setting of the rest.

    Jobs that differ in none of `keys` are repeats, shown as their mean and sd.
    """
    numeric = [key for key in keys if pd.api.types.is_numeric_dtype(jobs[key])]
    along = max(numeric or keys, key=lambda key: jobs[key].nunique())
    others = [key for key in keys if key != along]
    names = list(dict.fromkeys(jobs[along]))
    figure, axes = panels(1, len(metrics), 3.6 * len(metrics) + 1.6 * bool(others), 3.3, squeeze=False)
    lines = list(jobs.groupby(others, sort=False, dropna=False)) if others else [((), jobs)]
    for axis, metric in zip(axes[0], metrics, strict=True):
        for number, (setting, own) in enumerate(lines):
            points = own.groupby(along, sort=bool(numeric))[metric].agg(["mean", "std"])
            nudge = 0.4 * ((number + 0.5) / len(lines) - 0.5)
            x = points.index if numeric else np.array([names.index(name) for name in points.index]) + nudge
            label = _plain(", ".join(f"{key}={value}" for key, value in zip(others, setting, strict=True)))
            axis.errorbar(x, points["mean"], points["std"], fmt="o-" if numeric else "o", capsize=2, label=label)
        if not numeric:
            axis.set_xticks(range(len(names)), [_plain(str(name)) for name in names], rotation=25, ha="right")
        elif min(names) > 0 and max(names) >= 10 * min(names):
            axis.set_xscale("log")
        axis.set(xlabel=along, ylabel=metric)
    if others:
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def _plain(text: str) -> str:
    """matplotlib would read the user's dollar signs as mathematics."""
    return "\n".join(textwrap.wrap(text, 30)).replace("$", r"\$")
