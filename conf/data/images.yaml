# @package _global_
data:
  _target_: spinbayes.data.image_folder.ImageFolder
  path: ???  # a folder with a sub-folder for each class
  size: null  # a side, or [height,width]; null keeps a common size of up to 64 × 64, and makes any other 32 × 32
  max_shift: 0  # pixels by which training images are moved at random
  warp: 0.0  # the sd of the random matrix, added to the identity, that turns, stretches and shears them
  test_share: 0.2
  val_share: 0.1
  batch_size: 64
  seed: ${seed}

trainer:
  val_check_interval: 500

# As in mnist.yaml, the guide's standard deviations start small and grow slowly, which keeps a LeNet from underfitting.
prior:
  scale: 0.2

suggested:
  max_steps: 1000
  scale_learning_rate: 1e-3
  layer_kl: 100.0
  min_sd: 0.1
