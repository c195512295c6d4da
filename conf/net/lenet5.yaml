_target_: spinbayes.nets.lenet5.LeNet5
dropout: 0.0
binary_inputs: false  # true feeds spins as 0 and 1
