_target_: spinbayes.bayes.guides.Whitened
