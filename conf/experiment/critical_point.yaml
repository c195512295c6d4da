# @package _global_
# Tc and ν from a learned order parameter. For your own snapshots, add data=files.
defaults:
  - override /net: periodic

study:
  _target_: spinbayes.tasks.critical_point.CriticalPoint
  sizes: [12, 16, 24, 32, 48, 64]
  snapshots: 150000  # at each size
  draws: 5  # from the posterior
  seed: ${seed}

