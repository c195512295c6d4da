_target_: spinbayes.nets.mlp.MLP
depth: 0
