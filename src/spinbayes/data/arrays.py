"""Data that the user holds already, as arrays or behind a DataLoader."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from spinbayes.data.base import Batch, Data, Split
from spinbayes.data.encoding import as_tensor
from spinbayes.errors import UserError


class Arrays(Data):
    """Training rows alone."""

    def __init__(self, inputs: Tensor, targets: Tensor, batch_size: int, seed: int) -> None:
        super().__init__(batch_size, seed)
        self.train = Split(inputs, targets)

    def load(self, name: str) -> Split:
        return self.train


def as_pair(batch: Any) -> Batch:
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise UserError(f"expected each batch to be (inputs, targets), and got a {type(batch).__name__}")
    inputs, targets = batch
    if isinstance(inputs, Tensor) and isinstance(targets, Tensor):
        return inputs, targets
    return as_tensor(inputs, "inputs"), as_tensor(targets, "targets")


def gathered(batches: Iterable[Any]) -> Batch:
    """One pass over batches of (inputs, targets), end to end."""
    inputs, targets = zip(*map(as_pair, batches), strict=True)
    return torch.cat(inputs), torch.cat(targets)


def inputs_of(source: Any) -> Any:
    """A DataLoader's inputs, without any targets. Anything else stays as it is."""
    if not isinstance(source, DataLoader):
        return source
    if isinstance(source.sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler):
        raise UserError("predictions come in the order of their inputs, so expected a DataLoader that does not shuffle")
    if source.drop_last:
        raise UserError("every input gets a prediction, so expected a DataLoader without drop_last")
    with torch.random.fork_rng(devices=[]):  # a DataLoader takes a seed, which would change the draws that follow
        return torch.cat([as_tensor(own[0] if isinstance(own, tuple | list) else own, "inputs") for own in source])
