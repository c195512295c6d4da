"""Faster ways to the plain formulas of `nets` and `bayes`, mostly float32 CPU routines in numba. See `apply`."""
