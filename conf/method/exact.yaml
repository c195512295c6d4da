_target_: spinbayes.methods.exact.Exact
tune_scale: false  # true takes the prior scale of greatest evidence
