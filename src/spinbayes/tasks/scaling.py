"""The scaling fit of a table of observables: `fit_scaling` and `data.task=scaling`. No torch."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt
from threadpoolctl import threadpool_limits

from spinbayes.errors import UserError
from spinbayes.reading.cells import Cells
from spinbayes.reading.given import as_array
from spinbayes.reading.layout import Dialect, Text
from spinbayes.reading.observables import Measurements, Role, measurements_in, read_measurements
from spinbayes.tasks.results import Results
from spinbayes.tasks.snapshots import as_arguments, naming_arguments
from spinbayes.tasks.transition_result import Transition
from spinbayes.transitions.tables import judge_table
from spinbayes.transitions.verdict import spell_sizes
from spinbayes.validation import checked


def _fit(table: Measurements, between: tuple[float, float] | None, seed: int) -> Transition:
    with threadpool_limits(1, "blas"):
        found = Transition(judge_table(table, between, np.random.default_rng(seed)), is_thermal=table.is_thermal)
    found.notes = [f"Read {len(table.sizes):,} rows at {spell_sizes(np.unique(table.sizes))}.", *table.notes]
    return found


@checked
def fit_scaling(
    table: Any,
    control: Any = None,
    value: Any = None,
    error: Any = None,
    /,
    *,
    columns: list[Role] | None = None,
    between: tuple[float, float] | None = None,
    seed: NonNegativeInt = 0,
    **options: Any,
) -> Transition:
    """The critical point and its exponents, from observables that were measured at several sizes.

    Args:
        table: a file, a DataFrame or an array, with a row for each size and control value. Or give the sizes here,
            followed by the control values, the observable and its errors, each [row].
        columns: what each is: "size", "control" or "temperature", an observable with its "error" after it, or "ignore".
            An observable is "cumulant" (any ratio that crosses), "order", "susceptibility", or "value" for any other,
            whose power of L is fitted if it has one. By default the header says, or they are size, control,
            value and error.
        between: the range of the control to use.
        seed: of the posterior's draws.
        na_values, decimal, charset, sheet, header, skip_lines: how a file was saved, as in `read_snapshots`.

    >>> sizes, controls = (own.ravel() for own in np.meshgrid([8, 16, 32], np.linspace(1.8, 2.2, 15)))
    >>> values = np.tanh((controls - 2) * sizes / 2) + np.random.default_rng(0).normal(0, 0.01, 45)
    >>> found = fit_scaling(sizes, controls, values, np.full(45, 0.01))
    >>> found.kind, round(found.tc.mean, 1), round(found.nu.mean)
    ('continuous', 2.0, 1)
    """
    with naming_arguments():
        if isinstance(table, str | PathLike):
            measurements = read_measurements(Path(table), columns, Dialect(**options))
        else:
            measurements = measurements_in(Cells.from_frame(_frame(table, control, value, error)), columns)
        found = _fit(measurements, between, seed)
    found.notes = list(map(as_arguments, found.notes))
    return found


def _frame(table: Any, *others: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame | dict):
        return pd.DataFrame(table)
    if others[0] is None:
        array = as_array(table, "table")
        if array.ndim != 2:
            raise UserError(f"expected a table of shape (rows, columns), and got {array.shape}")
        return pd.DataFrame(array)
    given = zip(("size", "control", "value", "error"), (table, *others), strict=True)
    arrays = {name: as_array(own, name) for name, own in given if own is not None}
    if len({own.shape for own in arrays.values()}) > 1 or arrays["size"].ndim != 1:
        raise UserError(f"expected arrays of one length, and got {[own.shape for own in arrays.values()]}")
    return pd.DataFrame(arrays)


@checked
def report_scaling(path: Text, columns: list[Role] | None, seed: NonNegativeInt, **options: Any) -> Results:
    """From the options of `data=files`."""
    dialect = Dialect(**{name: options[name] for name in Dialect.__dataclass_fields__})
    found = _fit(read_measurements(Path(path), columns, dialect), None, seed)
    read, found.notes = found.notes, []
    results = found.results()
    results.read = read
    return results
