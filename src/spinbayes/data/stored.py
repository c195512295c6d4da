"""Held-out splits kept with a run, for data that cannot be made again."""

from typing import Any

from spinbayes.data.base import Data, Problem, Split


def snapshot(data: Data) -> dict[str, Any]:
    """Only tensors and plain values."""
    return {"windows": data.windows, "splits": {name: vars(data.split(name)) for name in data.held_out}}


class Stored(Data):
    def __init__(self, saved: dict[str, Any], problem: Problem) -> None:
        super().__init__(batch_size=1, seed=0)
        self.task, self.n_classes = problem.task, problem.n_classes
        self.saved, self.windows, self.held_out = saved["splits"], saved["windows"], tuple(saved["splits"])

    def load(self, name: str) -> Split:
        return Split(**self.saved[name])
