_target_: spinbayes.data.files.Files
path: ???  # a file, a folder or a glob
task: null  # phases, energies or snapshots; null infers it where that is unambiguous
# Each of these three is a file, or the name of an array or column in the path's files.
labels: null  # 0 is ordered, 1 disordered
temperatures: null  # null looks in the file names for T=2.25 or T2.25
energies: null
ordered_below: null
disordered_above: null
spins: null  # the array with the spins, where a file holds several
ignore: []  # columns that are to be left out
size: null  # L, where the layout leaves it open
lattice: null  # square, triangular or honeycomb; with the coupling, it gives the energies
coupling: null
test_share: 0.1  # held out for testing; phases hold out as much again for validation
batch_size: null  # 128 for phases, else 4096
seed: ${seed}
