# @package _global_
# The plain baseline: 784-128-10 with dropout 0.2, Adam, five epochs.
defaults:
  - override /method: dropout
  - override /net: mlp
  - override /data: mnist

prior:
  scale: 1.0
suggested:
  max_steps: 2150
