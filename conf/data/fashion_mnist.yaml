# @package _global_
defaults:
  - mnist

data:
  name: FashionMNIST
