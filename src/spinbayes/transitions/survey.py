"""A first look at the largest size: which waves could be an order parameter, and where the states are ordered."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import connected_components

from spinbayes.physics.observables import autocorrelation_time
from spinbayes.transitions.scan import Series
from spinbayes.transitions.waves import MAX_PERIOD, all_wave_vectors, amplitudes, state_vectors

CANDIDATES = 16  # wave vectors
SURVEYED_SITES, SURVEYED_SNAPSHOTS = 2**26, 5_000
ORDERED, DISORDERED = 0.35, 0.12  # levels of order, between the scan's least and greatest
MIN_SIGMAS = 5
MIN_TURNS = 100
SHOULDER = 1.2
PINNED = 9  # a wave's squared mean over its variance


def state_shares(codes: np.ndarray, q: int) -> np.ndarray:
    """[snapshot, *shape] → [snapshot, state]."""
    flat = codes.reshape(len(codes), -1)
    return np.stack([np.count_nonzero(flat == state, axis=1) for state in range(q)], axis=1) / flat.shape[1]


def _levels(power: np.ndarray) -> np.ndarray:
    return (power - power.min()) / (np.ptp(power) or 1)


def _differ(differences: list[np.ndarray], is_disordered: np.ndarray) -> bool:
    """Whether a field tells two states apart, from the difference of their shares in each run, [snapshot]."""
    means = np.array([own.mean() for own in differences])
    errors = np.array([own.std() * np.sqrt(autocorrelation_time(own) / len(own)) for own in differences]) + 1e-9
    if means[0] * means[-1] < 0 and (abs(means) > MIN_SIGMAS * errors)[[0, -1]].all():
        is_steady = abs(stats.spearmanr(np.arange(len(means)), means).statistic) > 0.9
        if is_steady and len(means) > 5:  # the field is what was scanned
            return True
    # An ordered chain may keep to one state for ever, so it can tell only if it often turns over.
    turns = np.array([np.count_nonzero(np.diff(own[abs(own) > own.std()] > 0)) for own in differences])
    sigmas = (means / errors)[is_disordered | (turns > MIN_TURNS)]
    return max(abs(sigmas).max(), abs(sigmas.sum()) / np.sqrt(len(sigmas))) > MIN_SIGMAS


def equivalent_states(series: Series, q: int) -> np.ndarray:
    """A class for each state, [state]. Those of a class are equally common until order picks one of them."""
    shares = [series.measure(partial(state_shares, q=q), rows) for rows in series.sampled_rows(2**28).values()]
    power = np.array([np.square(own @ state_vectors(q)).sum(axis=1).mean() for own in shares])
    is_disordered, are_alike = _levels(power) < DISORDERED, np.eye(q)
    for one, other in combinations(range(q), 2):
        are_alike[one, other] = not _differ([own[:, one] - own[:, other] for own in shares], is_disordered)
    return connected_components(are_alike, directed=False)[1]


def spontaneous_amplitudes(codes: np.ndarray, vectors: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`amplitudes`, less the uniform part that a field or a chemical potential imposes."""
    q, are_alike = len(classes), np.equal.outer(classes, classes)
    within = state_vectors(q).T @ (np.eye(q) - are_alike / are_alike.sum(axis=0)) @ state_vectors(q) * (q - 1) / q
    waves = amplitudes(codes, q, vectors)
    waves[:, ~vectors.any(axis=1)] @= within.astype(np.float32)
    return waves


def _longer_waves(series: Series, rows: list[np.ndarray], known: np.ndarray) -> np.ndarray:
    """Any other wave vectors that hold much of a snapshot, and repeat three times or more: [vector, axis]."""
    codes = series.codes(np.concatenate([own[:: 1 + len(own) // 4] for own in rows]))
    power = abs(np.fft.fftn(codes == 0, axes=range(1, codes.ndim), norm="forward")).reshape(len(codes), -1) ** 2
    turns = np.array(
        np.unravel_index(np.unique(power[:, 1:].argmax(axis=1)[power[:, 1:].max(axis=1) > 0.05] + 1), series.shape)
    ).T
    vectors = (turns / series.shape)[(np.minimum(turns, series.shape - turns) >= 3).any(axis=1)]
    vectors = np.array([own for own in vectors if _distances(own[None], known).min() > 1e-9]).reshape(
        -1, known.shape[1]
    )
    return vectors[~np.tril(_distances(vectors, vectors) < 1e-9, -1).any(axis=1)]


def _distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between wave vectors, of which k and −k are the same: [one, other]."""
    return np.min([abs((one[:, None] + sign * other + 0.5) % 1 - 0.5).max(axis=2) for sign in (1, -1)], axis=0)


def _is_shoulder(vectors: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Whether a neighbouring wave vector is clearly higher, as beside a peak that domains have broadened. [vector]."""
    return ((_distances(vectors, vectors) < 1.01 / MAX_PERIOD) & (heights > SHOULDER * heights[:, None])).any(axis=1)


@dataclass(frozen=True)
class Survey:
    classes: np.ndarray  # of `equivalent_states`
    vectors: np.ndarray  # the candidates, [vector, axis]
    rows: list[np.ndarray]  # those that were looked at, for each control value
    waves: list[np.ndarray]  # their amplitudes, [snapshot, vector, channel]
    levels: np.ndarray  # of order, from 0 to 1, [control]

    @classmethod
    def of(cls, series: Series) -> Self:
        classes, vectors = equivalent_states(series, len(series.states.levels)), all_wave_vectors(len(series.shape))
        n_sites = min(SURVEYED_SITES, SURVEYED_SNAPSHOTS * series.states.n_spins)
        rows = list(series.sampled_rows(n_sites).values())
        longer = _longer_waves(series, rows, vectors)
        vectors, favour = np.vstack([vectors, longer]), np.repeat([2, 1], [len(vectors), len(longer)])

        def measure(chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return series.measure(partial(spontaneous_amplitudes, vectors=chosen, classes=classes), own)

        def moments(waves: np.ndarray) -> list[np.ndarray]:
            return [np.square(abs(waves.mean(axis=0))).sum(axis=1), waves.var(axis=0).sum(axis=1)]

        mean_square, variance = np.stack([moments(measure(vectors, own)) for own in rows], axis=1)
        power = mean_square + variance  # [control, vector]
        is_pinned = (mean_square > PINNED * variance).all(axis=0)  # as by sublattices that differ
        contrast = np.where(is_pinned, -1, np.ptp(power, axis=0))
        contrast[_is_shoulder(vectors, favour * contrast)] = -1  # of two neighbours, the short period is the likelier
        best = np.argsort(-contrast, kind="stable")[: np.clip(np.sum(contrast > 0), 1, CANDIDATES)]
        strong = best[contrast[best] >= min(contrast.max(), contrast.max() / 3)]
        waves = [measure(vectors[best], own) for own in rows]
        return cls(classes, vectors[best], rows, waves, _levels(power[:, strong].sum(axis=1)))

    def own_labels(self) -> np.ndarray:
        """0 for ordered, 1 for disordered and −1 for between, [snapshot]."""
        labels = np.select([self.levels > ORDERED, self.levels < DISORDERED], [0, 1], -1)
        return np.repeat(labels, [len(own) for own in self.rows])
