# @package _global_
defaults:
  - override /method: svi

prior:
  _target_: spinbayes.bayes.priors.ScaleMixture
  scale: null  # the sd of each weight; null is √(2/fan-in), layer by layer
  wide_share: 0.5
  narrow_ratio: 0.25  # the narrow sd over the wide one
