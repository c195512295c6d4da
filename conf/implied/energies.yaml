# @package _global_
defaults:
  - override /net: linear
