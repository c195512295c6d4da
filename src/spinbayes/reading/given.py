"""Arrays that are handed over in Python, and not read from a file."""

from typing import Any

import numpy as np

from spinbayes.errors import UserError, one_line


def as_array(values: Any, what: str) -> np.ndarray:
    """From an array, a list, a DataFrame or a tensor of numbers."""
    if hasattr(values, "detach"):  # a tensor, known without importing torch
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() and values.itemsize < 4 else values
    if np.ma.is_masked(values):
        raise UserError(f"expected the {what} with no missing values, and some are masked")
    try:
        array = np.asarray(values)
        array = array.astype(float) if array.dtype == object else array  # as a DataFrame of mixed types gives
    except (TypeError, ValueError) as error:
        raise UserError(f"expected the {what} as an array of numbers: {one_line(error)}") from error
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "SU" else array.dtype
        raise UserError(f"expected the {what} as an array of real numbers, and got {kind}")
    return array


def as_spins(values: Any) -> np.ndarray:
    """±1, 0/1 or booleans in [state, ...] → int8 ±1, in the same shape."""
    array = as_array(values, "spins")
    if array.ndim < 2 or not array.size:
        raise UserError(
            f"expected spins of shape (states, spins) or (states, L, L), with a row for each, and got {array.shape}"
        )
    up = array == 1
    down = -1 if np.count_nonzero(array == -1) > np.count_nonzero(array == 0) else 0
    if not (valid := up | (array == down)).all():
        place = np.unravel_index(np.argmin(valid), array.shape)
        raise UserError(
            f"expected spins of ±1, of 0 and 1, or booleans, and got {array[place]:g} at {tuple(map(int, place))}"
            + (f" among {down} and 1" if array[place] in (-1, 0) else "")
        )
    spins = up.view(np.int8)
    spins *= 2
    spins -= 1
    return spins


def as_values(values: Any, kind: str, n_states: int) -> np.ndarray:
    """The "labels", "temperatures" or "energies" of the states, [state] or [state, 1] → float64 [state]."""
    array = as_array(values, kind)
    if array.shape not in ((n_states,), (n_states, 1)):
        raise UserError(f"expected {kind} of shape ({n_states},), one for each state, and got {array.shape}")
    array = array.astype(float).ravel()
    check_values(kind, array, kind)
    return array


def check_values(kind: str, values: np.ndarray, where: str, may_be_missing: bool = False) -> None:
    valid, expected = {
        "labels": (np.isin(values, (0, 1)), "0 (ordered) or 1 (disordered)"),
        "temperatures": (values > 0, "a positive temperature. A control value may have any sign: see data.control"),
        "energies": (True, "a finite energy"),
        "control": (True, "a finite control value"),
        "counts": ((values >= 0) & (values == values.round()), "a whole count"),
    }[kind]
    valid = valid & np.isfinite(values) | (may_be_missing & np.isnan(values))
    if not valid.all():
        row = int(np.argmin(valid))
        raise UserError(f"{where}, row {row} (counting from 0): {values[row]:g} is not {expected}")


def in_order(inputs: Any, columns: list[Any]) -> Any:
    """A DataFrame's `columns`, found by their names. Anything else stays as it is."""
    if not columns or not hasattr(inputs, "columns") or list(inputs.columns) == columns:
        return inputs
    if absent := [name for name in columns if name not in inputs.columns]:
        raise UserError(f"expected the columns that were fitted to, and this table lacks {absent[0]!r}")
    return inputs[columns]
