# @package _global_
defaults:
  - override /net: order

data:
  _target_: spinbayes.data.models.Simulated
  q: 3
  size: 24  # experiment=critical_point has its own study.sizes
  lattice: square  # or triangular, honeycomb, cubic
  coupling: 1.0  # negative for an antiferromagnet
  temperatures: null  # of the first scan; null finds the transition by itself
  sweeps: 3.0  # flips of each spin between snapshots
  batch_size: 128
  seed: ${seed}

suggested:
  sizes: [8, 12, 16, 24, 32, 48, 64]
  snapshots: 300000
