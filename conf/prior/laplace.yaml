# @package _global_
defaults:
  - override /method: svi

prior:
  _target_: spinbayes.bayes.priors.Laplace
  scale: null  # the sd of each weight; null is √(2/fan-in), layer by layer
