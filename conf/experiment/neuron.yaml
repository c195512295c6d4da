# @package _global_
# One neuron on ten points, by NUTS.
defaults:
  - override /method: nuts
  - override /data: blobs

mc:
  predict: 1000
