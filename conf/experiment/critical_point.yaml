# @package _global_
# Finds and classifies a transition. Add data=ising3d, data=potts, or data=files for your own snapshots.
defaults:
  - override /net: order

study:
  _target_: spinbayes.tasks.critical_point.CriticalPoint
  sizes: ${suggested.sizes}
  snapshots: ${suggested.snapshots}  # the work is that of so many at each size, and goes where it helps most
  order: null  # your own order parameter, as wave vectors in units of π: [[1,0],[0,1]]
  between: null  # the range of the control to use: [low,high]
  draws: 5  # from the network's posterior
  seed: ${seed}
