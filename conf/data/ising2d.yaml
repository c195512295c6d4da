_target_: spinbayes.data.ising2d.Ising2D
size: 40
lattice: square  # or triangular, honeycomb
coupling: 1.0  # negative for an antiferromagnet
temperatures: null  # a list; null is 15 that suit the lattice: 0.25, 0.50, … 3.75 on the square
ordered_below: null  # null suits the lattice: 2.0 on the square
disordered_above: null  # 2.5 on the square
n_train: 20000
n_val: 5000
n_test: 5000
n_critical: 3000
sweeps: 3.0  # flips of each spin between snapshots
batch_size: 128
seed: ${seed}
root: null  # $SPINBAYES_DATA, else the user's cache folder
