"""Whether Markov chains can be believed."""

import math
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 100


class Convergence(NamedTuple):
    """The worst rank-normalised split R-hat, and the smallest bulk effective sample size (Vehtari et al., 2021)."""

    r_hat: float
    ess: float

    @property
    def is_sound(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.ess >= MIN_EFFECTIVE_DRAWS

    def metrics(self) -> dict[str, float]:
        return {"mcmc/r_hat": self.r_hat, "mcmc/ess": self.ess, "mcmc/converged": float(self.is_sound)}

    def warnings(self, remedy: str = "Raise method.warm_up and method.draws.") -> list[str]:
        if self.is_sound:
            return []
        return [
            f"The chains have not converged: R-hat reaches {self.r_hat:.3g} (at most {MAX_R_HAT} is sound) and the "
            f"effective sample size falls to {self.ess:.0f} (at least {MIN_EFFECTIVE_DRAWS}). {remedy}"
        ]


def judge_chains(*series: np.ndarray) -> Convergence:
    """The worst of all the quantities in one or more arrays of [chain, draw, quantity], taken one at a time."""
    r_hats, sizes = [], [own[..., 0].size for own in series]
    for draws in (quantity for own in series for quantity in np.moveaxis(own, -1, 0)):
        draws, half = np.ascontiguousarray(draws, float), draws.shape[1] // 2
        if draws.min() == draws.max():  # a weight that is always 0 has neither
            continue
        # ArviZ wants two chains before it splits them.
        several = draws if len(draws) > 1 else draws[0, : 2 * half].reshape(2, half)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hats.append(np.nan_to_num(array_stats.rhat(several), nan=math.inf, posinf=math.inf))
            sizes.append(np.nan_to_num(array_stats.ess(draws)))
    return Convergence(float(max(r_hats, default=1)), float(min(sizes)))
