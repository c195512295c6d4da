"""Lattices, samplers, exact solutions and scaling analysis, in NumPy and numba."""
