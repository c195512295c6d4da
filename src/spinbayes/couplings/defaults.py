"""The priors on couplings, where the commands and `fit_couplings` must agree."""

import numpy as np

SNAPSHOT_PRIOR_SCALE = 2.0  # for J/T; a bond stronger than this is hardly ever seen broken

# The standard deviations that a weight may have under each sparse prior, over its scale.
SPARSE_LEVELS = {"spike_slab": np.array([0.0, 1.0]), "ard": np.geomspace(1e-3, 1, 4)}


def default_scale(energy_sd: float | None) -> float:
    """Where the user names no scale. The fan-in rule of networks would shrink real bonds to nothing.

    No bond of random states exceeds the energies' standard deviation. Pass None for snapshots, which have none.
    """
    return SNAPSHOT_PRIOR_SCALE if energy_sd is None else energy_sd
