"""The states of one file or dataset, before they are joined with others."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.advice import Locate
from spinbayes.reading.axes import Arrangement
from spinbayes.reading.coding import Coded, rising
from spinbayes.reading.states import States, pack
from spinbayes.reading.words import sides


@dataclass
class Part:
    source: str
    states: States  # with its own levels, and with its labels as the file has them
    has_gaps: bool
    locate: Callable[[int, int], tuple[str, str | None]]  # a state's site
    notes: list[str] = field(default_factory=list)
    unread_settings: dict[str, set[object]] = field(default_factory=dict)  # such as a temperature that no option names
    heading: float | None = None  # a temperature in a comment above all its rows

    @classmethod
    def of(
        cls, source: str, coded: Coded, arrangement: Arrangement, values: dict[str, np.ndarray], locate: Locate
    ) -> Self:
        """`locate` takes the index along the array's first axis, and the flat index in the rest."""
        levels = rising(set(coded.levels) - {None})  # type: ignore[arg-type]
        recoding = [len(levels) if level is None else levels.index(level) for level in coded.levels]
        planes = pack(arrangement.rows(coded.codes), recoding)
        states = States(planes, arrangement.shape, {}, tuple(levels), has_known_axes=arrangement.is_known)
        notes, width = [arrangement.note] * bool(arrangement.note), coded.codes[:1].size
        if arrangement.n_controls and not values.keys() & {"temperatures", "control"}:
            values = values | {"control": np.arange(arrangement.n_controls, dtype=float)}
            notes.append("The control values were numbered from 0. data.control or data.temperatures names them.")
        for kind, own in values.items():
            each = arrangement.for_each_state(own)
            if each is None or (kind in ("energies", "counts") and own.size != len(states)):
                raise UserError(
                    f"data.{kind} has {sides(own.squeeze().shape) or 1} {kind.replace('control', 'values')} for "
                    f"{len(states):,} states in {source}, which has {sides(coded.codes.shape)} values. If its axes "
                    "were misread, name them with data.axes."
                )
            states.values[kind] = each
        has_columns = arrangement.keeps_rows(coded.codes.shape)

        def locate_site(state: int, site: int) -> tuple[str, str | None]:
            place, name = locate(*divmod(arrangement.flat_index(state, site), width))
            return place, name if has_columns else None

        return cls(source, states, None in coded.levels, locate_site, notes)
