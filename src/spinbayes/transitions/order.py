"""Order parameters: the one that a network has learned, in a form that can be read, and those that users give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.given import as_array
from spinbayes.transitions.survey import Survey, spontaneous_amplitudes
from spinbayes.transitions.waves import is_real, power_matrices, spell_wave_vector, state_vectors

MIN_SHARE = 0.08  # of the strongest component's power
MIN_LEVEL = 0.05  # of order, in a run that shows which components matter


class OrderParameter(Protocol):
    """`str` describes it."""

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """Its size: [snapshot, *shape] → [snapshot, variant]. Variants after the first are posterior draws."""


@dataclass(frozen=True)
class WaveOrder:
    """The length of a few waves' amplitudes, each projected on some patterns of the states."""

    vectors: np.ndarray  # in turns per site, [vector, axis]
    projectors: np.ndarray  # [variant, vector, channel, channel]
    classes: np.ndarray  # of `equivalent_states`

    @classmethod
    def at(cls, vectors: np.ndarray, q: int) -> Self:
        """With every pattern."""
        return cls(vectors % 1, np.tile(np.eye(q - 1), (1, len(vectors), 1, 1)), np.zeros(q, int))

    @classmethod
    def learned(cls, survey: Survey, weightings: np.ndarray) -> Self:
        """From what a network multiplies the amplitudes by, [variant, vector, channel, channel].

        It keeps the components that carry the network's output, and gives them equal weights. Components that a
        symmetry relates must count alike, or the result would depend on which of them a chain has picked.
        """
        powers, mean = np.array([power_matrices(own) for own in survey.waves]), weightings[0]
        outputs = np.einsum("kab,nkbc,kac->n", mean, powers, mean) + 1e-12
        shares = np.where(survey.levels >= min(MIN_LEVEL, survey.levels.max()), 1 / outputs, 0)
        power = np.tensordot(shares, powers - powers[survey.levels.argmin()], 1)  # above the noise of disorder
        strengths, directions = np.linalg.eigh(weightings @ power @ weightings.mT)
        is_kept = strengths[0] >= min(MIN_SHARE * strengths[0].max(), strengths[0].max())  # [vector, component]
        patterns = np.linalg.solve(weightings, directions).mT * is_kept[..., None]
        projectors = (np.linalg.pinv(patterns) @ patterns)[:, is_kept.any(axis=1)]
        is_certain = np.allclose(projectors, projectors[0], atol=1e-6)
        return cls(survey.vectors[is_kept.any(axis=1)], projectors[: 1 if is_certain else None], survey.classes)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        waves = spontaneous_amplitudes(codes, self.vectors, self.classes)
        projected = waves.swapaxes(0, 1) @ self.projectors.astype(np.float32)  # [variant, vector, snapshot, channel]
        return np.sqrt(np.square(abs(projected)).sum(axis=(1, 3))).T

    @property
    def ranks(self) -> np.ndarray:
        """[vector]."""
        return np.rint(self.projectors[0].trace(axis1=1, axis2=2)).astype(int)

    @property
    def n_components(self) -> int:
        return int(self.ranks @ np.where(is_real(self.vectors), 1, 2))

    def state_overlaps(self) -> np.ndarray:
        """How alike each wave counts two states, from −1 to 1: [vector, state, state]."""
        states = state_vectors(len(self.classes))
        overlaps = states @ self.projectors[0] @ states.T
        return overlaps / overlaps.max(axis=(1, 2), keepdims=True)

    def __str__(self) -> str:
        def named(vector: np.ndarray, rank: int, overlaps: np.ndarray) -> str:
            weights = overlaps[len(overlaps) - 1 - overlaps.diagonal().round(2)[::-1].argmax()]
            counted = ", ".join(f"{round(weight, 2) + 0:g}" for weight in weights)
            pattern = f" that counts the states as {counted}" if rank == 1 < len(weights) - 1 else ""
            return f"{_wave_name(vector)} at k = {spell_wave_vector(vector)}{pattern}"

        waves = " and ".join(map(named, self.vectors, self.ranks, self.state_overlaps(), strict=True))
        return f"{waves}, with {self.n_components} component{'s' * (self.n_components > 1)}"


def _wave_name(vector: np.ndarray) -> str:
    if not vector.any():
        return "uniform order"
    if (vector == 0.5).all():
        return "a checkerboard" if len(vector) > 1 else "alternation"
    return "stripes" if np.count_nonzero(vector) == 1 < len(vector) else "a wave"


@dataclass(frozen=True)
class GivenOrder:
    """A user's function of the states as `Snapshots.spins` has them, giving [snapshot] or [snapshot, component]."""

    function: Callable[[np.ndarray], Any]
    q: int

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        states = 2 * codes.view(np.int8) - 1 if self.q == 2 else codes.view(np.int8)
        values = self.function(np.ma.masked_array(states, codes == self.q) if codes.max() == self.q else states)
        values = as_array(abs(values) if np.iscomplexobj(values) else values, "order parameter")
        if values.shape[:1] != codes.shape[:1] or not np.isfinite(values).all():
            raise UserError(
                f"expected the order parameter as finite numbers, ({len(codes)},) or ({len(codes)}, components) for "
                f"states of shape {codes.shape}, and got {values.shape}"
            )
        return np.linalg.norm(values.reshape(len(codes), 1, -1).astype(float), axis=2)

    def __str__(self) -> str:
        return "the function that was given"
