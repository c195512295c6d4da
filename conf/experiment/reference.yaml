# @package _global_
# The published TensorFlow Probability recipe.
defaults:
  - override /method/start: scattered

random_biases: false
net:
  binary_inputs: true
prior:
  scale: 1.0
method:
  estimator: flipout
  learning_rate: 1e-3
  scale_learning_rate: 1e-3
  schedule: constant
  link: softplus
mc:
  predict: 10
suggested:
  max_steps: 6000
trainer:
  val_check_interval: 400
