"""Control values in the names of files, folders and datasets, and in comments."""

import re
from pathlib import PurePath

from spinbayes.errors import UserError

_NUMBER = r"(?P<sign>[+-]?)(?P<value>(?:\d+(?:[.,p]\d+)?|\.\d+)(?:[eE][+-]?\d+|[dD][+-]\d+)?)(?P<more>[_-]\d)?"
SCANNED = re.compile(r"T|k_?B?T|[Tt]emp(erature)?s?|[Bb]etas?")  # names of what sets the temperature
_SETTING = re.compile(rf"(?<![A-Za-z])(?P<name>{SCANNED.pattern}|h|field)(?:=|_?(?=-?\d+[.p]\d)){_NUMBER}")
_TIME_STAMP = re.compile(r"\d{4}-?\d\d-?\d\dT\d\d")


def value_in(text: str, name: str, where: object, stated: bool = False) -> float | None:
    """From T=2.25, T2.25, T_2.25 or T2p25, for the `name` T. With `stated`, not from the likes of T4."""
    pattern = rf"(?<![A-Za-z]){re.escape(name)}(?P<link>\s*=\s*|_)?{_NUMBER}"
    matches = list(re.finditer(pattern, _TIME_STAMP.sub(" ", text)))
    bare = [
        match for match in matches if ("." in match["value"] or not stated) and (match["value"], name) != ("0", "T")
    ]
    matches = [match for match in matches if "=" in (match["link"] or "")] or bare
    values = set()
    for match in matches:
        is_dashed = match["sign"] == "-" and not match["link"] and name != "T"  # no temperature is negative
        if is_dashed or (match["more"] and match["value"].isdigit()):
            doubt = "positive or negative" if is_dashed else "whole or a decimal"
            raise UserError(f"{where}: {match[0]}… may be {doubt}. Write it as {name}=2.0 or {name}=2.25.")
        sign = match["sign"] if match["link"] else ""
        values.add(float(sign + re.sub("[,p]", ".", match["value"]).lower().replace("d", "e")))
    if len(values) > 1:
        raise UserError(f"{where} gives several values of {name}. Keep one, written as {name}=2.25.")
    return values.pop() if values else None


def value_in_path(path: object, name: str) -> float | None:
    """In its last name or its folder's, where T=2 comes before T1000; else in that of a folder further up."""
    parts = PurePath(str(path)).parts[::-1]
    for depth, part in sorted(enumerate(parts), key=lambda own: own[0] > 1 or f"{name}=" not in own[1]):
        if (value := value_in(part, name, path, stated=depth > 1 and not part.endswith(".zip"))) is not None:
            return value
    return None


def size_in(path: object) -> int | None:
    """From the last L=16, L_16 or L16."""
    found = re.findall(r"(?<![A-Za-z])L[=_]?(\d+)", str(path))
    return int(found[-1]) if found else None


def settings_in(path: object) -> dict[str, set[object]]:
    """Such as beta=0.4 or h_0.5, as they are spelt."""
    return {match["name"]: {match["sign"] + match["value"]} for match in _SETTING.finditer(str(path))}
