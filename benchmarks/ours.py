"""spinbayes through the entry points of train.py and evaluate.py, with Lightning, Pyro, batching and logging."""

import json
import statistics
import sys
import tempfile
import uuid
from itertools import pairwise
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from workers import serve

from spinbayes import cli

SCRATCH = tempfile.TemporaryDirectory()
runs = {}


def run(command, *overrides):
    folder = Path(SCRATCH.name, uuid.uuid4().hex)
    sys.argv = ["benchmark", *overrides, f"run_dir={folder}"]
    command()
    return folder


def step(size, batch, steps, variant):
    """The median time between logged steps, read from the run's own TensorBoard events."""
    every = 10 if steps >= 20 else 1
    runs[size] = run(
        cli.train,
        *f"data.size={size} data.batch_size={batch} data.n_train=2048 data.root={SCRATCH.name}".split(),
        *["data.n_val=12", "data.n_test=12", "data.n_critical=0", "mc.predict=2"],
        *f"trainer.max_steps={steps + every + 2} trainer.log_every_n_steps={every}".split(),
        *variant.split(),
    )
    events = EventAccumulator(str(runs[size])).Reload().Scalars("train/loss")[1:]
    return statistics.median((b.wall_time - a.wall_time) / (b.step - a.step) for a, b in pairwise(events))


def predict(size, images, draws, variant):
    """Seconds for each image under each draw, for the last run of this size."""
    options = [f"run={runs[size]}", f"data.n_test={images}", f"data.root={SCRATCH.name}", f"mc.predict={draws}"]
    return json.loads((run(cli.evaluate, *options) / "seconds.json").read_text())["predict"] / (images * draws)


def fit(variant):
    """A whole run's timings and metrics."""
    folder = run(cli.train, *variant.split())
    return json.loads((folder / "seconds.json").read_text()) | json.loads((folder / "metrics.json").read_text())


serve(step, predict, fit)
