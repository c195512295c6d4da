train: 1  # ELBO particles
predict: 10  # posterior draws for the results
validate: 1  # posterior draws during training
