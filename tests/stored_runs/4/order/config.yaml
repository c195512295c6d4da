seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: categorical
  normalisation: softmax
trainer:
  max_steps: 150
  max_epochs: null
  val_check_interval: 100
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
  predict: 30
  validate: 2
method:
  _option_: svi
  start:
    _option_: near_prior
    layer_kl: 0.1
    min_sd: 0.05
  estimator: local
  learning_rate: 0.05
  scale_learning_rate: 0.05
  schedule: cosine
  kl_weight: 1.0
  kl_warm_up: 0
  link: exp
net:
  _option_: order
prior:
  _option_: normal
  scale: 1.0
  mean: 0.0
data:
  _option_: potts
  q: 3
  size: 6
  lattice: square
  coupling: 1.0
  temperatures: null
  sweeps: 3.0
  batch_size: 128
  seed: 0
choices:
  data: potts
  net: order
  prior: normal
  method: svi
  mc: default
guide:
  _option_: mean_field
derived: []
