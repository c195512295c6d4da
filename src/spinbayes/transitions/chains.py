"""Whether the Markov chains behind the snapshots can be believed."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import stats

from spinbayes.errors import UserError
from spinbayes.physics.collapse import Region
from spinbayes.physics.observables import autocorrelation_time
from spinbayes.physics.reweighting import Run
from spinbayes.transitions.curves import Curves
from spinbayes.transitions.verdict import spell_sizes

MAX_SIGMAS = 5.0
MIN_INDEPENDENT = 10  # states of a run
STARTS = (1 / 32, 1 / 8, 1 / 4, 1 / 2)  # shares of a run that are compared with its second half


def drifts(run: Run) -> bool:
    """Whether its start differs from its end. Ranks keep a rare excursion from passing for that."""
    for series in (run.order[0], run.heat):
        ranks = stats.rankdata(series[:: 1 + len(series) // 20_000])
        late = ranks[len(ranks) // 2 :]
        time = autocorrelation_time(late)
        for count in (max(1, int(share * len(ranks))) for share in STARTS):
            error = ranks.std() * np.sqrt(min(1, time / count) + time / len(late))
            if abs(ranks[:count].mean() - late.mean()) > MAX_SIGMAS * error + 1e-9:
                return True
    return False


def _fault(run: Run, time: float, where: str) -> tuple[str, str] | None:
    """With its remedy."""
    if drifts(run):
        remedy = "Discard its start, or simulate again with a longer warm-up."
        return f"the chain at {where} drifts: its first states differ from its last", remedy
    if run.length / time < MIN_INDEPENDENT:
        remedy = f"Simulate a chain that is at least {100 * time / run.length:.0f} times as long."
        return f"the {run.length:,} states at {where} are worth only {run.length / time:.0f} independent ones", remedy
    return None


def check_chains(curves: Sequence[Curves], region: Region | None, symbol: str) -> list[str]:
    """Refuses a size if too many of its chains in the region, or with no region in all, are faulty. Else it warns."""
    warnings = []
    for own in reversed(curves):
        places = [f"{spell_sizes([own.size])} and {symbol} = {control:.4g}" for control in own.pool.controls]
        faults = list(map(_fault, own.pool.runs, own.pool.times, places, strict=True))
        matters = region.holds(own.size, own.pool.controls) if region else np.ones(len(faults), bool)
        grave = [fault for fault in compress(faults, matters) if fault]
        if len(grave) > (0.1 if region else 0.25) * matters.sum():
            raise UserError(". ".join(grave[0]))
        warnings += [f"Although the verdict hardly rests on it, {fault[0]}." for fault in faults if fault]
    return warnings[:1]
