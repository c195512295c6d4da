# @package _global_
# Learns an order parameter from a scan of spin states, which needs no labels.
net:
  _target_: spinbayes.nets.order.OrderNet

suggested:
  max_steps: 300
  learning_rate: 5e-2
  scale_learning_rate: 5e-2
trainer:
  val_check_interval: 100
