"""`data=table` with its defaults, beside a linear model that has the same training and test rows. Ten seeds."""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from workers import print_table

from spinbayes import cli
from spinbayes.data.table import Table

SEEDS = range(10)


def friedman(seed):
    inputs, targets = datasets.make_friedman1(2_000, noise=1, random_state=seed)
    return pd.DataFrame(inputs).add_prefix("x").assign(target=targets)


TABLES = {
    "breast cancer": (lambda _: datasets.load_breast_cancer(as_frame=True).frame, LogisticRegression, "accuracy"),
    "diabetes": (lambda _: datasets.load_diabetes(as_frame=True).frame, BayesianRidge, "rmse"),
    "Friedman 1": (friedman, BayesianRidge, "rmse"),
}
SCORES = {"accuracy": accuracy_score, "rmse": root_mean_squared_error}


def measure(make, linear, score, seed, folder):
    frame, path, run = make(seed), folder / "table.csv", folder / "run"
    frame.to_csv(path, index=False)
    options = f"data=table data.target=target seed={seed} threads=1".split()
    sys.argv, start = ["train.py", *options, f"data.path={path}", f"run_dir={run}"], time.process_time()
    with contextlib.redirect_stdout(None):
        cli.train()
    seconds, metrics = time.process_time() - start, json.loads((run / "metrics.json").read_text())

    train = frame.iloc[Table(str(path), "target", seed=seed).split("train").rows]
    test = frame.iloc[pd.read_csv(run / "predictions.csv").row]
    assert train.index.intersection(test.index).empty
    model = make_pipeline(StandardScaler(), linear()).fit(train.drop(columns="target"), train.target)
    return {
        "network": metrics[f"test/{score}"],
        "linear": SCORES[score](test.target, model.predict(test.drop(columns="target"))),
        "coverage": metrics.get("test/coverage"),
        "seconds": seconds,
    }


def summary(name):
    make, linear, score = TABLES[name]
    runs = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(measure(make, linear, score, seed, Path(folder)))
    runs = pd.DataFrame(runs)
    ranges = [
        f"{own.mean():.4g} ({own.min():.4g} to {own.max():.4g})" if own.notna().all() else ""
        for own in (runs.network, runs.linear, runs.coverage)
    ]
    return name, score, *ranges, f"{runs.seconds.median():.0f}"


if __name__ == "__main__":
    print_table(["Table", "Score", "Network", "Linear model", "Coverage", "CPU seconds"], map(summary, TABLES))
