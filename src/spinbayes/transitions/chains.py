"""Whether the Markov chains behind the snapshots can be believed."""

import numpy as np
from scipy import stats

from spinbayes.physics.observables import autocorrelation_time
from spinbayes.physics.reweighting import Run

MAX_SIGMAS = 5.0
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
