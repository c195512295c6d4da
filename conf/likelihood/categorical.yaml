_target_: spinbayes.bayes.likelihoods.Categorical
