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
  predict: 400
  validate: 10
method:
  _option_: ensemble
  member:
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
    particles: 1
  size: 2
net:
  _option_: mlp
  depth: 1
  width: 3
  activation: tanh
  dropout: 0.0
prior:
  _option_: normal
  scale: 1.0
  mean: 0.0
data:
  _option_: moons
  n_train: 60
  n_val: 10
  n_test: 40
  noise: 0.2
  batch_size: 500
  seed: 0
choices:
  data: moons
  net: mlp
  prior: normal
  method: ensemble
  mc: precise
guide:
  _option_: mean_field
derived: []
