"""A random generator small enough to inline in a numba loop. Its caller owns the state, so threads cannot matter."""

import numba
import numpy as np


@numba.njit(inline="always")
def next_random(counter: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64 (Steele, Lea and Flood, 2014): the next counter, and 64 random bits."""
    counter += np.uint64(0x9E3779B97F4A7C15)
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return counter, bits ^ (bits >> np.uint64(31))
