"""Adaptive importance sampling, for a posterior of a few parameters whose density is cheap in batches."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

BATCH = 400
MAX_ROUNDS = 40
FITTED_SHARE = 0.15  # of a batch, that a new proposal rests on
MAX_FINAL_BATCHES = 25
TAIL_DF = 4


def _worth(log_weights: np.ndarray) -> float:
    return 1 / np.square(special.softmax(log_weights)).sum()


def _flattened(log_weights: np.ndarray, worth: float) -> tuple[np.ndarray, bool]:
    """The weights to the highest power up to 1 that leaves them this `worth`, and whether that is 1."""
    if is_whole := _worth(log_weights) >= worth:
        return special.softmax(log_weights), is_whole
    log_power = optimize.brentq(lambda own: _worth(np.exp(own) * log_weights) - worth, -80, 0)
    return special.softmax(np.exp(log_power) * log_weights), is_whole


def importance_draws(
    log_density: Callable[[np.ndarray], np.ndarray],
    centre: np.ndarray,
    spread: np.ndarray,
    worth: int,
    generator: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Draws, [draw, parameter], that aim to be worth so many independent ones, and what they are worth.

    `log_density` maps [draw, parameter] to [draw]. The search starts within `spread` of `centre`, both [parameter].
    """

    def propose() -> tuple[np.ndarray, np.ndarray]:
        standard = stats.multivariate_t(np.zeros(len(centre)), df=TAIL_DF, seed=generator)
        steps = standard.rvs(BATCH)
        draws = centre + steps @ root.T
        return draws, np.nan_to_num(log_density(draws) - standard.logpdf(steps), nan=-1e30, neginf=-1e30)

    root, settled = np.diag(spread), 0
    for _ in range(MAX_ROUNDS):
        draws, log_weights = propose()
        weights, is_whole = _flattened(log_weights, FITTED_SHARE * BATCH)
        centre, root = weights @ draws, np.linalg.cholesky(np.cov(draws.T, aweights=weights))
        if (settled := settled + is_whole) == 2:
            break
    draws, log_weights = propose()
    while _worth(log_weights) < worth and len(draws) < MAX_FINAL_BATCHES * BATCH:
        draws, log_weights = map(np.concatenate, zip((draws, log_weights), propose(), strict=True))
    # Systematic resampling adds almost no noise.
    picks = np.searchsorted(np.cumsum(special.softmax(log_weights)), (np.arange(2 * worth) + 0.5) / (2 * worth))
    return generator.permutation(draws[picks]), _worth(log_weights)
