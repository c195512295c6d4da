"""Keeping many small results of large computations.

In a list, each result can sit in the gap that its activations left, so that the next ones no longer fit there.
Under glibc a few megabytes of draws then hold gigabytes of heap. Copying them into one block avoids that.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


class Rows:
    """A tensor that grows along its first axis, in a block that doubles when it is full."""

    def __init__(self) -> None:
        self._block, self._count = torch.empty(0), 0

    def __len__(self) -> int:
        return self._count

    def extend(self, rows: Tensor) -> None:
        """By [row, ...]."""
        end = self._count + len(rows)
        if not self._count:
            self._block = torch.empty_like(rows)
        elif end > len(self._block):
            full, self._block = self._block, rows.new_empty(max(end, 2 * self._count), *rows.shape[1:])
            self._block[: self._count] = full[: self._count]
        self._block[self._count : end], self._count = rows, end

    def keep_every_other(self) -> None:
        kept = self._block[: self._count : 2].clone()
        self._block[: len(kept)], self._count = kept, len(kept)

    def tensor(self) -> Tensor:
        """[row, ...], without the spare room."""
        return self._block[: self._count].clone()


class Thinned:
    """Keeps an evenly spaced `room` of however many tensors it is given, or fewer. `room` is even, or holds all."""

    def __init__(self, room: int) -> None:
        self.rows, self.room, self.stride, self.count = Rows(), room, 1, 0

    def add(self, value: Tensor) -> None:
        if self.count % self.stride == 0:
            if len(self.rows) == self.room:  # an even number, so the doubled stride also falls on this one
                self.rows.keep_every_other()
                self.stride *= 2
            self.rows.extend(value[None])
        self.count += 1


def concatenated(parts: Iterable[Tensor]) -> Tensor:
    """`torch.cat` of parts that are computed one at a time."""
    rows = Rows()
    for part in parts:
        rows.extend(part)
    return rows.tensor()
