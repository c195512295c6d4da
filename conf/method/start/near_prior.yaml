_target_: spinbayes.bayes.starts.NearPrior
layer_kl: ${suggested.layer_kl}  # the KL/N that a wide layer starts with
min_sd: ${suggested.min_sd}  # the sd that a small layer starts with, as a share of the prior sd
