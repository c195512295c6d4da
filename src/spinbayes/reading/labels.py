"""From labels in any coding to phases."""

import numpy as np
import pandas as pd

from spinbayes.errors import UserError
from spinbayes.reading.coding import level_of, rising, spelt
from spinbayes.reading.layout import Layout
from spinbayes.reading.words import listed, option


def from_one_hot(labels: np.ndarray) -> np.ndarray:
    """[state, 2] or [2, state] → [state]. Anything else stays as it is."""
    for rows in (labels, labels.T):
        if rows.shape[1:] == (2,) and len(rows) > 2 and ((rows == (0, 1)).all(1) | (rows == (1, 0)).all(1)).all():
            return rows[:, 1]
    return labels


def as_phases(labels: list[np.ndarray], layout: Layout) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Each array as 0 for ordered and 1 for disordered, and the files' own two names if they are others."""
    words = {"ordered": 0.0, "disordered": 1.0}
    codes, distinct = pd.factorize(np.concatenate(labels))
    levels = [words.get(level, level) for level in distinct.tolist()]
    found, trained = rising(set(levels)), [level_of(name) for name in layout.label_names]
    if len(found) > 2:
        rarest = int(np.argmax(codes == np.bincount(codes[codes >= 0]).argmin()))
        raise UserError(
            f"expected two labels, for ordered and disordered, and data.labels has {listed(map(spelt, found))}. "
            f"The rarest is first in row {rarest} (counting from 0)."
        )
    pair = trained if set(found) <= set(trained) else [0.0, 1.0] if set(found) <= {0, 1} else found
    if layout.ordered_label is not None:
        ordered = words.get(level := level_of(layout.ordered_label), level)  # type: ignore[arg-type]
        if ordered not in pair and len(pair) > 1:
            raise UserError(f"data.ordered_label={layout.ordered_label} is neither of {listed(map(spelt, pair))}")
        pair = [ordered, *(level for level in pair if level != ordered)]
    elif len(pair) == 1:
        raise UserError(
            f"every label is {spelt(found[0])}. If that means ordered, set {option('ordered_label', spelt(found[0]))}; "
            "if not, set that option to the ordered phase's label."
        )
    numbers = np.array([*(pair.index(level) for level in levels), np.nan], float)[codes]
    names = tuple(map(spelt, pair)) if pair != [0, 1] and len(pair) == 2 else ()
    return np.split(numbers, np.cumsum([len(own) for own in labels])[:-1]), names
