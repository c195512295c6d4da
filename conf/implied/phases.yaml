# @package _global_
# A LeNet needs many thousands of states before the data outweigh its prior.
defaults:
  - override /net: periodic
