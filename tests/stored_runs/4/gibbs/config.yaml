seed: 0
threads: 1
kernels: true
random_biases: true
likelihood:
  _option_: gaussian
  noise_variance: null
trainer:
  max_steps: 1000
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
  _option_: gibbs
  chains: 2
  draws: 100
  warm_up: 250
  thin: 8
  retries: 2
net:
  _option_: linear
  fields: false
prior:
  _option_: spike_slab
  scale: 1.4142135623730951
data:
  _option_: ising1d
  task: energies
  model: ring
  size: 4
  coupling: 1.0
  field: 0.0
  noise_variance: 0.1
  temperature: 2.5
  n_train: 60
  n_test: 20
  batch_size: 4096
  seed: 0
choices:
  data: ising1d
  net: linear
  prior: spike_slab
  method: gibbs
  mc: precise
derived: []
