train: 1  # ELBO particles
predict: 30  # posterior draws for the results
validate: 2  # posterior draws during training
