"""All the states that `data.path` names, joined into one collection for each size."""

import glob
import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.arrays import BINARY
from spinbayes.reading.given import check_values
from spinbayes.reading.states import Layout, States, read_column, read_states
from spinbayes.storage import exists

_SUFFIXES = (*BINARY, ".txt", ".dat", ".csv", ".tsv", ".out", ".gz")
_TEMPERATURE = re.compile(r"(?<![A-Za-z])T[=_]?(\d+(?:[.,p]\d+)?(?:e-?\d+)?)([_-]\d)?")


def find_files(pattern: str, besides: list[Path]) -> tuple[list[Path], list[str]]:
    """The files of a path, folder or glob in natural order (2 before 10), and a note on any that were passed over."""
    path = Path(pattern).expanduser()
    if path.is_file():
        return [path], []
    matches = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = [file for file in matches if not file.name.startswith(".") and not any(map(file.samefile, besides))]
    found.sort(key=lambda file: [float(p) if k % 2 else p for k, p in enumerate(re.split(r"(\d+\.?\d*)", str(file)))])

    def is_data(file: Path) -> bool:
        known = file.suffix.lower() in _SUFFIXES or bool(re.fullmatch(r"\.\d+", file.suffix))
        return file.is_file() and (not path.is_dir() or (known and file.stem.lower() != "readme"))

    files, skipped = [file for file in found if is_data(file)], [file.name for file in found if not is_data(file)]
    if not files:
        hint = f" It holds {', '.join(skipped[:5])}." if skipped else "" if exists(path) else " Nothing has that name."
        raise UserError(f"data.path={pattern} names no data file.{hint}")
    return files, [f"Passed over in {pattern}: {', '.join(skipped)}."] if skipped else []


def temperature_in_name(path: Path) -> float | None:
    """From T=2.25, T2.25, T_2.25 or T2p25 in the file's name, or else in its folder's."""
    match = _TEMPERATURE.search(path.name) or _TEMPERATURE.search(path.parent.name)
    if match and match[2] and match[1].isdigit():
        raise UserError(f"{path}: {match[0]}… may be a whole or a decimal temperature. Write it as T=2.0 or T=2.25.")
    return float(re.sub("[,p]", ".", match[1])) if match else None


def read_collections(
    pattern: str,
    sources: dict[str, str],
    spins: str | None = None,
    ignore: tuple[str, ...] = (),
    size: int | None = None,
    square: bool | None = False,
) -> list[States]:
    """`sources` gives the labels, temperatures or energies, each a file or a name inside the states' files.

    `square` gives each state the shape L × L. None does so only where the file allows it.
    """
    side_files = {kind: Path(name).expanduser() for kind, name in sources.items() if Path(name).expanduser().is_file()}
    layout = Layout({kind: name for kind, name in sources.items() if kind not in side_files}, spins, ignore, size)
    files, notes = find_files(pattern, list(side_files.values()))
    parts = [read_states(file, layout) for file in files]
    for file, part in zip(files, parts, strict=True):
        for kind, values in part.values.items():
            check_values(kind, values, len(part), f"{file}: {sources[kind]}")
        if square or (square is None and (size or _could_be_square(part))):
            _make_square(part, file, size)

    if "temperatures" not in sources:
        named = [temperature_in_name(file) for file in files]
        if None in named and any(named):
            raise UserError(f"{files[named.index(None)]} has no temperature in its name, and the other files do")
        for file, part, temperature in zip(files, parts, named, strict=True):
            if temperature is not None:
                part.values["temperatures"] = np.full(len(part), temperature)
                check_values("temperatures", part.values["temperatures"], len(part), str(file))
    ends = np.cumsum([len(part) for part in parts])
    for kind, file in side_files.items():
        values = read_column(file, kind)
        check_values(kind, values, ends[-1], str(file))
        for part, own in zip(parts, np.split(values, ends[:-1]), strict=True):
            part.values[kind] = own
        if len(files) > 1:
            notes.append(f"{file.name} was matched to the files in this order: {', '.join(f.name for f in files)}.")

    by_size = defaultdict(list)
    for part in parts:
        by_size[part.n_spins].append(part)
    return [_join(by_size[n_spins], notes) for n_spins in sorted(by_size)]


def _join(parts: list[States], notes: list[str]) -> States:
    values = {kind: np.concatenate([part.values[kind] for part in parts]) for kind in parts[0].values}
    bits = np.concatenate([part.bits for part in parts])
    return States(bits, parts[0].shape, values, notes + [note for part in parts for note in part.notes])


def _could_be_square(states: States) -> bool:
    """Whether each row, or else the whole file, holds a square number of spins."""
    is_one_state = len(states) == states.n_spins and not states.values
    return len(states.shape) == 1 and (math.isqrt(states.n_spins) ** 2 == states.n_spins or is_one_state)


def _make_square(states: States, file: Path, size: int | None) -> None:
    """Give each state the shape L × L."""
    n_states, n_spins = len(states), states.n_spins
    side, flat = math.isqrt(n_spins), len(states.shape) == 1
    if flat and not size and n_states == n_spins and not states.values:
        if side**2 == n_spins:
            raise UserError(
                f"{file} may be one {n_spins} × {n_spins} state or {n_states} states of {side} × {side}. "
                f"Say which with data.size={n_spins} or data.size={side}."
            )
        states.bits = np.packbits(np.unpackbits(states.bits, axis=1, count=n_spins))[None]
        states.shape = (n_spins, n_spins)
        return
    if side**2 != n_spins or not (flat or states.shape == (side, side)) or size not in (None, side):
        found = " × ".join(map(str, states.shape))
        hint = f" If each state takes {n_spins} rows, set data.size={n_spins}." if flat and not size else ""
        raise UserError(f"{file} has states of {found} spins, which is not {size or 'L'} × {size or 'L'}.{hint}")
    states.shape = (side, side)
