# @package _global_
net:
  _target_: spinbayes.nets.periodic.Periodic
  channels: 6
  patch: 2
  stride: 2

suggested:
  max_steps: 3000
  learning_rate: 3e-2
  scale_learning_rate: 1e-2
trainer:
  val_check_interval: 1000
