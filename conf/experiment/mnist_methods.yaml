# @package _global_
# Every method that can fit LeNet-5, with the same small budget of steps.
defaults:
  - override /ood: fashion_mnist
  - override /data: mnist

mc:
  predict: 10
suggested:
  max_steps: 1500
trainer:
  val_check_interval: 1500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: map,laplace,dropout,svi,ensemble
