defaults:
  - member: map  # or method/member=svi
  - _self_

_target_: spinbayes.methods.ensemble.Ensemble
size: 5
