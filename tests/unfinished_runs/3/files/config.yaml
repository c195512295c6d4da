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
  val_check_interval: 175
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
  train: 4
  predict: 200
  validate: 10
method:
  _option_: svi
  start:
    _option_: near_prior
    layer_kl: 0.1
    min_sd: 0.05
  estimator: local
  learning_rate: 0.003
  scale_learning_rate: 0.03
  schedule: cosine
  kl_weight: 1.0
  kl_warm_up: 0
  link: exp
net:
  _option_: linear
  fields: true
prior:
  _option_: laplace
  scale: 0.9902487392380576
data:
  _option_: files
  path: constant.csv
  task: energies
  labels: null
  temperatures: null
  energies: E
  ordered_below: null
  disordered_above: null
  spins: null
  ignore: []
  size: null
  lattice: null
  coupling: null
  test_share: 0.1
  batch_size: 4096
  seed: 0
choices:
  data: files
  net: linear
  prior: laplace
  method: svi
  mc: precise
guide:
  _option_: whitened
derived:
- batch_size
