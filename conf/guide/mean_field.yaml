_target_: spinbayes.bayes.guides.MeanField
