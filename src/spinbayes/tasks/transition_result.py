"""What is found of a transition, from snapshots or from a table. No torch."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from spinbayes.errors import UserError
from spinbayes.figures import collapse, scans
from spinbayes.figures.order import order_pattern
from spinbayes.intervals import Marginals
from spinbayes.physics.collapse import Collapse
from spinbayes.tasks.results import Results
from spinbayes.transitions.curves import ORDER, SUSCEPTIBILITY, Curves
from spinbayes.transitions.order import OrderParameter, WaveOrder
from spinbayes.transitions.verdict import Verdict

_SYMBOLS = {"nu": "ν", "beta_over_nu": "β/ν", "gamma_over_nu": "γ/ν", "exponent": "the power of L"}
_KINDS = {
    "continuous": "A continuous transition",
    "first_order": "A first-order transition",
    "undecided": "Undecided",
    "crossover": "A crossover",
    "none": "No transition",
}


def plus_minus(estimate: Marginals) -> str:
    """Rounded to two digits of the interval's half-width."""
    half = float(estimate.high - estimate.low) / 2
    decimals = max(0, 1 - math.floor(math.log10(half)))
    return f"{estimate.mean:.{decimals}f} ± {half:.{decimals}f}"


class Transition:
    """What `find_transition` and `fit_scaling` give. It prints as its headline and its evidence.

    Attributes:
        kind: "continuous", "first_order", "undecided", "crossover" or "none".
        tc, nu, beta_over_nu, gamma_over_nu, crossover: each has the numbers `mean`, `sd`, and the 95% interval from
            `low` to `high`, or is None where the data give no such answer. `tc` is of whatever was scanned.
        draws: a DataFrame of their joint posterior, as in `scaling_posterior.csv`.
        order: the order parameter; print it.
        metrics: by their names in `metrics.json`.
        cumulants: a DataFrame with the columns of `cumulants.csv`.
        evidence, warnings, notes: why it is of that kind, reasons not to trust it, and what was assumed.

    >>> found = find_transition(simulate(12, [1.6, 2.0, 2.2, 2.4, 2.6, 3.0, 3.6], n=500), steps=50)
    >>> found.kind, found.tc, str(found.order)
    ('crossover', None, 'uniform order at k = (0, 0), with 1 component')
    """

    def __init__(
        self,
        verdict: Verdict,
        curves: Sequence[Curves] = (),
        order: OrderParameter | None = None,
        dimension: int | None = None,
        is_thermal: bool = False,
        exact: float | None = None,
    ) -> None:
        """The `exact` Tc is only shown."""
        self.kind, self.evidence, self.warnings = verdict.kind, verdict.evidence, verdict.warnings
        self.notes: list[str] = []
        self.order = order if verdict.has_order else None
        self._verdict, self._curves, self._dimension, self._exact = verdict, curves, dimension, exact
        self._axis = collapse.Axis.of(is_thermal)
        self._name = "Tc" if is_thermal else "the critical value"
        self.draws = pd.DataFrame(self._answers())
        estimates = {name: Marginals.of_draws(own.to_numpy()[:, None]) for name, own in self.draws.items()}
        self._estimates = {name: Marginals._make(own.item() for own in each) for name, each in estimates.items()}
        self.tc, self.nu, self.beta_over_nu, self.gamma_over_nu, self.crossover = map(
            self._estimates.get, ("tc", "nu", "beta_over_nu", "gamma_over_nu", "crossover")
        )

    def _answers(self) -> dict[str, np.ndarray]:
        verdict, fit = self._verdict, self._verdict.fit
        if verdict.crossover:
            return {"crossover": verdict.crossover.steepest}
        if not (fit and verdict.has_critical_value):
            return {}
        found = {"tc": fit.draws.critical}
        if verdict.has_exponents:
            found["nu"] = 1 / fit.draws.inverse_nu
            if "order" in fit.exponents:
                found["beta_over_nu"] = -fit.exponents["order"]
            if "susceptibility" in fit.exponents:
                found["gamma_over_nu"] = fit.exponents["susceptibility"]
            elif self._dimension:  # the cumulants cross, so the variance scales as the squared mean does
                found["gamma_over_nu"] = self._dimension - 2 * found["beta_over_nu"]
            if "value" in fit.exponents:
                found["exponent"] = fit.exponents["value"]
        return found

    @cached_property
    def metrics(self) -> dict[str, Any]:
        metrics: dict[str, Any] = {"transition/kind": self.kind}
        for name, estimate in self._estimates.items():
            metrics |= {f"{name}/{part}": value for part, value in estimate._asdict().items()}
            if name == "tc" and self._exact:
                metrics["tc/exact"] = self._exact
        if fit := self._verdict.fit:
            metrics |= {f"scaling/{name}": value for name, value in fit.goodness._asdict().items()}
        return metrics

    @cached_property
    def cumulants(self) -> pd.DataFrame:
        def table(own: Curves) -> pd.DataFrame:
            values, errors = np.exp(own.values), np.exp(own.values) * own.errors
            columns = {"size": round(own.size) if own.size.is_integer() else own.size, "temperature": own.grid}
            columns |= dict(zip(("network", "network_sd"), own.cumulant, strict=True))
            for name, at in {"order": ORDER, "susceptibility": SUSCEPTIBILITY}.items():
                columns |= {name: values[at], f"{name}_sd": errors[at]}
            return pd.DataFrame(columns)

        return pd.concat(map(table, self._curves), ignore_index=True) if self._curves else pd.DataFrame()

    def summary(self) -> list[str]:
        """The headline, the order parameter and the evidence."""
        names = {"tc": self._name, "crossover": "the steepest change is at"} | _SYMBOLS
        parts = [
            f"{names[str(name)]}{' =' * (name != 'crossover')} {plus_minus(own)}"
            for name, own in self._estimates.items()
        ]
        opening = "A transition of undecided order" if self.kind == "undecided" and parts else _KINDS[self.kind]
        headline = f"{opening}: {', '.join(parts)} (95%)." if parts else f"{opening}."
        return [headline, *[f"The order parameter is {self.order}."] * bool(self.order), *self.evidence]

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *self.notes, *(f"Warning: {warning}" for warning in self.warnings)])

    def _fit(self) -> Collapse:
        if not (self._verdict.fit and self.tc):
            raise UserError(f"there is no scaling fit to show. {' '.join(self.evidence)}")
        return self._verdict.fit

    def plot(self) -> Figure:
        """The crossing, the collapse and its residuals; or where there is no fit, each size along the scan."""
        if self._verdict.crossover:
            return scans.crossover(self._verdict.crossover, self._axis)
        if self._verdict.fit:
            return collapse.crossing_and_collapse(self._verdict.fit, self._axis, self._exact, self.tc is not None)
        return self.plot_scan()

    def plot_scan(self) -> Figure:
        """Each size's order parameter, cumulant and specific heat, over all that was measured."""
        if not self._curves:
            raise UserError("a table has no scan to show; use plot()")
        return scans.overview(self._curves, self._axis)

    def plot_posterior(self) -> Figure:
        """Of Tc and ν."""
        return collapse.posterior(self._fit().draws, self.nu is not None, self._axis, self._exact)

    def plot_extrapolation(self) -> Figure:
        """Where each size alone would put Tc, beside the fit's answer for infinite size."""
        return collapse.extrapolation(self._fit(), self._axis, self._exact)

    def plot_order(self) -> Figure:
        """The patterns on the lattice that the order parameter measures."""
        if not isinstance(self.order, WaveOrder):
            raise UserError("no order parameter was learned, so there is no pattern to show")
        return order_pattern(self.order)

    def to_arviz(self) -> Any:
        """The `draws`, as one chain."""
        from arviz_base import from_dict

        return from_dict({"posterior": {str(name): own.to_numpy()[None] for name, own in self.draws.items()}})

    def results(self) -> Results:
        """As a run folder has it."""
        tables = {"cumulants": self.cumulants, "scaling_posterior": self.draws}
        results = Results(self.metrics, {name: own for name, own in tables.items() if len(own)})
        results.notes, results.warnings = [*self.summary(), *self.notes], self.warnings
        if self._verdict.fit or self.crossover:
            results.draw("crossover" if self.crossover else "cumulants", self.plot())
        if self.tc:
            results.draw("scaling_posterior", self.plot_posterior())
            results.draw("extrapolation", self.plot_extrapolation())
        if isinstance(self.order, WaveOrder):
            results.draw("order", self.plot_order())
        if self._curves:
            results.draw("scan", self.plot_scan())
        return results
