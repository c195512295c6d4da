"""What kind of transition a fit shows, and the words for the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from spinbayes.intervals import TAILS
from spinbayes.physics.collapse import Collapse
from spinbayes.transitions.crossover import Crossover
from spinbayes.transitions.evidence import MIN_SIGMAS, Measured

Kind = Literal["continuous", "first_order", "undecided", "crossover", "none"]

MIN_INVERSE_NU = 0.6  # an essential singularity passes for a power below this
FIRST_ORDER_SHARE = 0.8  # of d, that 1/ν reaches
CONTINUOUS_SHARE = 0.65  # of d. Above it lie the weak first-order transitions, and Potts's at q = 4
DEEP_BARRIER, SHALLOW_BARRIER = 0.7, 0.15
EMPTY_VALLEY = 3.5
MIN_WORTH = 100  # of the posterior's draws


@dataclass
class Verdict:
    kind: Kind
    evidence: list[str]
    warnings: list[str] = field(default_factory=list)
    fit: Collapse | None = None  # kept even where it gives no answer, for its figure
    has_order: bool = False  # whether the order parameter took part
    has_critical_value: bool = False
    has_exponents: bool = False
    crossover: Crossover | None = None


def spell_sizes(sizes: Sequence[float] | np.ndarray) -> str:
    return "L = " + ", ".join(f"{size:.4g}" for size in sizes)


def judge_scaling(fit: Collapse, all_sizes: np.ndarray, symbol: str) -> Verdict:
    """Whether the fit holds at all. If it does, the verdict is `continuous` until other evidence is weighed."""
    goodness, points = fit.goodness, fit.model.points
    quality = f"χ² = {goodness.chi_square:.0f} where {goodness.expected:.0f} is expected, p = {goodness.p_value:.2g}"
    verdict = Verdict("undecided", [], fit=fit)
    low, high = np.quantile(fit.draws.critical, TAILS)
    reached = points.controls[points.sizes >= fit.sizes[-2]]
    if fit.fails:
        verdict.evidence.append(
            f"Scaling fails: {spell_sizes(fit.sizes)} do not fall on one curve ({quality}). Simulate larger sizes, "
            "with longer chains."
        )
    elif np.ptp(points.values[0, points.sizes == fit.sizes[-1]]) < points.observables[0].unit / 2:
        verdict.evidence.append(
            f"The scan is too narrow to show how the change sharpens. Simulate a range that is three times as wide as "
            f"{symbol} = {reached.min():.4g} to {reached.max():.4g}."
        )
    elif np.median(fit.draws.inverse_nu) < MIN_INVERSE_NU:
        verdict.evidence.append(
            f"The change near {symbol} = {fit.region.critical:.2g} sharpens too slowly to be sure of a power of L "
            f"(1/ν would be {np.median(fit.draws.inverse_nu):.2f}), as at a Kosterlitz–Thouless transition. "
            "Simulate larger sizes."
        )
    elif fit.worth < MIN_WORTH or high - low > np.ptp(reached) or not reached.min() < (low + high) / 2 < reached.max():
        verdict.evidence.append(
            f"The data do not settle the fit. Simulate more states, at more values between {symbol} = "
            f"{min(low, reached.min()):.3g} and {max(high, reached.max()):.3g}."
        )
    else:
        verdict.kind, verdict.has_critical_value, verdict.has_exponents = "continuous", True, True
        verdict.evidence.append(f"{spell_sizes(fit.sizes)} fall on one curve ({quality}).")
        if left_out := [size for size in all_sizes if size not in fit.sizes]:
            verdict.evidence.append(f"Left out, for a poor fit or for having no points near: {spell_sizes(left_out)}.")
        if len(fit.sizes) == 3:
            verdict.evidence.append(
                "Three sizes cannot resolve the corrections to scaling, so the intervals rest on their usual size."
            )
        if not fit.fits_well:
            verdict.warnings.append(
                f"The points scatter {fit.scatter:.1f} times as much as their errors allow, and the intervals were "
                "widened to match. The errors may be too small, or the sizes."
            )
    return verdict


def shows_two_phases(barriers: Sequence[Measured]) -> bool:
    """From those of each size: a deep valley that deepens, or one too deep to measure."""
    first, last = barriers[0], barriers[-1]
    grows = last.value - first.value > MIN_SIGMAS * np.hypot(first.error, last.error)
    return last.value - 2 * last.error > (DEEP_BARRIER if grows else EMPTY_VALLEY)


def spell_barriers(barriers: Sequence[Measured], sizes: Sequence[float]) -> str:
    depths = [
        f"{barriers[at].value:.2f} ± {2 * barriers[at].error:.2f} at {spell_sizes([sizes[at]])}" for at in (0, -1)
    ]
    return f"The energy's distribution has two peaks, with a barrier of {' and '.join(depths)}."


def weigh_order(verdict: Verdict, barriers: Sequence[Measured], sizes: Sequence[float], dimension: int) -> None:
    """Tells a continuous transition from a first-order one, in place, by 1/ν against d and by the `barriers`."""
    assert verdict.fit
    share, low, high = np.quantile(verdict.fit.draws.inverse_nu / dimension, [0.5, *TAILS])
    has_valley = any(own.value - 2 * own.error > SHALLOW_BARRIER for own in barriers[-2:])
    verdict.evidence += [
        f"The transition sharpens as L^{share * dimension:.2f}; a first-order one tends to L^{dimension}.",
        spell_barriers(barriers, sizes) if has_valley else "The energy's distribution has no clear second peak.",
    ]
    if shows_two_phases(barriers) and share > FIRST_ORDER_SHARE:
        verdict.kind, verdict.has_exponents = "first_order", False
    elif has_valley or share > CONTINUOUS_SHARE:
        verdict.kind, verdict.has_exponents = "undecided", False
        verdict.evidence.append("A weak first-order transition looks the same at these sizes. Simulate larger ones.")
    elif high > FIRST_ORDER_SHARE or low * dimension < MIN_INVERSE_NU:
        verdict.kind = "undecided"
        verdict.evidence.append("ν is too uncertain to tell the kind. Simulate more states, or larger sizes.")
