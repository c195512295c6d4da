# @package _global_
defaults:
  - override /mc: precise
  - override /net: mlp
  - override /prior: hierarchical  # no one scale suits both noisy numbers and separable classes

data:
  _target_: spinbayes.data.table.Table
  path: ???  # a text file, an xlsx workbook or a Parquet file
  target: null  # the column to predict
  task: null  # classes or regression; null means classes for text and for at most 20 distinct integers
  ignore: []  # columns that are to be left out
  categorical: []  # columns that hold categories, whatever they look like
  numeric: []  # columns that hold measurements, though they look like row numbers
  missing: refuse  # or drop the rows, or fill the gaps
  na_values: []  # further words or numbers that mark a missing value
  decimal: null  # point or comma, where the numbers leave it open
  charset: utf-8
  sheet: null  # of a workbook that has several tables
  test_share: 0.2
  val_share: 0.1
  batch_size: 512
  seed: ${seed}

mc:
  train: 1

# Chosen by validation scores on other tables than those in docs/tables.md. The guide's standard deviations start small
# and grow slowly, so that the units find their work before the KL switches the idle ones off.
suggested:
  max_steps: 1500
  learning_rate: 4e-2
  scale_learning_rate: 7e-3
  layer_kl: 100.0
  width: 16
  activation: gelu

trainer:
  accelerator: cpu  # a network this small is slower on a GPU
  val_check_interval: 1000
