"""Seeded splits of rows that are independent of each other."""

from typing import Annotated

import numpy as np
from pydantic import Field

from spinbayes.data.meaning import RARE
from spinbayes.errors import UserError
from spinbayes.reading.words import listed

Share = Annotated[float, Field(gt=0, lt=0.5)]

MAX_CLASSES = 1_000


def split_rows(labels: np.ndarray, test_share: float, val_share: float, seed: int) -> dict[str, np.ndarray]:
    """The rows of each split, in order. Each label has its share of each split, and at least one training row.

    scikit-learn's stratified split refuses a class of one row, and a split with fewer rows than there are classes.
    """
    generator = np.random.default_rng(seed)
    order = np.lexsort([generator.random(len(labels)), labels])
    spare = np.delete(order, np.unique(labels[order], return_index=True)[1])
    rows = {}
    for name, share in {"test": test_share, "val": val_share}.items():
        count = round(share * len(labels))
        if not 0 < count < len(spare):
            raise UserError(
                f"{len(labels):,} rows are too few for data.test_share={test_share:g} and data.val_share={val_share:g}"
            )
        evenly = ((np.arange(count) + generator.random()) * len(spare) / count).astype(int)
        rows[name], spare = np.sort(spare[evenly]), np.delete(spare, evenly)
    return {"train": np.setdiff1d(order, np.concatenate(list(rows.values())))} | rows


def describe_split(rows: dict[str, np.ndarray]) -> str:
    return f"{len(rows['train']):,} for training, {len(rows['val']):,} for validation and {len(rows['test']):,} to test"


def describe_classes(classes: tuple[str, ...], labels: np.ndarray) -> str:
    counts = np.bincount(labels, minlength=len(classes))
    rare = [name for name, count in zip(classes, counts, strict=True) if count < RARE]
    each = listed((f"{label} = {name[:25]} ({counts[label]:,})" for label, name in enumerate(classes)), 20)
    return f"{len(classes)} classes: {each}." + (f" Too rare to learn or to score: {listed(rare)}." if rare else "")
