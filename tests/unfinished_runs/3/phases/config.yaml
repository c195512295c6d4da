seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: categorical
  normalisation: softmax
trainer:
  max_steps: 30
  max_epochs: null
  val_check_interval: 1000
  check_val_every_n_epoch: null
  limit_val_batches: null
  log_every_n_steps: 10
  accelerator: auto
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
  validate: 2
method:
  _option_: svi
  start:
    _option_: near_prior
    layer_kl: 0.1
    min_sd: 0.05
  estimator: local
  learning_rate: 0.03
  scale_learning_rate: 0.01
  schedule: cosine
  kl_weight: 1.0
  kl_warm_up: 0
  link: exp
net:
  _option_: periodic
  channels: 6
  patch: 2
  stride: 2
prior:
  _option_: normal
  scale: null
  mean: 0.0
data:
  _option_: files
  path: runs
  task: phases
  labels: reversed.txt
  temperatures: null
  energies: null
  ordered_below: null
  disordered_above: null
  spins: null
  ignore: []
  size: null
  lattice: null
  coupling: null
  test_share: 0.1
  batch_size: 128
  seed: 0
choices:
  data: files
  net: periodic
  prior: normal
  method: svi
  mc: default
guide:
  _option_: mean_field
derived:
- batch_size
