train: 4  # ELBO particles
predict: 200  # posterior draws for the results
validate: 10  # posterior draws during training
