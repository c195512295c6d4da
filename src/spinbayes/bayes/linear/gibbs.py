"""Gibbs sampling of a linear regression in which each weight's prior variance is one of a few levels.

The share of weights at each level has a uniform (Dirichlet) prior. Levels of 0 and scale² give spike-and-slab.
"""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from spinbayes.bayes.linear.statistics import NOISE_FLOOR, Centred

ALIKE = 0.8  # the correlation of two features above which their weights may trade places
# With few states a chain can put everything down to noise, and never leave. So the first half of the warm-up caps an
# unknown noise at a share of the energies' variance, falling between these two.
COOLING = (0.3, 0.03)


def sample_chains(
    sums: Centred,
    levels: np.ndarray,
    noise_variance: float | None,
    shape: tuple[int, int],
    warm_up: int,
    thin: int,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [chain, draw, weight] and noise variances [chain, draw], for `shape` = (chains, draws).

    `warm_up` counts draws, each `thin` sweeps apart.
    """
    chains, draws = shape
    weights, noise = np.empty((chains, warm_up + draws, len(sums.gram))), np.empty((chains, warm_up + draws))
    alike = _alike_pairs(sums.gram)
    caps = np.geomspace(*COOLING, thin * warm_up // 2) * sums.square / sums.n_rows

    def run(chain: int, own: np.random.Generator) -> None:
        _run_chain(*sums, levels, noise_variance or 0.0, caps, alike, thin, own, weights[chain], noise[chain])

    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        list(pool.map(run, range(chains), generator.spawn(chains)))
    return weights[:, warm_up:], noise[:, warm_up:]


def _alike_pairs(gram: np.ndarray) -> np.ndarray:
    """[pair, 2]: each feature with the next few that the data can hardly tell from it."""
    norms = np.sqrt(np.maximum(np.diag(gram), 0))
    pairs = [
        (j, j + 1 + k)
        for j in range(len(gram))
        for k in np.flatnonzero(np.abs(gram[j, j + 1 :]) > ALIKE * norms[j] * norms[j + 1 :] + 1e-6)[:4]
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


@numba.njit(inline="always")
def _set_weight(j: int, value: float, weights: np.ndarray, pull: np.ndarray, gram: np.ndarray) -> None:
    change = value - weights[j]
    if change != 0:
        weights[j] = value
        row = gram[j]
        for k in range(len(pull)):
            pull[k] -= change * row[k]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _run_chain(
    count: int,
    gram: np.ndarray,
    cross: np.ndarray,
    square: float,
    levels: np.ndarray,
    known_noise: float,
    noise_caps: np.ndarray,
    alike: np.ndarray,
    thin: int,
    generator: np.random.Generator,
    weight_draws: np.ndarray,
    noise_draws: np.ndarray,
) -> None:
    n_weights, n_levels = len(cross), len(levels)
    weights, pull = np.zeros(n_weights), cross.copy()  # pull = Xᵀ(y − Xw)
    shares, odds, variances = np.ones(n_levels), np.empty(n_levels), np.empty(n_levels)
    shares[0] = n_weights  # starting sparse, with everything put down to noise, anneals the chain
    noise = square / count
    for sweep in range(thin * len(noise_draws)):
        members = np.zeros(n_levels)
        for j in range(n_weights):
            # The level is drawn with the weight integrated out, and then the weight.
            precision = max(gram[j, j], 0.0) / noise
            signal = pull[j] / noise + precision * weights[j]
            widest = signal**2 / 2 * levels[-1] / (1 + precision * levels[-1])
            total = 0.0
            for k in range(n_levels):
                kept = 1 / (1 + precision * levels[k])
                variances[k] = levels[k] * kept
                total += shares[k] * np.sqrt(kept) * np.exp(max(signal**2 / 2 * variances[k] - widest, -700.0))
                odds[k] = total
            mark, level = generator.random() * total, 0
            while odds[level] < mark:
                level += 1
            members[level] += 1
            value = 0.0
            if variances[level] > 0:
                value = signal * variances[level] + np.sqrt(variances[level]) * generator.standard_normal()
            _set_weight(j, value, weights, pull, gram)

        # One weight at a time could never move a bond between two features that are the same.
        for pair in range(len(alike)):
            j, k = alike[pair, 0], alike[pair, 1]
            sign = 1.0 if gram[j, k] > 0 else -1.0
            new_j, new_k = sign * weights[k], sign * weights[j]
            dj, dk = new_j - weights[j], new_k - weights[k]
            cost = (
                dj * (dj * gram[j, j] - 2 * pull[j]) + dk * (dk * gram[k, k] - 2 * pull[k]) + 2 * dj * dk * gram[j, k]
            )
            if generator.random() * (1 + np.exp(cost / (2 * noise))) < 1:
                _set_weight(j, new_j, weights, pull, gram)
                _set_weight(k, new_k, weights, pull, gram)

        for k in range(n_levels):
            shares[k] = generator.standard_gamma(1 + members[k])
        misfit = square
        for j in range(n_weights):
            misfit -= weights[j] * (cross[j] + pull[j])
        noise = max(misfit / (2 * generator.standard_gamma((count - 2) / 2)), NOISE_FLOOR**2 * square / count)
        if known_noise:
            # While warming up, the chain may still put down to noise what it has not yet explained.
            noise = max(known_noise, noise) if sweep < 20 else known_noise
        elif sweep < len(noise_caps):
            noise = min(noise, noise_caps[sweep])
        for j in range(n_weights):
            weight_draws[sweep // thin, j] = weights[j]
        noise_draws[sweep // thin] = noise
