"""What a run reports of the quality of its snapshots."""

import numpy as np
import pandas as pd

from spinbayes.data.base import Data
from spinbayes.figures.audit import audit_curves
from spinbayes.physics import audit
from spinbayes.physics.exact import square_energy
from spinbayes.physics.observables import magnetisation
from spinbayes.tasks.results import Results

MAX_TEMPERATURES = 500


def report_audit(results: Results, data: Data) -> None:
    coupling = data.coupling if data.lattice == "square" else None
    findings: list[audit.Finding] = []
    labels, magnetisations, temperatures = [], [], []
    for group in data.groups():
        size, m = group.spins.shape[-1], np.abs(magnetisation(group.spins))
        if group.labels is not None:
            labels.append(group.labels)
            magnetisations.append(m)
            temperatures.append(np.full(len(m), group.temperature or np.nan))
        if group.temperature is not None and len(findings) <= MAX_TEMPERATURES:
            energy = group.energy(data.lattice, data.coupling)
            exact = coupling * square_energy(size, group.temperature / coupling) if coupling else None
            series = audit.Series(group.temperature, m, None if energy is None else energy / size**2, exact)
            findings.append(audit.examine(series))

    if labels:
        known = np.concatenate(temperatures) if findings else None
        if audit.labels_look_reversed(np.concatenate(labels), np.concatenate(magnetisations), known):
            results.warnings.append(f"The labels in the files look reversed: here 0 means ordered. {data.label_advice}")
    if 0 < len(findings) <= MAX_TEMPERATURES:
        results.warnings += audit.faults(findings)
        results.tables["audit"] = pd.DataFrame(findings)
        grid = np.linspace(findings[0].temperature, findings[-1].temperature, 80)
        curve = (grid, np.array([coupling * square_energy(size, t / coupling) for t in grid])) if coupling else None
        results.draw("audit", audit_curves(findings, curve))
