_target_: spinbayes.bayes.likelihoods.Gaussian
