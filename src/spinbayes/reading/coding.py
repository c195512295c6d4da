"""From the values that sites take in a file to small whole numbers."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from spinbayes.limits import require_memory
from spinbayes.reading.cells import tidied
from spinbayes.reading.layout import MAX_STATES
from spinbayes.reading.states import Level
from spinbayes.reading.words import KNOWN_WORDS, PAIRS, is_number

UP = {up for _, up in PAIRS}

_VALUES_PER_CHUNK = 2**22


@dataclass
class Coded:
    levels: list[Level | None]  # in the order in which they were met; None is a missing value
    codes: np.ndarray  # uint8, into `levels`


class TooManyValues(Exception):
    """More than a site can take. `sample` is [row, column], of levels, from the row `start`."""

    def __init__(self, sample: np.ndarray, start: int) -> None:
        self.sample, self.start = sample, start


@lru_cache(maxsize=1_024)
def level_of(word: str, missing: tuple[str, ...] = ()) -> Level | None:
    """The same for every spelling of a value."""
    word = tidied(np.array([word], object), missing)[0].replace("−", "-")
    if word in ("True", "False"):
        return float(word == "True")
    if is_number(word):
        try:
            return float(word.replace(",", ".").lower().replace("d", "e")) + 0.0
        except ValueError:
            return word
    return word.lower() if word.lower() in KNOWN_WORDS else word or None


def spelt(level: Level | None) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)[:30]


def rising(levels: Iterable[Level]) -> list[Level]:
    """Numbers by their size, and then words alphabetically, with any that means up at the end."""
    return sorted(levels, key=lambda level: (isinstance(level, str), isinstance(level, str) and level in UP, level))


def code_array(array: Any, missing: Collection[str], what: str) -> Coded:
    """Of numbers, in anything that can be sliced along its first axis. It is read a chunk at a time."""
    if isinstance(array, np.ndarray) and array.ndim > 2 and np.isfortran(array):
        coded = code_array(array.T, missing, what)
        return Coded(coded.levels, coded.codes.T)
    size = math.prod(array.shape)
    require_memory(2.2 * size, f"the {size:,} spins of {what}", "Split them into several files.")
    codes, values = np.zeros(array.shape, np.uint8), list[Any]()
    step = max(1, _VALUES_PER_CHUNK * len(codes) // size)
    for start in range(0, len(codes), step):
        chunk, found = np.asarray(array[start : start + step]), codes[start : start + step]
        is_known, code = np.zeros(chunk.shape, bool), 0
        while code < len(values) or not is_known.all():
            if code == len(values):
                if code > MAX_STATES:
                    raise TooManyValues(chunk.reshape(len(chunk), -1).astype(float), start)
                values.append(chunk.flat[is_known.argmin()])
            same = chunk == values[code] if values[code] == values[code] else np.isnan(chunk)
            found += same.view(np.uint8) * np.uint8(code)
            is_known |= same
            code += 1
    gaps = [gap for word in missing if isinstance(gap := level_of(word), float)]

    def level(value: float) -> Level | None:
        is_gap = math.isnan(value) or any(math.isclose(value, gap, rel_tol=1e-5) for gap in gaps)  # as it is printed
        return None if is_gap else value + 0.0

    return Coded([level(float(value)) for value in values], codes)


def code_words(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], n_rows: int, level: Callable[[str], Level | None]
) -> Coded:
    """Of blocks of rows, each as words and as [row, column] into those."""
    known: dict[Level | None, int] = {}
    codes, start = None, 0
    for words, own in blocks:
        is_used = np.zeros(len(words), bool)
        is_used[own] = True
        levels = np.full(len(words), None, object)
        levels[is_used] = list(map(level, words[is_used]))
        recoding = np.zeros(len(words), int)
        recoding[is_used] = [known.setdefault(value, len(known)) for value in levels[is_used]]
        if len(known) > MAX_STATES + 1:
            raise TooManyValues(levels[own], start)
        codes = np.empty((n_rows, own.shape[1]), np.uint8) if codes is None else codes
        codes[start : start + len(own)] = recoding.astype(np.uint8)[own]
        start += len(own)
    assert codes is not None
    return Coded(list(known), codes)
