"""What a run found, and the files that it is written to."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from spinbayes.figures.style import to_png
from spinbayes.storage import atomic_write, write_text


@dataclass
class Results:
    metrics: dict[str, Any] = field(default_factory=dict)  # numbers, or a word such as `transition/kind`
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, bytes] = field(default_factory=dict)  # PNG
    read: list[str] = field(default_factory=list)  # the data's notes, which the terminal shows before the fit
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # apart from the metrics, which a seed repeats exactly
    warnings: list[str] = field(default_factory=list)
    finished: bool = True  # whether training ran its whole length

    def draw(self, name: str, figure: Figure) -> None:
        self.figures[name] = to_png(figure)

    def lead_with(self, other: Results) -> None:
        """Puts the `other` results before these."""
        self.metrics, self.figures = other.metrics | self.metrics, other.figures | self.figures
        self.tables |= other.tables
        self.seconds |= other.seconds
        self.notes = list(dict.fromkeys(other.notes + self.notes))
        self.warnings = list(dict.fromkeys(self.warnings + other.warnings))

    def write(self, folder: Path) -> None:
        for name, table in self.tables.items():
            with atomic_write(folder / f"{name}.csv") as file:
                _as_text(table).to_csv(file, index=False, errors="backslashreplace")
        for name, png in self.figures.items():
            with atomic_write(folder / "figures" / f"{name}.png") as file:
                file.write(png)
        if self.seconds:
            write_text(folder / "seconds.json", json.dumps(self.seconds, indent=2) + "\n")
        if self.metrics:
            known = {
                name: value if isinstance(value, str) or math.isfinite(value) else None
                for name, value in self.metrics.items()
            }
            write_text(folder / "metrics.json", json.dumps(known, indent=2) + "\n")


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Puts an apostrophe before any text that a spreadsheet would run as a formula."""

    def defuse(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    words = table.select_dtypes(exclude=["number", "bool"])
    return table.assign(**{name: words[name].map(defuse) for name in words}).rename(columns=defuse)
