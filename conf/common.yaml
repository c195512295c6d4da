# What train.yaml and evaluate.yaml share.
run_dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}  # where this command writes; it must be new or empty
trust: []  # classes from outside spinbayes that a saved run may use

hydra:
  run:
    dir: .
  sweep:
    dir: ${run_dir}
    subdir: ${hydra.job.num}
  output_subdir: null
  callbacks:
    sweep:
      _target_: spinbayes.cli.main.SweepHooks
  job:
    chdir: false
