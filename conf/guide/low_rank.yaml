_target_: spinbayes.bayes.guides.LowRank
rank: 4  # directions along which weights can be correlated
