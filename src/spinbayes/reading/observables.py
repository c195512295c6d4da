"""A table of observables by size and control value, as people keep in place of snapshots."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.cells import STRAY_REMEDY, Cells, read_cells
from spinbayes.reading.layout import Dialect
from spinbayes.reading.words import listed

Kind = Literal["value", "cumulant", "order", "susceptibility"]
Role = Literal["size", "control", "temperature", Kind, "error", "ignore"]

_USUAL: tuple[Role, ...] = ("size", "control", "value", "error")
_NAMES: dict[Role, str] = {  # of columns, in lower case
    "error": r".*(err|std|sigma|uncertainty).*|.*_(sd|se)|sd|se|d_?(u_?4?|m|chi|q|g)",
    "size": r"l|size|length",
    "temperature": r"t|temp|temperature",
    "control": r"control|beta|β|1/t",
    "cumulant": r".*(binder|cumulant).*|u_?[4l]?|(xi|ξ)(/|_over_)l",
    "order": r"order|\W*(abs_?)?(m|mag|magneti[sz]ation)(_?abs)?\W*",
    "susceptibility": r"chi|χ|susc\w*",
    "value": r"value",
}
_ADVICE = (
    "Name each in data.columns, as in data.columns=[size,control,value,error]. An observable is cumulant, order, "
    "susceptibility or value, and its error follows it; ignore leaves a column out."
)


class Measurements(NamedTuple):
    """Each array is [row]. A value is NaN where it is missing."""

    sizes: np.ndarray
    controls: np.ndarray
    values: dict[str, np.ndarray]  # by kind
    errors: dict[str, np.ndarray]  # of those that have them
    is_thermal: bool
    notes: list[str]


def _roles(names: Sequence[str], source: str) -> list[Role]:
    """By the header or, where that says too little, in the usual order."""
    found = [
        next((role for role in _NAMES if re.fullmatch(_NAMES[role], name.strip().lower())), None) for name in names
    ]
    if all(found):
        return [role for role in found if role]
    agrees = all(
        role in (None, usual) or (usual in ("control", "value") and role not in _USUAL)
        for role, usual in zip(found, _USUAL, strict=False)
    )
    if len(names) in (3, 4) and agrees:
        return [role or usual for role, usual in zip(found, _USUAL, strict=False)]
    raise UserError(f"{source} has the columns {listed(names)}, whose meaning is not plain. {_ADVICE}")


def measurements_in(cells: Cells, roles: Sequence[Role] | None) -> Measurements:
    names, notes = [str(name) for name in cells.frame.columns], list(cells.notes)
    cells.frame.columns = names
    if roles is None:
        roles = _roles(names, cells.source)
        notes.append(f"The columns were taken as data.columns=[{','.join(roles)}].")
    if len(roles) != len(names):
        raise UserError(f"{cells.source} has {len(names)} columns, and data.columns names {len(roles)}. {_ADVICE}")
    columns: dict[str, str] = {}
    for name, role in ((name, role) for name, role in zip(names, roles, strict=True) if role != "ignore"):
        key = (
            "control"
            if role == "temperature"
            else f"error of {next(reversed(columns), '')}"
            if role == "error"
            else role
        )
        if key in columns or (role == "error" and key.removeprefix("error of ") not in get_args(Kind)):
            raise UserError(f"{cells.source}: the column {name!r} cannot be another {role}. {_ADVICE}")
        columns[key] = name
    kinds = [kind for kind in get_args(Kind) if kind in columns]
    if not (kinds and {"size", "control"} <= columns.keys()):
        raise UserError(f"a scaling fit needs a size, a control and an observable from {cells.source}. {_ADVICE}")
    numbers = {key: cells.only_numbers(name, STRAY_REMEDY) for key, name in columns.items()}

    def require(key: str, is_valid: np.ndarray, expected: str) -> None:
        if not is_valid.all():
            found = numbers[key][is_valid.argmin()]
            raise UserError(f"{cells.where(~is_valid, columns[key])}: expected {expected}, and got {found:g}")

    require("size", numbers["size"] >= 2, "a lattice's side L. Check data.columns")
    require("control", np.isfinite(numbers["control"]), "a control value")
    errors = {kind: numbers[key] for kind in kinds if (key := f"error of {kind}") in numbers}
    for kind, own in errors.items():
        require(f"error of {kind}", (own >= 0) | np.isnan(numbers[kind]), "an error that is not negative")
    for kind in {"order", "susceptibility"}.intersection(kinds):
        require(kind, ~(numbers[kind] < 0), f"a positive {kind}, from the order parameter's absolute value")
        numbers[kind] = np.where(numbers[kind] > 0, numbers[kind], np.nan)  # a frozen run, which has no logarithm
    values = {kind: numbers[kind] for kind in kinds}
    return Measurements(numbers["size"], numbers["control"], values, errors, "temperature" in roles, notes)


def read_measurements(path: Path, roles: Sequence[Role] | None, dialect: Dialect) -> Measurements:
    return measurements_in(read_cells(path, (), dialect), roles)
