seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: categorical
  normalisation: softmax
trainer:
  max_steps: 2000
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
  train: 4
  predict: 200
  validate: 10
method:
  _option_: nuts
  chains: 2
  draws: 50
  warm_up: 30
  target_accept: 0.8
  max_tree_depth: 8
net:
  _option_: neuron
  depth: 0
  width: 128
  activation: relu
  dropout: 0.0
prior:
  _option_: normal
  scale: 1.0
  mean: 0.0
data:
  _option_: blobs
  n_points: 20
  n_train: 10
  batch_size: 500
  seed: 0
choices:
  data: blobs
  net: neuron
  prior: normal
  method: nuts
  mc: precise
derived: []
