"""Known results. They are drawn for comparison and used by the audit, and never enter an estimate."""

import math

import numpy as np

from spinbayes.physics.lattices import Lattice
from spinbayes.physics.models import SpinModel

CRITICAL_TEMPERATURE: dict[Lattice, float] = {  # of Ising's model at J = 1
    "square": 2 / math.log(1 + math.sqrt(2)),
    "triangular": 4 / math.log(3),
    "honeycomb": 2 / math.log(2 + math.sqrt(3)),
    "cubic": 4.51152,  # not exact: Ferrenberg, Xu and Landau (2018)
}


def critical_temperature(model: SpinModel) -> float | None:
    if model.n_states == 2:
        return model.bond_gap / 2 * CRITICAL_TEMPERATURE[model.lattice]
    is_self_dual = model.lattice == "square" and model.coupling > 0
    return model.coupling / math.log(1 + math.sqrt(model.n_states)) if is_self_dual else None


def square_log_partition(size: int, beta: float) -> float:
    """ln Z of the periodic size × size square lattice (Kaufman, 1949)."""
    angles = np.pi * np.arange(2 * size) / size
    gamma = np.arccosh(np.maximum(math.cosh(2 * beta) / math.tanh(2 * beta) - np.cos(angles), 1))
    gamma[0] = 2 * beta + math.log(math.tanh(beta))  # changes sign at Tc
    log_terms, signs = [], []
    for half in (size * gamma[1::2] / 2, size * gamma[::2] / 2):
        for parity in (1, -1):  # products of 2 cosh, then of 2 sinh
            log_terms.append(np.sum(np.abs(half) + np.log1p(parity * np.exp(-2 * np.abs(half)))))
            signs.append(1 if parity == 1 else np.prod(np.sign(half)))
    largest = max(log_terms)
    total = np.exp(np.array(log_terms) - largest) @ signs
    return float(size**2 / 2 * math.log(2 * math.sinh(2 * beta)) + largest + math.log(total / 2))


def square_energy(size: int, temperature: float) -> float:
    """Mean energy per site of the periodic square lattice, −∂ ln Z/∂β by central difference."""
    beta, step = min(1 / temperature, 10), 1e-6  # any colder is the ground state, and would overflow
    return (square_log_partition(size, beta - step) - square_log_partition(size, beta + step)) / (2 * step * size**2)
