"""From the curves of every size to a verdict."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spinbayes.errors import UserError
from spinbayes.physics.collapse import MIN_SIZES, Collapse, Region, find_region, fit_collapse, thinned
from spinbayes.physics.scaling import Observable, Points
from spinbayes.transitions import evidence
from spinbayes.transitions.chains import check_chains
from spinbayes.transitions.crossover import Crossover, changing_part
from spinbayes.transitions.curves import FROZEN, SPREAD, Curves, joined_points, scaling_points, with_disorder
from spinbayes.transitions.evidence import LONG_RANGE, MIN_SIGMAS, Crossing
from spinbayes.transitions.verdict import (
    Verdict,
    judge_scaling,
    shows_two_phases,
    spell_barriers,
    spell_sizes,
    weigh_order,
)

REWEIGHTED_POINTS = 7  # of a size
ROUGH_POINTS = 10


@dataclass
class Analysis:
    curves: list[Curves]  # by rising size
    dimension: int
    has_edges: bool
    symbol: str  # of the control
    generator: np.random.Generator
    trusts_chains: bool = False  # as those that were warmed up and run until they were long enough

    def verdict(self) -> Verdict:
        if len(found := evidence.steps(self.curves)) > 1:
            return replace(self._of_several(found), has_order=True)
        if len(self.curves) == 1:
            return self._of_one_size()
        if crossing := self.crossing():
            return replace(self._of_crossing(crossing), has_order=True)
        return self._without_the_largest() or self._of_no_crossing()

    def crossing(self) -> Crossing | None:
        """Of the largest size with the smallest that shows one."""
        found = (evidence.find_crossing(own, self.curves[-1], self.dimension) for own in self.curves[:-1])
        return next(filter(None, found), None)

    def region(self, crossing: Crossing) -> Region:
        def near(own: Curves) -> np.ndarray:
            """Not so deep in either phase that nothing is left of the transition."""
            level, order = (np.interp(crossing.control, own.grid, values) for values in (own.values[SPREAD], own.order))
            is_near = (own.values[SPREAD] > level - 2.5) & (own.order > order / 2.5)
            is_near[np.argsort(abs(own.grid - crossing.control))[:3]] = True
            grid = own.grid[is_near]
            return grid[np.unique(np.linspace(0, len(grid) - 1, ROUGH_POINTS).round().astype(int))]

        controls = [own.grid if len(own.grid) < 6 else near(own) for own in self.curves]
        rough = scaling_points(self.curves, controls, self.has_edges)
        return find_region(rough, crossing.control, crossing.spread, self.generator)

    def points(self, region: Region) -> Points:
        """Those that scaling is fitted to."""

        def inside(own: Curves) -> np.ndarray:
            grid = own.grid[region.holds(own.size, own.grid)]
            if own.pool.is_reweighted and len(grid) > REWEIGHTED_POINTS:
                return own.pool.reached(np.linspace(grid[0], grid[-1], REWEIGHTED_POINTS))
            return grid

        points = scaling_points(self.curves, list(map(inside, self.curves)), self.has_edges)
        return with_disorder(points, self.curves, region)

    def _spell(self, control: float) -> str:
        return f"{self.symbol} = {control:.4g}"

    def _check_chains(self, region: Region | None = None) -> list[str]:
        return [] if self.trusts_chains else check_chains(self.curves, region, self.symbol)

    def _of_several(self, found: list[float]) -> Verdict:
        grid = self.curves[-1].pool.controls
        ends = [grid[0], *((one + other) / 2 for one, other in pairwise(found)), grid[-1]]
        ranges = " or ".join(f"study.between=[{low:.6g},{high:.6g}]" for low, high in pairwise(ends))
        places = " and ".join(f"{control:.2g}" for control in found)
        count = "two" if len(found) == 2 else len(found)
        return Verdict(
            "undecided", [f"The scan holds {count} transitions, near {self.symbol} = {places}. Pick one with {ranges}."]
        )

    def _unresolved(self, gap: tuple[float, float]) -> Verdict:
        advice = f"Simulate about ten values between {self._spell(gap[0])} and {gap[1]:.4g}"
        return Verdict("undecided", [f"The states change abruptly, and too few values lie on the change. {advice}."])

    def _of_crossing(self, crossing: Crossing) -> Verdict:
        if all(gaps := [evidence.jump(own.grid, own.order) for own in self.curves[-2:]]):
            assert gaps[-1]
            return self._unresolved(gaps[-1])
        region = self.region(crossing)
        warnings, points = self._check_chains(region), self.points(region)
        if len(np.unique(points.sizes)) < MIN_SIZES or len(points.sizes) < 2 * MIN_SIZES + 1:
            return self._unresolved((crossing.control - crossing.spread, crossing.control + crossing.spread))
        verdict = self._weighed(fit_collapse(points, region, self.generator))
        side = "below" if crossing.is_ordered_below else "above"
        verdict.evidence.insert(0, f"The sizes' cumulants cross, with long-range order {side} the crossing.")
        verdict.warnings += warnings
        return verdict

    def _weighed(self, fit: Collapse) -> Verdict:
        sizes = [own.size for own in self.curves]
        verdict = judge_scaling(fit, np.array(sizes), self.symbol)
        barriers = [evidence.barrier(own) for own in (self.curves[0], *self.curves[-2:])]
        if verdict.has_critical_value or shows_two_phases(barriers):
            weigh_order(verdict, barriers, sizes, self.dimension)
        return verdict

    def _without_the_largest(self) -> Verdict | None:
        """If the other sizes cross where it has not been."""
        smaller, large = replace(self, curves=self.curves[:-1]), self.curves[-1]
        crossing = smaller.crossing()
        if not crossing or large.grid[0] + crossing.spread < crossing.control < large.grid[-1] - crossing.spread:
            return None
        fault = f"{spell_sizes([large.size])} does not reach across {self._spell(crossing.control)}"
        if len(smaller.curves) < MIN_SIZES:
            raise UserError(f"{fault}, where the smaller sizes cross. Simulate it on both sides.")
        verdict = smaller.verdict()
        verdict.warnings.append(f"{fault}, and was left out. Simulate it on both sides.")
        return verdict

    def _of_no_crossing(self) -> Verdict:
        warnings = self._check_chains()
        small, large = self.curves[0], self.curves[-1]
        peak, absent = evidence.heat_peak(large), "No order parameter's cumulants cross."
        if gap := evidence.jump(large.grid, large.heat[0].values[0]):
            return self._unresolved(gap)
        if self.dimension > 1 and evidence.spans_two_phases(small, large, self.dimension):
            advice = "Chains may be stuck in domains: simulate longer ones, or from an ordered start."
            found = [absent, "Yet the order at one end of the scan does not fall with the size.", advice]
            return Verdict("undecided", found, warnings, has_order=True)
        if not (growth := evidence.sharpening(self.curves, self.has_edges)):
            return self._none([absent], warnings)
        sharpens = f"Yet near {self.symbol} = {large.grid[peak]:.2g} the fluctuations grow as L^{growth:.2f}."
        barriers = [evidence.barrier(own) for own in (small, large)]
        if not shows_two_phases(barriers):
            advice = "Give your own order parameter with study.order=[…], or simulate larger sizes."
            return Verdict("undecided", [absent, sharpens, advice], warnings)
        verdict = self._of_two_phases(large.grid[peak])
        verdict.evidence += [spell_barriers(barriers, [small.size, large.size])]
        verdict.evidence[:0] = [absent, sharpens]
        return verdict

    def _heat_points(self, curves: list[Curves]) -> Points:
        heat = Observable("energy-like quantity", np.ptp(curves[-1].heat[0].values) / 4, False)
        return joined_points((heat,), [(own.size, own.grid, own.heat[0]) for own in curves], self.has_edges)

    def _of_two_phases(self, near: float) -> Verdict:
        """Where no symmetry breaks, the sizes' energies cross at the transition (Borgs and Kotecký, 1990)."""
        points = self._heat_points(self.curves)
        region = find_region(thinned(points, 25), near, np.ptp(points.controls) / 20, self.generator)
        verdict = judge_scaling(fit_collapse(points, region, self.generator), np.unique(points.sizes), self.symbol)
        verdict.kind, verdict.has_exponents = "first_order", False
        return verdict

    def _none(self, found: list[str], warnings: list[str]) -> Verdict:
        large = self.curves[-1]
        low, high = large.pool.controls[[0, -1]]
        found.append(f"There is no transition from {self._spell(low)} to {high:.4g} at these sizes.")
        for end in self._promising_ends()[:1]:
            side, beyond = ("below", low) if end == 0 else ("above", high)
            found.append(f"The scan may stop short of one: simulate {side} {self._spell(beyond)} to see.")
        return Verdict("none", found, warnings)

    def _promising_ends(self) -> list[int]:
        """Of the grid, 0 or −1: where order is setting in or giving way, or where the specific heat still rises."""
        small, large = self.curves[0], self.curves[-1]
        more, less = (0, -1) if large.order[0] >= large.order[-1] else (-1, 0)
        decay = evidence.order_decay(small, large) if small is not large else np.empty(0)
        if len(decay := decay[np.isfinite(decay)]) and decay[more] < 0.7 * self.dimension / 2:
            return [less if decay[less] < LONG_RANGE else more]
        if not large.specific_heat[0].max() > FROZEN:
            return [-1] * large.is_thermal
        return [end for end in (0, -1) if large.specific_heat[0].argmax() == end % len(large.grid)]

    def _of_one_size(self) -> Verdict:
        (only,) = self.curves
        warnings = self._check_chains()
        points = self._heat_points([only])
        if evidence.has_contrast(only):
            means = only.pool.averages(lambda run: run.order[:1], only.grid)
            points = joined_points((Observable("order parameter", 1, False),), [(only.size, only.grid, means)], False)
        (values,), (errors,) = points.values, points.errors
        if abs(values[-1] - values[0]) < 2 * MIN_SIGMAS * np.hypot(errors[0], errors[-1]):
            return self._none(["The states are alike at both ends of the scan."], warnings)
        if gap := evidence.jump(points.controls, values):
            return self._unresolved(gap)
        crossover = Crossover.of(thinned(points.only(changing_part(values)), 30), self.generator)
        name = points.observables[0].name
        if not crossover.is_inside:
            return self._none([f"The {name} is not seen to flatten on both sides of its steepest change."], warnings)
        found = [
            f"The interval is where the {name} changes fastest.",
            "One size cannot show whether that is a transition, or where an infinite system has it. Add two more.",
        ]
        return Verdict("crossover", found, warnings, has_order=evidence.has_contrast(only), crossover=crossover)
