_target_: spinbayes.bayes.starts.Scattered
spread: 0.1
rho: -3.0
