_target_: spinbayes.data.mehta.Mehta
path: null  # the files' folder, or the T=All file; null is mehta/ under the root
ordered_below: 2.0
disordered_above: 2.5
n_train: 20000
n_val: 5000
n_test: 5000
n_critical: 3000
batch_size: 128
seed: ${seed}
root: null  # $SPINBAYES_DATA, else the user's cache folder
