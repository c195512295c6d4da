"""Scores, uncertainties and intervals."""
