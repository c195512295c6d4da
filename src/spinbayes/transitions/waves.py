"""Snapshots as the amplitudes of plane waves. Order with a period of up to six sites shows at one of their vectors."""

from fractions import Fraction
from itertools import product

import numpy as np
from scipy.linalg import helmert

MAX_PERIOD = 6
FREQUENCIES = sorted({Fraction(turns, period) for period in range(1, MAX_PERIOD + 1) for turns in range(period)})


def all_wave_vectors(dimension: int) -> np.ndarray:
    """In turns per site, [vector, axis], with zero first. Of k and −k, which say the same, only one is listed."""
    vectors = product(FREQUENCIES, repeat=dimension)
    return np.array([vector for vector in vectors if vector <= tuple(-own % 1 for own in vector)], float)


def state_vectors(q: int) -> np.ndarray:
    """[state, channel]: q unit vectors at equal angles. Those of two states are −1 and +1."""
    return -helmert(q).T * np.sqrt(q / (q - 1))


def is_real(vectors: np.ndarray) -> np.ndarray:
    """Whether k is the same as −k, [vector]."""
    return (2 * vectors % 1 == 0).all(axis=1)


def _transform(fields: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Σ field(r) exp(−2πi k·r), one axis at a time: float32 [field, *shape] → [field, vector]."""
    picks: list[np.ndarray] = []
    for axis in reversed(range(vectors.shape[1])):
        frequencies, pick = np.unique(vectors[:, axis], return_inverse=True)
        phases = np.exp(-2j * np.pi * np.outer(np.arange(fields.shape[-1]), frequencies)).astype(np.complex64)
        rows = fields.reshape(-1, fields.shape[-1])
        sums = rows @ phases if np.iscomplexobj(rows) else (rows @ phases.view(np.float32)).view(np.complex64)
        fields = np.moveaxis(sums.reshape(*fields.shape[:-1], -1), -1, 1)
        picks.insert(0, pick)
    return np.moveaxis(fields, 0, -1)[tuple(picks)].T


def amplitudes(codes: np.ndarray, q: int, vectors: np.ndarray) -> np.ndarray:
    """[snapshot, *shape] of states from 0, where q marks a missing site, → complex [snapshot, vector, channel].

    Their squares add up to at most 1.
    """
    with_zero = np.vstack([np.zeros(vectors.shape[1]), vectors])
    is_present = codes < q if codes.max() >= q else np.ones((1, *codes.shape[1:]), bool)
    present = _transform(is_present.astype(np.float32), with_zero)[..., None]
    others = np.stack([_transform((codes == state).astype(np.float32), with_zero) for state in range(1, q)], axis=2)
    count, states = np.maximum(present[:, :1].real, 1), state_vectors(q).astype(np.float32)
    waves = (present * states[0] + others @ (states[1:] - states[0])) / count
    # The mean would leak into waves that do not fit the lattice, and through missing sites.
    waves = waves[:, 1:] - vectors.any(axis=1)[:, None] * waves[:, :1] * present[:, 1:] / count
    return waves * np.where(is_real(vectors), 1, np.sqrt(2)).astype(np.float32)[:, None]


def power_matrices(waves: np.ndarray) -> np.ndarray:
    """The mean products of amplitudes: [snapshot, vector, channel] → [vector, channel, channel]."""
    return np.einsum("nka,nkb->kab", waves, waves.conj()).real / len(waves)


def spell_wave_vector(vector: np.ndarray) -> str:
    """In radians per site, such as (π, 0) or (2π/3, −2π/3)."""

    def spell(turns: float) -> str:
        share = Fraction(2 * turns - 2 * (turns > 0.5)).limit_denominator(64)
        multiple = {1: "", -1: "−"}.get(share.numerator, str(share.numerator).replace("-", "−"))
        return f"{multiple}π" + f"/{share.denominator}" * (share.denominator > 1) if share else "0"

    return f"({', '.join(map(spell, vector))})"
