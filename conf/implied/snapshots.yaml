# @package _global_
defaults:
  - override /method: sandwich
  - override /net: linear
