# @package _global_
defaults:
  - override /mc: precise
  - override /method: exact

net:
  _target_: spinbayes.nets.hamiltonian.LinearIsing
  fields: null  # null fits fields unless the data are known to have none

trainer:
  accelerator: cpu  # the solvers run in NumPy
  max_steps: 1000
