"""The two commands: a shell of Hydra, the terminal and TensorBoard around the library."""

from spinbayes.cli.main import evaluate, train

__all__ = ["evaluate", "train"]
