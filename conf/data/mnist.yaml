# @package _global_
data:
  _target_: spinbayes.data.images.Images
  name: MNIST
  n_train: 55000
  n_val: 5000
  n_test: 10000
  max_shift: 0  # pixels by which training images are moved at random
  batch_size: 128
  seed: ${seed}
  root: null  # $SPINBAYES_DATA, else the user's cache folder

trainer:
  max_steps: 5000
  val_check_interval: 1000
