# @package _global_
# The plane Ising model's Tc to one part in ten thousand.
defaults:
  - critical_point
  - _self_

study:
  sizes: [24, 32, 48, 64, 96, 192]
  snapshots: 300000
