"""Inference for models that are linear in their weights, in NumPy and float64."""
