_target_: spinbayes.bayes.likelihoods.Pseudo
