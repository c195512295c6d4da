# @package _global_
defaults:
  - mnist

data:
  _target_: spinbayes.data.images.Images
  name: FashionMNIST
