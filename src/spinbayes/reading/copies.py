"""Rows that are copies of others, as when a file is joined twice. Chance and slow chains repeat states too."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MIN_DISTINCT = 20  # states whose counts share a factor; by chance that happens once in a million
STRETCH = 32  # changes of state
MIN_VARIETY = 12  # distinct states in a stretch, which makes its return by chance negligible


def copied_rows(*columns: np.ndarray) -> np.ndarray:
    """Marks the rows, [row], that repeat earlier ones in all the `columns`, each [row, ...], as chance would not."""
    rows = np.hstack([np.ascontiguousarray(own).reshape(len(own), -1).view(np.uint8) for own in columns])
    _, kinds, counts = np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return np.zeros(len(rows), bool)
    if len(counts) >= MIN_DISTINCT and (factor := np.gcd.reduce(counts)) > 1:
        order, occurrence = np.argsort(kinds, kind="stable"), np.empty(len(rows), int)
        occurrence[order] = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
        return occurrence >= counts[kinds] // factor
    is_change = np.diff(kinds, prepend=-1) != 0
    return _in_repeated_stretch(kinds[is_change])[is_change.cumsum() - 1]


def copies_warning(copies: np.ndarray, keep: str) -> str:
    return (
        f"{copies.sum():,} of the {len(copies):,} rows repeat earlier ones as chance would not. They were left out, "
        f"since copies make a result look surer than it is; {keep} uses them."
    )


def _in_repeated_stretch(kinds: np.ndarray) -> np.ndarray:
    if len(kinds) <= STRETCH:
        return np.zeros(len(kinds), bool)
    stretches = sliding_window_view(kinds, STRETCH)
    hashes = stretches @ np.random.default_rng(0).integers(2**63, size=STRETCH)
    is_repeat = np.ones(len(stretches), bool)
    is_repeat[np.unique(hashes, return_index=True)[1]] = False
    for starts in np.array_split(np.flatnonzero(is_repeat), 1 + len(kinds) // 2**16):
        is_repeat[starts] = np.count_nonzero(np.diff(np.sort(stretches[starts])), axis=1) + 1 >= MIN_VARIETY
    return np.convolve(is_repeat, np.ones(STRETCH)) > 0
