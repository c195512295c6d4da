# @package _global_
defaults:
  - override /mc: precise
  - override /net: mlp

data:
  _target_: spinbayes.data.plane.Moons
  n_train: 500
  n_val: 500
  n_test: 500
  noise: 0.2
  batch_size: 500
  seed: ${seed}

prior:
  scale: 1.0

suggested:
  max_steps: 2000
  learning_rate: 3e-2
  scale_learning_rate: 1e-2
  depth: 2
  width: 5
  activation: tanh

trainer:
  val_check_interval: 1000
