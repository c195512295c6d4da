"""Whether energies belong to their temperatures: in equilibrium, var(E) = T² dE/dT."""

from collections.abc import Sequence

import numpy as np

from spinbayes.physics.observables import autocorrelation_time

MIN_SNAPSHOTS = 10
MAX_SIGMAS = 4.0
TOLERANCE = 1.4  # a factor; right energies can miss by a fifth on a coarse grid
MAX_HIDDEN_PEAK = 10.0  # how much more heat than its ends suggest a gap around the transition may hide


def fluctuation_ratio(runs: Sequence[tuple[float, np.ndarray]]) -> float | None:
    """T² dE/dT over var(E), if that is clearly not 1. Energies that are c times too large give 1/c.

    Each run is a temperature and its energies in their order, [snapshot], by rising temperature.
    """
    runs = [(temperature, own) for temperature, own in runs if len(own) >= MIN_SNAPSHOTS]
    if len({own[0] for _, own in runs}) > 1 and not any(np.ptp(own) for _, own in runs):
        return np.inf
    if len(runs := [(temperature, own) for temperature, own in runs if np.ptp(own)]) < 2:
        return None
    beta, mean, variance, worth = np.array(
        [(1 / temperature, own.mean(), own.var(), len(own) / autocorrelation_time(own)) for temperature, own in runs]
    ).T
    # Between neighbouring temperatures ΔE = −∫ var(E) dβ, and the variance changes about geometrically.
    expected, growth = -np.diff(beta) * np.sqrt(variance[1:] * variance[:-1]), np.diff(np.log(variance))
    expected *= np.sinc(1j * growth / (2 * np.pi)).real
    ratios = np.diff(mean) / expected

    peak, gaps = variance.argmax(), np.arange(len(ratios))
    is_apart = abs(np.diff(mean)) > 2 * np.sqrt(variance[1:] + variance[:-1])
    may_hide_peak = is_apart & ((gaps == peak) | (gaps == peak - 1)) & (ratios > 1) & (ratios < MAX_HIDDEN_PEAK)
    if may_hide_peak.all():
        return None
    of_means = (variance[1:] / worth[1:] + variance[:-1] / worth[:-1]) / expected**2
    relative = 0.1**2 + (growth / 10) ** 2 + 1 / worth[1:] + 1 / worth[:-1]  # of the grid, and of the variances
    ratios, of_means, relative = (values[~may_hide_peak] for values in (ratios, of_means, relative))
    weights = 1 / (of_means + relative * np.median(ratios) ** 2 + 1e-12)
    ratio = float(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf"))
    error = np.sqrt(1 / np.sum(1 / (of_means + relative * min(ratio**2, 1))))
    return None if 1 / TOLERANCE < ratio < TOLERANCE or abs(ratio - 1) < MAX_SIGMAS * error else ratio


def energy_faults(runs: Sequence[tuple[float, np.ndarray]], are_given: bool, where: str, n_sites: int) -> list[str]:
    """A warning, if the runs of one size have a `fluctuation_ratio`."""
    if (ratio := fluctuation_ratio(runs)) is None:
        return []
    origin = "The energies" if are_given else "The energies from data.lattice and data.coupling"
    return [
        f"{origin} break var(E) = T² dE/dT at {where}: "
        f"they seem to be {diagnosis(ratio, n_sites)}. They are not used for reweighting, which needs each whole "
        "state's energy in the temperature's units."
    ]


def diagnosis(ratio: float, n_sites: int) -> str:
    """What energies with this `fluctuation_ratio` seem to be."""
    if np.isinf(size := abs(ratio)):
        return "averages, one for each temperature"
    kinds = {"": 1, "per site": n_sites, "doubled, as when each bond is counted twice": 0.5, "halved": 2}
    kind = min(kinds, key=lambda own: abs(np.log(max(size, 1e-9) / kinds[own])))
    if not 1 / TOLERANCE < size / kinds[kind] < TOLERANCE:
        return f"in other units or in the wrong order, or the states out of equilibrium (the ratio is {ratio:.2g})"
    return " and ".join(filter(None, [kind, "of the wrong sign" * (ratio < 0)]))
