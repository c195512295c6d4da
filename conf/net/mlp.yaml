_target_: spinbayes.nets.mlp.MLP
depth: ${suggested.depth}  # hidden layers
width: ${suggested.width}
activation: ${suggested.activation}  # relu, tanh or gelu
dropout: ${suggested.dropout}
