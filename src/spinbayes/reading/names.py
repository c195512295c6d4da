"""Control values in the names of files, folders and datasets, and in comments."""

import re
from pathlib import PurePath

from spinbayes.errors import UserError

_NUMBER = r"(?P<sign>[+-]?)(?P<value>(?:\d+(?:[.,p]\d+)?|\.\d+)(?:[eE][+-]?\d+)?)(?P<more>[_-]\d)?"
_TIME_STAMP = re.compile(r"\d{4}-?\d\d-?\d\dT\d\d")


def value_in(text: str, name: str, where: object, stated: bool = False) -> float | None:
    """From T=2.25, T2.25, T_2.25 or T2p25, for the `name` T. With `stated`, only from the first form."""
    pattern = rf"(?<![A-Za-z]){re.escape(name)}(?P<link>\s*=\s*|_)?{_NUMBER}"
    matches = list(re.finditer(pattern, _TIME_STAMP.sub(" ", text)))
    matches = [match for match in matches if "=" in (match["link"] or "")] or matches * (not stated)
    values = set()
    for match in matches:
        is_dashed = match["sign"] == "-" and not match["link"] and name != "T"  # no temperature is negative
        if is_dashed or (match["more"] and match["value"].isdigit()):
            doubt = "positive or negative" if is_dashed else "whole or a decimal"
            raise UserError(f"{where}: {match[0]}… may be {doubt}. Write it as {name}=2.0 or {name}=2.25.")
        sign = match["sign"] if match["link"] else ""
        values.add(float(sign + re.sub("[,p]", ".", match["value"])))
    if len(values) > 1:
        raise UserError(f"{where} gives several values of {name}. Keep one, written as {name}=2.25.")
    return values.pop() if values else None


def value_in_path(path: object, name: str) -> float | None:
    """In its last name, else in its folder's, else stated in that of a folder further up."""
    for depth, part in enumerate(reversed(PurePath(str(path)).parts)):
        if (value := value_in(part, name, path, stated=depth > 1)) is not None:
            return value
    return None
