"""Times the coupling fits beside scikit-learn's, taking turns, on the default ring: 1,400 states and 780 pairs."""

import statistics
import time

from lightning import Trainer
from sklearn.linear_model import ARDRegression, BayesianRidge
from sklearn.metrics import r2_score
from workers import print_table

from spinbayes.bayes import priors
from spinbayes.bayes.likelihoods import Gaussian
from spinbayes.bayes.model import BayesianModel
from spinbayes.cli.output.console import silence_libraries
from spinbayes.data.ising1d import Ising1D
from spinbayes.methods.exact import Exact
from spinbayes.methods.gibbs import Gibbs
from spinbayes.nets.hamiltonian import LinearIsing

silence_libraries()
NET = LinearIsing((40,), fields=False)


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
        train, test = (NET.features(data.split(name).inputs).double().numpy() for name in ("train", "test"))
        start = time.perf_counter()
        fitted = estimator().fit(train, data.split("train").targets.numpy())
        return time.perf_counter() - start, fitted.predict(test)

    return run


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
