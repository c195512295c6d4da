"""What a run reports of a recovered Hamiltonian."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional import r2_score

from spinbayes.bayes.guides import Whitened
from spinbayes.bayes.likelihoods import Gaussian, Pseudo
from spinbayes.bayes.priors import SpikeSlab
from spinbayes.capabilities import Capability
from spinbayes.couplings.defaults import default_scale
from spinbayes.data.base import Data, Split
from spinbayes.figures.couplings import coupling_maps, energy_predictions
from spinbayes.figures.densities import Panel, density_panels
from spinbayes.intervals import Marginals
from spinbayes.methods.base import Method
from spinbayes.methods.gibbs import Gibbs
from spinbayes.methods.regression import linear_net
from spinbayes.tasks.base import Task
from spinbayes.tasks.results import Results


class _Couplings(Task):
    guide = Whitened
    takes_spins = True
    validates = False
    provides = (Capability.SPIN_DATA,)
    local_fields: bool

    def net_arguments(self) -> dict[str, Any]:
        return super().net_arguments() | {"local_fields": self.local_fields, "fields": self.problem.has_fields}

    def report(self, results: Results, method: Method, data: Data, n_draws: int, foreign: Split | None) -> None:
        report_couplings(results, method, data, n_draws)


class FromEnergies(_Couplings):
    """Couplings, fields and an intercept, from states and their energies."""

    likelihood = Gaussian
    requires = (Capability.ISING_NET, Capability.WEIGHT_INTERVALS, Capability.NORMAL_NOISE)
    local_fields = False

    def prior_scale(self) -> float:
        return default_scale(self.problem.target_sd)


class FromSnapshots(_Couplings):
    """J/T and h/T, from equilibrium states alone."""

    likelihood = Pseudo
    requires = (Capability.ISING_NET, Capability.WEIGHT_INTERVALS, Capability.PSEUDOLIKELIHOOD)
    local_fields = True

    def prior_scale(self) -> float:
        return default_scale(None)


def report_couplings(results: Results, method: Method, data: Data, n_draws: int) -> None:
    net, marginals = linear_net(method.model), method.marginals()
    pairs = Marginals(*(values[: net.n_pairs] for values in marginals))
    names = dict(zip("ij", net.pairs.cpu().numpy(), strict=True))
    results.tables["couplings"] = pd.DataFrame(names | pairs._asdict())
    if net.fields:
        fields = {name: values[net.n_pairs :] for name, values in marginals._asdict().items()}
        results.tables["fields"] = pd.DataFrame({"i": np.arange(net.n_spins)} | fields)

    inclusion = np.ones(net.n_pairs)
    found = ~pairs.covers(np.zeros(net.n_pairs))
    if isinstance(method, Gibbs) and isinstance(method.model.prior, SpikeSlab):
        inclusion = method.inclusion()[: net.n_pairs]
        found = inclusion > 0.5
        results.tables["inclusion"] = pd.DataFrame(names | {"probability": inclusion})
    truth = data.truth.pairs if data.truth else None
    if truth is not None:
        _score_against_truth(results, pairs, found, truth)

    symbol = "J_{ij}" if data.task == "energies" else "J_{ij}/T"
    results.draw("couplings", coupling_maps(pairs.mean, pairs.sd, truth, symbol))
    strength = np.abs(pairs.mean if truth is None else truth)
    densities = []
    for index in (int(strength.argmax()), int(strength.argmin())):
        # A weight that was never anything but zero still needs an axis.
        reach = 4.5 * (pairs.sd[index] / np.sqrt(inclusion[index]) if pairs.sd[index] else pairs.sd.max() or 1)
        grid = pairs.mean[index] + np.linspace(-reach, reach, 400)
        title = f"spins {names['i'][index]} and {names['j'][index]}"
        own_truth = None if truth is None else truth[index]
        densities.append(Panel(title, grid, method.marginal_density(index, grid), 1 - inclusion[index], own_truth))
    results.draw("marginals", density_panels(densities, f"${symbol}$"))

    if data.task == "energies":
        _report_energies(results, method, data, marginals.mean, n_draws)
    else:
        results.notes.append("Snapshots determine only J/T and h/T: couplings and fields are in units of temperature.")
        for name in data.held_out:
            spins = data.split(name).inputs[:10_000]
            scores = method.model.likelihood.scores(method.each_draw(spins, min(n_draws, 30)), spins)
            results.metrics |= {f"{name}/{score}": value for score, value in scores.items()}


def _score_against_truth(results: Results, pairs: Marginals, found: np.ndarray, truth: np.ndarray) -> None:
    bonds, covered = truth != 0, pairs.covers(truth)
    results.metrics |= {
        "couplings/rmse": float(np.sqrt(np.mean((pairs.mean - truth) ** 2))),
        "couplings/coverage": float(covered.mean()),
        "couplings/bond_coverage": float(covered[bonds].mean()) if bonds.any() else np.nan,
        "couplings/bonds_found": int((found & bonds).sum()),
        "couplings/false_bonds": int((found & ~bonds).sum()),
    }


def _report_energies(results: Results, method: Method, data: Data, weights: np.ndarray, n_draws: int) -> None:
    net, likelihood = linear_net(method.model), method.model.likelihood
    assert isinstance(likelihood, Gaussian)
    noise = likelihood.variance.item()
    results.metrics["noise/variance"] = noise
    results.metrics["intercept/mean"] = float(net.mean_energy.item() - weights @ net.mean_features.cpu().numpy())
    if "test" not in data.held_out:
        return
    test: Split = data.split("test")
    mean, sd = method.energy_moments(test.inputs, n_draws)
    sd = np.sqrt(sd**2 + noise / method.model.n_data)  # the intercept's own uncertainty
    predictive_sd = np.sqrt(sd**2 + noise)
    rows = np.arange(len(test)) if test.rows is None else test.rows.numpy()
    table = pd.DataFrame({"row": rows, "prediction": mean, "sd": sd, "predictive_sd": predictive_sd})
    results.tables["predictions"] = table
    if test.targets is not None and len(test) > 1:
        table["energy"] = energies = test.targets.numpy()
        centre = energies.mean()  # r2_score loses digits to an offset, and takes a small variance for none
        spread = energies.std() or 1
        ours, true = (torch.from_numpy((values - centre) / spread) for values in (mean, energies))
        results.metrics["test/r2"] = r2_score(ours, true).item()
        # Simulated test energies have no noise; the user's do.
        results.draw("energies", energy_predictions(energies, mean, sd if data.truth else predictive_sd))
