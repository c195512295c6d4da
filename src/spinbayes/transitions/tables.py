"""The scaling fit of a table of observables, whose errors may be missing, too small or shared between its rows."""

from dataclasses import replace

import numpy as np

from spinbayes.errors import UserError
from spinbayes.intervals import TAILS
from spinbayes.physics.collapse import MIN_SIZES, Collapse, Region, find_region, fit_collapse, rough_model, thinned
from spinbayes.physics.scaling import Guess, Observable, Points
from spinbayes.reading.observables import Measurements
from spinbayes.transitions.evidence import MIN_SIGMAS
from spinbayes.transitions.verdict import Verdict, judge_scaling, spell_sizes

MIN_CONTROLS = 4  # of a size
MAX_VALUES, MAX_SIZES = 5_000, 30
ROUGH_POINTS = 20  # of a size
UNITS = {"order": 0.3, "susceptibility": 1.5, "value": 0.5}  # of their logarithms
MAX_INVERSE_NU = 1.75  # beyond it lies a first-order transition of a plane
GUESSED_ERROR = 0.003  # in an observable's units
MIN_SCATTER = 0.002  # likewise
MIN_UNIT = 0.08  # of a ratio's value, where the table does not show its limits
TOO_SMOOTH = 0.25  # χ² over its expectation


def _points(table: Measurements, scaled: set[str]) -> Points:
    """Those of the `scaled` kinds have an exponent."""
    observables, values, errors = [], [], []
    for kind, own in table.values.items():
        error = table.errors.get(kind, np.full(len(own), np.nan))
        own, error = (np.log(own), error / own) if kind in scaled else (own, error)
        unit = UNITS[kind] if kind in scaled else (np.nanmax(own) - np.nanmin(own)) / 4
        if not unit > 0:
            raise UserError(f"the {kind} is the same in every row. Check data.columns.")
        # An error of 0 has been rounded away, or belongs to a chain that never moved.
        error = np.where(
            error > 0, error, np.nanmedian(error[error > 0]) if (error > 0).any() else GUESSED_ERROR * unit
        )
        observables.append(Observable(kind, unit, kind in scaled))
        values.append(np.where(np.isnan(own), np.nanmean(own), own))
        errors.append(np.where(np.isnan(own), 1e3 * unit, error))
    return Points(
        tuple(observables),
        table.sizes,
        table.controls,
        np.array(values),
        np.diag(np.square(errors).ravel()),
    )


def _for_the_fit(points: Points, region: Region) -> Points:
    """Observables of one run share their noise and corrections in unknown ways, so together they count as one."""
    count, is_largest = len(points.observables), points.sizes == points.sizes.max()

    def unit(observable: Observable, values: np.ndarray) -> float:
        """A ratio's corrections shrink as it nears its limit in the ordered phase."""
        level = np.interp(region.critical, points.controls[is_largest], values[is_largest])
        to_limit = max(min(level - values.min(), values.max() - level), MIN_UNIT * abs(level), observable.unit / 4)
        return count**0.5 * (observable.unit if observable.has_exponent else to_limit)

    observables = tuple(
        own._replace(unit=unit(own, values)) for own, values in zip(points.observables, points.values, strict=True)
    )
    return replace(points, observables=observables, covariance=count * points.covariance)


def _start(points: Points) -> tuple[float, float]:
    """Where the largest size changes fastest, and how far off that may be."""
    own = points.only(points.sizes == points.sizes.max())
    (values, *_), controls = own.values, own.controls
    middle = controls[np.argsort(abs(values - (values.max() + values.min()) / 2))[0]]
    return middle, np.ptp(controls) / 6


def _has_exponent(table: Measurements, generator: np.random.Generator) -> bool:
    """Whether the `value` collapses far better with a power of L than without."""
    values = table.values.get("value")
    if values is None or np.nanmin(values) <= 0:
        return False
    alone, best = table._replace(values={"value": values}), []
    points = thinned(_points(alone, {"value"}), ROUGH_POINTS)
    for has_exponent in (False, True):
        observable = points.observables[0]._replace(has_exponent=has_exponent, unit=0.2)
        model = rough_model(replace(points, observables=(observable,)))
        draws, _ = model.sample(Guess(*_start(points), 1.2, np.ptp(points.controls) / 6, 1.5), 50, generator)
        best.append(np.median(model.linear_fit(draws)[0]))
    return best[1] > best[0]


def _require_enough(table: Measurements) -> None:
    sizes = np.unique(table.sizes)
    if (count := len(table.sizes) * len(table.values)) > MAX_VALUES or len(sizes) > MAX_SIZES:
        raise UserError(
            f"a scaling fit takes up to {MAX_VALUES:,} values and {MAX_SIZES} sizes, and this table has "
            f"{count:,} and {len(sizes):,}. Check data.columns, or average the rows of each run."
        )
    if len(sizes) < MIN_SIZES:
        raise UserError(
            f"a scaling fit needs at least {MIN_SIZES} lattice sizes, and has only {spell_sizes(sizes)}. Simulate "
            f"{spell_sizes([2 * sizes[-1]])} as well."
        )
    for size in sizes:
        if (count := len(np.unique(table.controls[table.sizes == size]))) < MIN_CONTROLS:
            raise UserError(
                f"{spell_sizes([size])} has {count} control values, and a scaling fit needs at least {MIN_CONTROLS}. "
                "Simulate about ten across the transition, or check data.columns."
            )


def _in_order(table: Measurements, kept: np.ndarray) -> Measurements:
    """The rows that are `kept`, by size and control value. Exact copies count once."""
    columns = np.nan_to_num([table.sizes, table.controls, *table.values.values()])
    rows = np.flatnonzero(kept)[np.unique(columns[:, kept], axis=1, return_index=True)[1]]
    values, errors = ({kind: own[rows] for kind, own in each.items()} for each in (table.values, table.errors))
    return table._replace(sizes=table.sizes[rows], controls=table.controls[rows], values=values, errors=errors)


def _require_scatter(fit: Collapse, kind: str) -> None:
    """Rows that are reweighted from one run share their noise, so that it does not show between them."""
    points = fit.model.points
    at = [own.name for own in points.observables].index(kind)
    residuals = fit.model.residuals(fit.draws.median())[at]
    if (
        residuals.std() < MIN_SCATTER * points.observables[at].unit
        or np.corrcoef(residuals[1:], residuals[:-1])[0, 1] > 0.5
    ):
        raise UserError(
            f"the {kind} is too smooth for its scatter to show its errors. Add a column of errors after it."
        )


def _cross(points: Points) -> bool:
    """Whether the largest size's first observable clearly changes sides with the smallest's."""
    small, large = (points.only(points.sizes == size) for size in (points.sizes.min(), points.sizes.max()))
    other, error = (
        np.interp(large.controls, small.controls, own[0], np.nan, np.nan) for own in (small.values, small.errors)
    )
    excess = large.values[0] - other
    is_clear = abs(excess) > MIN_SIGMAS * np.hypot(large.errors[0], error)
    return bool(np.diff(excess[is_clear] > 0).any())


def judge_table(table: Measurements, between: tuple[float, float] | None, generator: np.random.Generator) -> Verdict:
    low, high = sorted(between or (-np.inf, np.inf))
    first = next(iter(table.values.values()))
    table = _in_order(table, (low <= table.controls) & (table.controls <= high) & ~np.isnan(first))
    _require_enough(table)
    scaled = table.values.keys() & {"order", "susceptibility"} | (
        {"value"} if _has_exponent(table, generator) else set()
    )
    points, symbol = _points(table, scaled), "T" if table.is_thermal else "control"
    region = find_region(thinned(points, ROUGH_POINTS), *_start(points), generator).widened_for(points)
    # On larger lattices scaling holds further out, and a table's rows there are paid for already.
    region = region._replace(half_width=max(region.half_width, min(np.sqrt(points.sizes.min()) / 2, 4)))
    if len(np.unique(points.sizes[region.holds(points.sizes, points.controls)])) < MIN_SIZES:
        region = region._replace(half_width=np.inf)
    points = _for_the_fit(points, region)
    fit, found = fit_collapse(points, region, generator), []
    if lacking := table.values.keys() - table.errors.keys():
        for _ in range(3):
            if not 0.7 < (ratio := fit.goodness.chi_square / fit.goodness.expected) < 1.4:
                points = replace(points, covariance=points.covariance * max(ratio, 0.05))
                fit = fit_collapse(points, region, generator)
        _require_scatter(fit, min(lacking))
        found.append(
            f"The {min(lacking)} has no errors, so they were set by its scatter, and the fit cannot be tested."
        )
    misfit = len(points.observables) * fit.goodness.chi_square / fit.goodness.expected  # against the errors as given
    if misfit < TOO_SMOOTH and fit.goodness.p_value > 0.999:
        shared = region.holds(points.sizes, points.controls).sum() / len(fit.sizes)
        fit = fit_collapse(replace(points, covariance=max(1, shared) * points.covariance), region, generator)
        found.append(
            "The curves are far smoother than their errors, as when one run is reweighted. So each size counts as "
            "one measurement."
        )
    verdict = judge_scaling(fit, np.unique(points.sizes), symbol)
    verdict.evidence += found
    _weigh(verdict, points, symbol)
    return verdict


def _next_step(points: Points) -> str:
    """A transition lies towards the end of the scan at which the largest size is steep."""
    own = thinned(points.only(points.sizes == points.sizes.max()), 8)
    steepest = abs(np.diff(own.values[0]) / np.diff(own.controls)).argmax()
    if steepest not in (0, len(own.controls) - 2):
        return "If the observable is neither a ratio that crosses nor a power of L, as the energy is not, use another."
    side, end = ("below", points.controls.min()) if steepest == 0 else ("above", points.controls.max())
    return f"The scan may stop short of a transition: simulate {side} {end:.4g} to see."


def _weigh(verdict: Verdict, points: Points, symbol: str) -> None:
    """In place. A table does not show two phases side by side, so it never proves first order."""
    assert verdict.fit
    controls, critical = points.controls[points.sizes == points.sizes.max()], verdict.fit.draws.critical
    beyond = np.mean(critical < controls.min()), np.mean(critical > controls.max())
    does_not_cross = not points.observables[0].has_exponent and not _cross(points)
    if max(beyond) > 0.1 or does_not_cross:
        verdict.kind, verdict.has_critical_value, verdict.has_exponents = "none", False, False
        verdict.evidence = [
            f"The sizes do not clearly {'cross' if does_not_cross else 'meet'} from {symbol} = {controls.min():.4g} to "
            f"{controls.max():.4g}.",
            _next_step(points),
        ]
    elif verdict.has_exponents and (power := np.median(verdict.fit.draws.inverse_nu)) > MAX_INVERSE_NU:
        verdict.kind, verdict.has_exponents = "undecided", False
        verdict.evidence.append(f"It sharpens as L^{power:.2f}, as a first-order transition may. Snapshots can tell.")
    elif verdict.has_exponents and np.ptp(np.log(np.quantile(verdict.fit.draws.inverse_nu, TAILS))) > np.log(2):
        verdict.kind = "undecided"
        verdict.evidence.append("ν is too uncertain to show that the change is sharp. Simulate more, or larger sizes.")
    elif verdict.has_exponents:
        verdict.evidence.append("A table cannot rule out a weak first-order transition; snapshots show more.")
