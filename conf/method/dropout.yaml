# @package _global_
method:
  _target_: spinbayes.methods.dropout.Dropout
  learning_rate: ${suggested.learning_rate}
  schedule: cosine  # or constant

suggested:
  dropout: 0.2  # the rate is net.dropout
