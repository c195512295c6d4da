# @package _global_
defaults:
  - override /method: svi

prior:
  _target_: spinbayes.bayes.priors.Hierarchical
  scale: null  # 1/√α at the mean of α; null is √(2/fan-in), layer by layer
  shape: 1.0  # of the Gamma prior on each α; less is vaguer
