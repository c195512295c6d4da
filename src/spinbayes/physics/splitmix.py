"""A random generator small enough to inline in a numba loop. It has no state, so threads cannot matter."""

import numba
import numpy as np


@numba.njit(inline="always")
def random_bits(seed: np.uint64, position: int) -> np.uint64:
    """The 64 bits at `position`, from 0, of SplitMix64's stream (Steele, Lea and Flood, 2014)."""
    bits = seed + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
