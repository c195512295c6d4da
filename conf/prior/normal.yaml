_target_: spinbayes.bayes.priors.Normal
scale: null  # the sd of each weight; null is √(2/fan-in), layer by layer
mean: 0.0
