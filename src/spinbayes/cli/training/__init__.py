"""Fitting under a command: the trainer, its processes, and saving so that a run can be resumed."""
