"""The Pyro model, with its priors, likelihoods, guides and gradient estimators."""
