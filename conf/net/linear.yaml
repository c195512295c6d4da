# @package _global_
defaults:
  - override /mc: precise
  - override /method: exact

net:
  _target_: spinbayes.nets.hamiltonian.LinearIsing
  fields: null  # null fits fields unless the data are known to have none

suggested:
  max_steps: 1000
trainer:
  accelerator: cpu  # the solvers run in NumPy
