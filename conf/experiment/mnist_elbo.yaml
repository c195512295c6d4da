# @package _global_
# LeNet-5 on the untempered ELBO with no augmentation, for longer than the default.
defaults:
  - override /ood: fashion_mnist
  - override /data: mnist

suggested:
  max_steps: 9000
  scale_learning_rate: 5e-4
trainer:
  val_check_interval: 3000
