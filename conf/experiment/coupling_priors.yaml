# @package _global_
# Test R² against the number of training states, for each prior.
defaults:
  - override /data: ising1d

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      prior: normal,laplace,ard,spike_slab
      data.n_train: 100,200,400,800,1400
