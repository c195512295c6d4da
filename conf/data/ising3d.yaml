# @package _global_
defaults:
  - override /net: order

data:
  _target_: spinbayes.data.models.Simulated
  size: 12  # experiment=critical_point has its own study.sizes
  lattice: cubic
  coupling: 1.0  # negative for an antiferromagnet
  temperatures: null  # of the first scan; null finds the transition by itself
  sweeps: 3.0  # flips of each spin between snapshots
  batch_size: 128
  seed: ${seed}

suggested:
  sizes: [6, 8, 12, 16, 24, 32]
  snapshots: 50000
