# @package _global_
# A 2-5-5-1 tanh network on two moons, by SVI.
defaults:
  - override /data: moons
