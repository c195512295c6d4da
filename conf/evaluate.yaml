defaults:
  - common
  - _self_
  - mc: null
  # The model comes from the run. These are listed only because a data set may name them.
  - method: null
  - net: null
  - prior: null
  - likelihood: null
  - guide: null
  - ood: null
  - data: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: ???  # the run folder
seed: null  # null keeps the run's own
threads: null  # torch's own choice, within the job's share of the cores
kernels: true  # false keeps to plain torch
mc:
  predict: null
trainer:
  accelerator: null  # null keeps the run's own, if this machine has it

hydra:
  help:
    template: |
      Evaluates a finished run from its folder, and writes the results to a new one.

        python evaluate.py run=DIR
        python evaluate.py run=DIR data=mehta mc.predict=200
        python evaluate.py run=DIR data.n_test=1000
        python evaluate.py run=DIR ood=fashion_mnist

      Change any of these values with key=value:

      $CONFIG
