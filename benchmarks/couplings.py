"""Times the coupling fits beside scikit-learn's, taking turns, on the default ring: 1,400 states and 780 pairs."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from lightning import Trainer
from sklearn.linear_model import ARDRegression, BayesianRidge
from sklearn.metrics import r2_score
from workers import print_table

from spinbayes.bayes import priors
from spinbayes.bayes.likelihoods import Gaussian
from spinbayes.bayes.model import BayesianModel
from spinbayes.couplings.regression import pair_features
from spinbayes.data.ising1d import Ising1D
from spinbayes.methods.exact import Exact
from spinbayes.methods.fitting import silence_lightning
from spinbayes.methods.gibbs import Gibbs
from spinbayes.nets.hamiltonian import LinearIsing

silence_lightning()
NET = LinearIsing((40,), fields=False)
FRESH = """
import sys, numpy as np
from spinbayes.api import fit_couplings
fit = fit_couplings(**np.load(sys.argv[1]), scale=2**0.5, noise_variance=2.5, fields=False)
"""


def ours(method, prior, noise=None, **options):
    """Timed from the spins, through Lightning's `fit`."""

    def run(data):
        fitted = method(BayesianModel(NET, prior(scale=2**0.5), Gaussian(noise), (40,), 1_400), **options)
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        trainer = Trainer(accelerator="cpu", max_epochs=1, **quiet)
        start = time.perf_counter()
        trainer.fit(fitted, data)
        return time.perf_counter() - start, fitted.at_mean(data.split("test").inputs)[:, 0]

    return run


def theirs(estimator):
    """Timed from features that are already made."""

    def run(data):
        train, test = (
            pair_features(data.split(name).inputs.numpy(), False).astype(float) for name in ("train", "test")
        )
        start = time.perf_counter()
        fitted = estimator().fit(train, data.split("train").targets.numpy())
        return time.perf_counter() - start, fitted.predict(test)

    return run


def in_a_fresh_process(last_line):
    """The median seconds, with Python's start and every import."""
    train, taken = Ising1D().split("train"), []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "ring.npz"), spins=train.inputs.numpy(), energies=train.targets.numpy())
        for _ in range(5):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", FRESH + last_line, file], check=True)
            taken.append(time.perf_counter() - start)
    return f"{statistics.median(taken):.2f}"


CONTENDERS = {
    "BayesianRidge": (theirs(BayesianRidge), "BayesianRidge"),
    "exact, scale and noise by evidence": (ours(Exact, priors.Normal, tune_scale=True), "BayesianRidge"),
    "exact, known noise": (ours(Exact, priors.Normal, 2.5), "BayesianRidge"),
    "ARDRegression": (theirs(ARDRegression), "ARDRegression"),
    "ard": (ours(Gibbs, priors.Ard, thin=2), "ARDRegression"),
    "spike_slab": (ours(Gibbs, priors.SpikeSlab, thin=8), "ARDRegression"),
}
seconds, scores = ({name: [] for name in CONTENDERS} for _ in range(2))
for seed in range(5):
    data = Ising1D(seed=seed)
    data.split("train")
    for name, (run, _) in CONTENDERS.items():
        time.sleep(0.3)  # lets the last contender's threads stop spinning
        taken, predicted = run(data)
        seconds[name].append(taken)
        scores[name].append(r2_score(data.split("test").targets, predicted))

median = {name: statistics.median(values) for name, values in seconds.items()}
print_table(
    ["fit", "seconds", "over scikit-learn", "test R²"],
    (
        [name, f"{median[name]:.3f}", f"{median[peer] / median[name]:.1f}×", f"{statistics.mean(scores[name]):.4f}"]
        for name, (_, peer) in CONTENDERS.items()
    ),
)
print_table(
    ["`fit_couplings` in a fresh process", "seconds"],
    [["the headline", in_a_fresh_process("repr(fit)")], ["with its tables", in_a_fresh_process("fit.bonds")]],
)
