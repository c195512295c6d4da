"""Bayesian machine learning on spin systems."""
