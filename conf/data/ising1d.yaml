# @package _global_
defaults:
  - override /net: linear

data:
  _target_: spinbayes.data.ising1d.Ising1D
  task: energies  # or snapshots
  model: ring  # or next_nearest, square, spin_glass
  size: 40  # spins; for the square lattice, its side
  coupling: 1.0
  field: 0.0  # the sd of random fields
  noise_variance: 2.5  # on the training energies
  temperature: 2.5  # of the snapshots
  n_train: 1400
  n_test: 1000
  batch_size: 4096
  seed: ${seed}

prior:
  scale: 1.4142135623730951  # a variance of 2
