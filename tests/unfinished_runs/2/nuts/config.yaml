seed: 0
threads: 1
random_biases: true
likelihood:
  normalisation: softmax
  noise_variance: null
trainer:
  max_steps: 350
  max_epochs: null
  val_check_interval: 175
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
  _option_: nuts
  chains: 1
  draws: 8
  warm_up: 24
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
  _option_: ising2d
  size: 4
  lattice: square
  coupling: 1.0
  temperatures:
  - 0.25
  - 0.5
  - 0.75
  - 1.0
  - 1.25
  - 1.5
  - 1.75
  - 2.0
  - 2.25
  - 2.5
  - 2.75
  - 3.0
  - 3.25
  - 3.5
  - 3.75
  ordered_below: 2.0
  disordered_above: 2.5
  n_train: 24
  n_val: 12
  n_test: 12
  n_critical: 0
  sweeps: 3.0
  batch_size: 128
  seed: 0
  root: null
choices:
  data: ising2d
  net: neuron
  prior: normal
  method: nuts
  mc: default
derived:
- disordered_above
- ordered_below
- temperatures
