seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: categorical
  normalisation: softmax
trainer:
  max_steps: 100
  max_epochs: null
  val_check_interval: 500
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
  predict: 400
  validate: 2
method:
  _option_: svi
  start:
    _option_: near_prior
    layer_kl: 100.0
    min_sd: 0.1
  estimator: local
  learning_rate: 0.003
  scale_learning_rate: 0.001
  schedule: cosine
  kl_weight: 1.0
  kl_warm_up: 0
  link: exp
net:
  _option_: neuron
  depth: 0
  width: 128
  activation: relu
  dropout: 0.0
prior:
  _option_: normal
  scale: 0.2
  mean: 0.0
data:
  _option_: images
  path: images
  size:
  - 6
  - 6
  max_shift: 0
  warp: 0.0
  test_share: 0.2
  val_share: 0.1
  batch_size: 64
  seed: 0
choices:
  data: images
  net: neuron
  prior: normal
  method: svi
  mc: default
guide:
  _option_: mean_field
derived:
- size
