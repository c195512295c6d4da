"""spinbayes through the entry points of train.py and evaluate.py, with Lightning, Pyro, batching and logging.

`python benchmarks/ours.py CHECKOUT` times this tree beside another checkout of spinbayes, taking turns.
"""

import argparse
import json
import statistics
import sys
import tempfile
import uuid
from itertools import pairwise, product
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from workers import HERE, Worker, print_table, serve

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


def compared_rows(checkout, variants, sizes, rounds):
    """The ratio is the median over the turns, since the machine's speed drifts more than it jumps."""
    trees = [Worker(sys.executable, "ours.py", PYTHONPATH=str(root / "src")) for root in (checkout, HERE.parent)]
    cells = {"step": {"batch": 128, "steps": 40}, "predict": {"images": 2048, "draws": 10}}
    for variant, size, (function, cell) in product(variants, sizes, cells.items()):
        turns = [[tree(function, size=size, variant=variant, **cell) for tree in trees] for _ in range(rounds)]
        times = (f"{1000 * statistics.median(own):.3g}" for own in zip(*turns, strict=True))
        yield [variant or "default", size, function, *times, f"{statistics.median(b / a for a, b in turns):.3f}"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkout", type=Path, nargs="?", help="without one, this is a worker for lenet.py")
parser.add_argument("--variants", nargs="+", default=["", "method.estimator=flipout"], help="overrides for each")
parser.add_argument("--sizes", nargs="+", type=int, default=[28, 40])
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()
if options.checkout is None:
    serve(step, predict, fit)
elif not (options.checkout / "src/spinbayes").is_dir():
    parser.error(f"{options.checkout} has no src/spinbayes")
else:
    rows = compared_rows(options.checkout.resolve(), options.variants, options.sizes, options.rounds)
    print_table(["options", "L", "timed", "ms there", "ms here", "here over there"], rows)
