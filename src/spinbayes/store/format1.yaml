# The classes of format 1, by group and name, with their default arguments. Never change it.
data:
  blobs: {_target_: spinbayes.data.plane.Blobs, n_points: 20, n_train: 10, batch_size: 500, seed: 0}
  files: {_target_: spinbayes.data.files.Files, labels: null, temperatures: null, energies: null, ordered_below: null,
    disordered_above: null, spins: null, ignore: [], size: null, lattice: null, coupling: null, test_share: 0.1,
    batch_size: null, seed: 0}
  ising1d: {_target_: spinbayes.data.ising1d.Ising1D, task: energies, model: ring, size: 40, coupling: 1.0, field: 0.0,
    noise_variance: 2.5, temperature: 2.5, n_train: 1400, n_test: 1000, batch_size: 4096, seed: 0}
  ising2d: {_target_: spinbayes.data.ising2d.Ising2D, size: 40, lattice: square, coupling: 1.0, temperatures: null,
    ordered_below: null, disordered_above: null, n_train: 20000, n_val: 5000, n_test: 5000, n_critical: 3000,
    sweeps: 3.0, batch_size: 128, seed: 0, root: null}
  mehta: {_target_: spinbayes.data.mehta.Mehta, path: null, ordered_below: 2.0, disordered_above: 2.5, n_train: 20000,
    n_val: 5000, n_test: 5000, n_critical: 3000, batch_size: 128, seed: 0, root: null}
  mnist: {_target_: spinbayes.data.images.Images, name: MNIST, n_train: 55000, n_val: 5000, n_test: 10000, max_shift: 0,
    batch_size: 128, seed: 0, root: null, warp: 0.0}
  moons: {_target_: spinbayes.data.plane.Moons, n_train: 500, n_val: 500, n_test: 500, noise: 0.2, batch_size: 500,
    seed: 0}
  fashion_mnist: {_target_: spinbayes.data.images.Images, name: MNIST, n_train: 55000, n_val: 5000, n_test: 10000, max_shift: 0,
    batch_size: 128, seed: 0, root: null, warp: 0.0}
net:
  lenet5: {_target_: spinbayes.nets.lenet5.LeNet5, dropout: 0.0, binary_inputs: false}
  linear: {_target_: spinbayes.nets.hamiltonian.LinearIsing, fields: true}
  mlp: {_target_: spinbayes.nets.mlp.MLP, depth: 1, width: 128, activation: relu, dropout: 0.0}
  neuron: {_target_: spinbayes.nets.mlp.MLP, depth: 1, width: 128, activation: relu, dropout: 0.0}
  periodic: {_target_: spinbayes.nets.periodic.Periodic, channels: 6, patch: 2, stride: 2}
prior:
  ard: {_target_: spinbayes.bayes.priors.Ard, scale: null}
  hierarchical: {_target_: spinbayes.bayes.priors.Hierarchical, scale: null, shape: 1.0}
  laplace: {_target_: spinbayes.bayes.priors.Laplace, scale: null}
  normal: {_target_: spinbayes.bayes.priors.Normal, scale: null, mean: 0.0}
  scale_mixture: {_target_: spinbayes.bayes.priors.ScaleMixture, scale: null, wide_share: 0.5, narrow_ratio: 0.25}
  spike_slab: {_target_: spinbayes.bayes.priors.SpikeSlab, scale: null}
  student_t: {_target_: spinbayes.bayes.priors.StudentT, scale: null, df: 4.0}
method:
  dropout: {_target_: spinbayes.methods.dropout.Dropout, learning_rate: 0.003, schedule: cosine}
  ensemble: {_target_: spinbayes.methods.ensemble.Ensemble, size: 5}
  exact: {_target_: spinbayes.methods.exact.Exact, tune_scale: false}
  gibbs: {_target_: spinbayes.methods.gibbs.Gibbs, chains: 4, draws: 500, warm_up: 250, thin: 1, retries: 2}
  laplace: {_target_: spinbayes.methods.laplace.Laplace, subset: auto, tune_scale: null, learning_rate: 0.003, schedule: cosine}
  map: {_target_: spinbayes.methods.map.MAP, learning_rate: 0.003, schedule: cosine}
  nuts: {_target_: spinbayes.methods.nuts.Nuts, chains: 4, draws: 1000, warm_up: 300, target_accept: 0.8, max_tree_depth: 8}
  sandwich: {_target_: spinbayes.methods.sandwich.Sandwich}
  svi: {_target_: spinbayes.methods.svi.SVI, estimator: local, learning_rate: 0.003, scale_learning_rate: 0.03,
    schedule: cosine, kl_weight: 1.0, kl_warm_up: 0, link: exp}
method/start:
  near_prior: {_target_: spinbayes.bayes.starts.NearPrior, layer_kl: 0.1, min_sd: 0.05}
  scattered: {_target_: spinbayes.bayes.starts.Scattered, spread: 0.1, rho: -3.0}
experiment:
  critical_point: {_target_: spinbayes.runs.critical_point.CriticalPoint}
trainer: {check_val_every_n_epoch: 1, accelerator: auto, devices: auto, strategy: auto, precision: 32-true,
  gradient_clip_val: null, num_sanity_val_steps: 2, inference_mode: true, enable_checkpointing: true,
  enable_progress_bar: true, enable_model_summary: true}
