seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: gaussian
  noise_variance: null
trainer:
  max_steps: 30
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
  predict: 20
  validate: 10
method:
  _option_: svi
  start:
    _option_: near_prior
    layer_kl: 100.0
    min_sd: 0.05
  estimator: local
  learning_rate: 0.04
  scale_learning_rate: 0.007
  schedule: cosine
  kl_weight: 1.0
  kl_warm_up: 0
  link: exp
net:
  _option_: mlp
  depth: 1
  width: 3
  activation: gelu
  dropout: 0.0
prior:
  _option_: hierarchical
  scale: null
  shape: 1.0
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
  net: mlp
  prior: hierarchical
  method: svi
  mc: precise
guide:
  _option_: mean_field
derived:
- task
