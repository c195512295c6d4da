_target_: spinbayes.methods.nuts.NUTS
chains: 4
draws: 1000  # kept from each chain
warm_up: 300
target_accept: 0.8
max_tree_depth: 8
