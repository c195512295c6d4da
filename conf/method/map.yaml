_target_: spinbayes.methods.map.MAP
learning_rate: ${suggested.learning_rate}
schedule: cosine  # or constant
