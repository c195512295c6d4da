"""Inference of couplings and fields, in NumPy and float64."""
