"""What was read, in words."""

import numpy as np

from spinbayes.couplings.sites import Sites
from spinbayes.reading.states import States
from spinbayes.reading.words import counted, listed, sides

_SCANNED = {"temperatures": ("T", "temperatures"), "control": ("control", "control values")}


def headline(collections: list[States]) -> str:
    def joined(kind: str) -> np.ndarray:
        return np.concatenate([states.values.get(kind, []) for states in collections])

    shapes, n_rows = ", ".join(sides(states.shape) for states in collections), sum(map(len, collections))
    words = f"{counted(n_rows, 'snapshot')} of {shapes} spins"
    if len(counts := joined("counts")):
        words = f"{counted(int(counts.sum()), 'snapshot')} of {shapes} spins in {counted(n_rows, 'row')}"
    for kind, (symbol, plural) in _SCANNED.items():
        if len(grid := np.unique(joined(kind))) > 1:
            words += f" at {len(grid):,} {plural} from {grid[0]:g} to {grid[-1]:g}"
        elif len(grid):
            words += f" at {symbol} = {grid[0]:g}"
    extras = [kind for kind in ("energies", "labels") if len(joined(kind))]
    return words + (f", with {' and '.join(extras)}" if extras else "")


def details(states: States) -> list[str]:
    lines = [f"The spins are named {listed(states.names)}."] * bool(states.names)
    if "labels" in states.values:
        counts = np.bincount(states.values["labels"].astype(int), minlength=2)
        names = [f" ({listed([name])})" for name in states.label_names] or ["", ""]
        lines.append(f"{counts[0]:,} are labelled ordered{names[0]}, and {counts[1]:,} disordered{names[1]}.")
    if states.gaps:
        lines.append(f"Values are missing in {states.gaps}.")
    if 0 < len(constant := states.constant_sites()) < states.n_spins / 2:
        named = map(Sites(states.n_spins, states.names).named, constant)
        lines.append(f"The same in every state: spin {listed(named)}.")
    return lines
