"""Batched matrix products with a short inner axis, on operands that `torch.bmm` would first copy."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from spinbayes.kernels.launch import launch
from spinbayes.kernels.simd import LANES, fma, load, splat, splat_from, store

ROWS, COLUMNS = 6, 2 * LANES  # a tile of sums that stays in registers
BAND = 256  # the columns of one job
MAX_INNER = 512  # past this a tile's columns leave the fastest cache


@numba.njit(forceinline=True)
def _add(sums: Any, left: np.ndarray, at: int, right: Any) -> Any:
    factor = splat_from(left, at)
    return fma(factor, right[0], sums[0]), fma(factor, right[1], sums[1])


@numba.njit(parallel=True, cache=True)
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """The last tile of a row or a column overlaps the one before it."""
    n_rows, n_columns = out.shape[1:]
    bands, down = -(-n_columns // BAND), left.strides[1] // 4
    for job in numba.prange(len(out) * bands):
        batch, band = divmod(np.int64(job), bands)
        for first_row in range(0, n_rows, ROWS):
            for first_column in range(band * BAND, min((band + 1) * BAND, n_columns), COLUMNS):
                row, column = min(first_row, n_rows - ROWS), min(first_column, n_columns - COLUMNS)
                at = (batch * left.strides[0] + row * left.strides[1]) // 4
                by = batch * right.strides[0] // 4 + column
                a = b = c = d = e = f = (splat(0), splat(0))
                for _ in range(left.shape[2]):
                    pair = load(right, by), load(right, by + LANES)
                    a, b = _add(a, left, at, pair), _add(b, left, at + down, pair)
                    c, d = _add(c, left, at + 2 * down, pair), _add(d, left, at + 3 * down, pair)
                    e, f = _add(e, left, at + 4 * down, pair), _add(f, left, at + 5 * down, pair)
                    at, by = at + left.strides[2] // 4, by + right.strides[1] // 4
                for number, sums in enumerate((a, b, c, d, e, f), row):
                    to = (batch * out.strides[0] + number * out.strides[1]) // 4 + column
                    store(out, to, sums[0])
                    store(out, to + LANES, sums[1])


def _product(left: Tensor, right: Tensor) -> Tensor:
    (batch, rows, inner), columns = left.shape, right.shape[2]
    valid = right.shape[:2] == (batch, inner) and left.dtype == right.dtype == torch.float32
    if not valid or rows < ROWS or columns < COLUMNS or inner > MAX_INNER:
        return torch.bmm(left, right)
    rows_outermost = batch > 1 and left.stride(1) > left.stride(0) > 0
    out = torch.empty_permuted((batch, rows, columns), (1, 0, 2) if rows_outermost else (0, 1, 2), dtype=left.dtype)
    launch(_multiply, left, right if right.stride(2) == 1 else right.contiguous(), out)
    return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        return _product(left, right)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = context.saved_tensors
        by_left = bmm(upstream, right.mT) if context.needs_input_grad[0] else None
        if not context.needs_input_grad[1]:
            return by_left, None
        return by_left, bmm(left.mT, upstream) if right.stride(2) == 1 else bmm(upstream.mT, left).mT


def bmm(left: Tensor, right: Tensor) -> Tensor:
    """`torch.bmm`. Where the rows of `left` are outermost in memory, the result's may be too."""
    return _Product.apply(left, right)
