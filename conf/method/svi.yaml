defaults:
  - start: near_prior
  - _self_

_target_: spinbayes.methods.svi.SVI
estimator: local  # or shared, flipout
learning_rate: ${suggested.learning_rate}
scale_learning_rate: ${suggested.scale_learning_rate}  # for the guide's sds
schedule: cosine  # or constant
kl_weight: 1.0  # 1 is the true ELBO; less is tempering
kl_warm_up: 0  # steps over which the KL's weight rises from zero
link: exp  # from the parameter rho to the sd; or softplus
