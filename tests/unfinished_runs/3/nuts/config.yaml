seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: gaussian
  noise_variance: null
trainer:
  max_steps: 1500
  max_epochs: null
  val_check_interval: 1000
  check_val_every_n_epoch: null
  limit_val_batches: null
  log_every_n_steps: 10
  accelerator: cpu
  devices: 1
  strategy: auto
  precision: 32-true
  gradient_clip_val: null
  num_sanity_val_steps: 0
  inference_mode: false
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false
mc:
  train: 1
  predict: 4
  validate: 10
method:
  _option_: nuts
  chains: 1
  draws: 4
  warm_up: 6
  target_accept: 0.8
  max_tree_depth: 2
net:
  _option_: neuron
  depth: 0
  width: 128
  activation: relu
  dropout: 0.0
prior:
  _option_: normal
  scale: null
  mean: 0.0
data:
  _option_: table
  path: cells.csv
  target: size
  task: regression
  ignore: []
  categorical: []
  numeric: []
  missing: refuse
  na_values: []
  decimal: null
  charset: utf-8
  test_share: 0.2
  val_share: 0.1
  batch_size: 512
  seed: 0
choices:
  data: table
  net: neuron
  prior: normal
  method: nuts
  mc: precise
derived:
- task
