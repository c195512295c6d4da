# @package _global_
# Four LeNet-5s by SVI, with the KL weighted by 0.1 and images shifted by up to two pixels.
defaults:
  - override /method: ensemble
  - override /method/member: svi
  - override /ood: fashion_mnist
  - override /data: mnist

data:
  max_shift: 2
method:
  size: 4
  member:
    estimator: shared
    kl_weight: 0.1
suggested:
  scale_learning_rate: 4e-4
trainer:
  max_steps: 8000
  val_check_interval: 2000
