# @package _global_
defaults:
  - override /mc: precise
  - override /net: neuron

data:
  _target_: spinbayes.data.plane.Blobs
  n_points: 20
  n_train: 10
  batch_size: 500
  seed: ${seed}

prior:
  scale: 1.0

suggested:
  max_steps: 2000
  learning_rate: 3e-2

trainer:
  val_check_interval: 1000
