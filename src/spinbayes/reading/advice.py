"""What to do about a value that is no spin. Leaving a column out is advised only where that cannot bias a fit."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.coding import TooManyValues, level_of, rising, spelt
from spinbayes.reading.layout import MAX_STATES
from spinbayes.reading.states import Level
from spinbayes.reading.words import listed, option

COUNTS_MATTER = "without their counts the rows give wrong couplings"

# From a row and a column of the file to their place, and to the column's name if options can refer to it.
type Locate = Callable[[int, int], tuple[str, str | None]]


def not_a_spin(
    place: str, value: Level, usual: Sequence[Level], column: Sequence[Level | None], name: str | None
) -> UserError:
    """`column` holds some of the values beside it, and `usual` those of the other sites."""
    others = " and ".join(map(spelt, usual)) if len(usual) < 3 else listed(map(spelt, usual), MAX_STATES)
    start = f"{place}: {spelt(value)} is not a spin; the others are {others}."
    if isinstance(value, str) and level_of(value.strip("[]{}();,'\" ") or "_") in usual:
        return UserError(f"{start} Remove the marks around the spins, and put each state on one line.")
    if name and not (len(usual) > 1 and set(usual) <= set(column)):
        return UserError(f"{start} {advice_on_column(name, [own for own in column if own is not None])}")
    return UserError(
        f"{start} Correct it, or set {option('na_values', [spelt(value)])} if it marks a missing value. "
        "If a site has more states, set data.q."
    )


def advice_on_column(name: str, column: list[Level]) -> str:
    def use(kind: str) -> str:
        return option(kind, name)

    leave_out, n_values = option("ignore", [name]), len(set(column))
    labels = f"If it is the phase, set {use('labels')}. " * (n_values == 2)
    if any(isinstance(value, str) for value in column):
        return f"{labels}If it only describes the rows, set {leave_out}."
    numbers = np.array(column, float)
    is_whole = not (numbers % 1).any()
    if is_whole and numbers.min() >= 0 and n_values > 1 and not (np.diff(numbers) > 0).all():
        return (
            f"{labels}If it says how often each row was seen, set {use('counts')}: {COUNTS_MATTER}. "
            f"If it was scanned, set {use('control')}."
        )
    scanned = f"{use('temperatures')} or {use('control')}" if numbers.min() > 0 else use("control")
    energies = f"If it is the energy, set {use('energies')}. " * (n_values > 1)
    return f"{labels}{energies}If it was set in the experiment, use {scanned}. If it is none of these, {leave_out}."


def too_many_values(error: TooManyValues, locate: Locate) -> UserError:
    """Blames the most varied column."""
    sample = error.sample[: max(1, 2**20 // error.sample.shape[1])]
    columns: list[list[Any]] = [[None if own != own else own for own in column] for column in sample.T.tolist()]
    variety = np.array([len(set(column) - {None}) for column in columns])
    quiet = Counter(own for k in np.flatnonzero(variety <= np.median(variety)) for own in columns[k] if own is not None)
    worst = int(variety.argmax())
    strays = [row for row, own in enumerate(columns[worst]) if own is not None and own not in quiet]
    if len(quiet) > MAX_STATES or not strays:
        examples = listed(map(spelt, list(quiet)[:3]))
        return UserError(
            f"{locate(error.start, worst)[0]}: there are over {MAX_STATES} different values ({examples} and others), "
            "so these are no spins. Turn measurements into two states first, and save pictures without smoothing."
        )
    place, name = locate(error.start + strays[0], worst)
    return not_a_spin(place, columns[worst][strays[0]], rising(quiet), columns[worst], name)
