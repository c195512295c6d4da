"""What a run reports of the quality of its snapshots."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from spinbayes.data.base import Data
from spinbayes.data.measured import Group
from spinbayes.figures.audit import audit_curves
from spinbayes.physics import audit
from spinbayes.physics.exact import square_energy
from spinbayes.physics.lattices import Lattice
from spinbayes.physics.observables import magnetisation
from spinbayes.tasks.results import Results


def _exact_energy(lattice: Lattice | None, coupling: float | None, size: int, temperature: float) -> float | None:
    """Per site, where it is known."""
    if not coupling or lattice != "square" or (coupling < 0 and size % 2):
        return None
    return abs(coupling) * square_energy(size, temperature / abs(coupling))


def audit_groups(
    groups: Iterable[Group],
    lattice: Lattice | None,
    coupling: float | None,
    label_advice: str,
) -> tuple[list[audit.Finding], list[str]]:
    """A finding for each group, and the warnings."""
    findings: list[audit.Finding] = []
    labels, magnetisations, temperatures, warnings = [], [], [], []
    for group in groups:
        spins, temperature = group.spins, group.temperature or np.nan
        if coupling and coupling < 0:  # turning one sublattice over makes it a ferromagnet
            spins = spins * (1 - 2 * (np.indices(spins.shape[1:]).sum(axis=0) % 2)).astype(np.int8)
        m, energy = np.abs(magnetisation(spins)), group.energy(lattice, coupling)
        if group.labels is not None:
            labels.append(group.labels)
            magnetisations.append(m)
            temperatures.append(np.full(len(m), temperature))
        exact = (
            None
            if group.is_mixed or len(set(spins.shape[1:])) > 1
            else _exact_energy(lattice, coupling, spins.shape[-1], temperature)
        )
        per_site = None if energy is None else energy / spins[0].size
        findings.append(audit.examine(audit.Series(temperature, m, per_site, exact, spins, group.is_mixed)))

    if labels and label_advice:
        known = np.concatenate(temperatures) if findings[0].temperature > 0 else None
        if audit.labels_look_reversed(np.concatenate(labels), np.concatenate(magnetisations), known):
            warnings.append(f"The labels in the files look reversed: here 0 means ordered. {label_advice}")
    return findings, warnings + audit.faults(findings)


def report_audit(results: Results, data: Data) -> None:
    findings, warnings = audit_groups(data.groups(), data.lattice, data.coupling, data.label_advice)
    results.warnings += warnings
    if findings:
        results.tables["audit"] = pd.DataFrame(findings)
    if findings and findings[0].temperature > 0:
        grid = np.linspace(findings[0].temperature, findings[-1].temperature, 80)
        size = data.split(data.held_out[0]).inputs.shape[-1]
        exact = [_exact_energy(data.lattice, data.coupling, size, temperature) for temperature in grid]
        results.draw("audit", audit_curves(findings, None if exact[0] is None else (grid, np.array(exact))))
