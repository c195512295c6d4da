# @package _global_
data:
  _target_: spinbayes.data.images.Images
  name: MNIST
  n_train: 55000
  n_val: 5000
  n_test: 10000
  max_shift: 0  # pixels by which training images are moved at random
  warp: 0.0  # the sd of the random matrix, added to the identity, that turns, stretches and shears them
  batch_size: 128
  seed: ${seed}
  root: null  # $SPINBAYES_DATA, else the user's cache folder

trainer:
  val_check_interval: 1200

# Chosen by validation NLL. The sds start small and grow slowly, so training ends well short of the ELBO's optimum,
# where a mean-field LeNet underfits: see docs/results.md.
prior:
  scale: 0.2

suggested:
  max_steps: 3600
  scale_learning_rate: 1e-3
  layer_kl: 100.0
  min_sd: 0.1
