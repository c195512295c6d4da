_target_: spinbayes.methods.laplace.LaplaceApproximation
subset: auto  # all, or last_layer; auto takes all of up to 2,000 weights
tune_scale: null  # by evidence; null tunes it unless prior.scale is set
learning_rate: ${suggested.learning_rate}
schedule: cosine  # or constant
