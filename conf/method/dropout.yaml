# The rate is net.dropout, which becomes 0.2 unless you set it.
_target_: spinbayes.methods.dropout.Dropout
learning_rate: ${suggested.learning_rate}
schedule: cosine  # or constant
