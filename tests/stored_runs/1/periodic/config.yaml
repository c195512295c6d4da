seed: 0
threads: null
random_biases: true
likelihood:
  normalisation: softmax
  noise_variance: null
trainer:
  max_steps: 50
  max_epochs: null
  val_check_interval: 125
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
  start:
    _target_: spinbayes.bayes.starts.NearPrior
    layer_kl: 0.1
    min_sd: 0.05
  _target_: spinbayes.methods.svi.SVI
  estimator: local
  learning_rate: 0.003
  scale_learning_rate: 0.03
  schedule: cosine
  kl_weight: 1.0
  kl_warm_up: 0
  link: exp
net:
  _target_: spinbayes.nets.periodic.Periodic
  channels: 6
  patch: 2
  stride: 2
prior:
  _target_: spinbayes.bayes.priors.Normal
  scale: null
  mean: 0.0
data:
  _target_: spinbayes.data.ising2d.Ising2D
  size: 8
  lattice: square
  coupling: 1.0
  temperatures: null
  ordered_below: null
  disordered_above: null
  n_train: 240
  n_val: 12
  n_test: 24
  n_critical: 0
  sweeps: 3.0
  batch_size: 128
  seed: 0
  root: null
choices:
  data: ising2d
  net: periodic
  prior: normal
  method: svi
  mc: default
