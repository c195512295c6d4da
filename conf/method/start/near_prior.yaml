_target_: spinbayes.bayes.starts.NearPrior
layer_kl: 0.1  # the KL/N that a wide layer starts with
min_sd: 0.05  # the sd that a small layer starts with, as a share of the prior sd
