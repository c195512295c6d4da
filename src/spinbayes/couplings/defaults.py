"""The priors' scales where the user names none. The fan-in rule of networks would shrink real bonds to nothing."""

SNAPSHOT_PRIOR_SCALE = 2.0  # for J/T; a bond stronger than this is hardly ever seen broken


def default_scale(energy_sd: float | None) -> float:
    """No bond of random states exceeds the energies' standard deviation. Pass None for snapshots, which have none."""
    return SNAPSHOT_PRIOR_SCALE if energy_sd is None else energy_sd
