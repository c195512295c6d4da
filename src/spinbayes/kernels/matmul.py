"""Batched matrix products with a short inner axis, on operands that `torch.bmm` would first copy."""

from typing import Any

import numba
import numpy as np
from llvmlite import binding
from torch import Tensor

from spinbayes.compiling import cached, compiled
from spinbayes.kernels.launch import launch
from spinbayes.kernels.simd import LANES, add_outer, load, load_singles, prefetch, store, zeros

WIDEST = LANES // 4  # AVX-512 has twice the registers, too
_FLOATS = numba.types.CPointer(numba.float32)
_SIGNATURE = numba.void(_FLOATS, _FLOATS, _FLOATS, *[numba.intp] * 11)


@numba.njit
def _by_tiles(operands: Any, sizes: Any, strides: Any, height: int, width: int) -> None:
    """A tile is `height` rows of `width` vectors. The last of a row or a column overlaps the one before it."""
    (left, right, out), (n_batches, n_rows, n_columns, n_inner) = operands, sizes
    left_batch, left_down, left_across, right_batch, right_down, out_batch, out_down = strides
    for batch in range(n_batches):
        for first_column in range(0, n_columns, width * LANES):
            for first_row in range(0, n_rows, height):
                row, column = min(first_row, n_rows - height), min(first_column, n_columns - width * LANES)
                at, by = batch * left_batch + row * left_down, batch * right_batch + column
                to = batch * out_batch + row * out_down + column
                for y in range(height):
                    for x in range(width):
                        prefetch(out, to + y * out_down + x * LANES)
                ahead = (width + first_row // height % width) * LANES  # the tiles of a column fetch the next one
                sums, end = zeros(height, width), by + n_inner * right_down
                while by != end:  # LLVM would unroll a counted loop, and run out of registers
                    prefetch(right, by + ahead)
                    sums = add_outer(sums, load_singles(left, at, left_down, height), load(right, by, LANES, width))
                    at, by = at + left_across, by + right_down
                store(out, to, out_down, LANES, sums)


@numba.njit
def _at_best_height(operands: Any, sizes: Any, strides: Any, width: int) -> None:
    """A taller tile loads less for each product, and may repeat more rows."""
    rows = sizes[1]
    tall, middling, short = -(-rows // 6) * 15, -(-rows // 5) * 13, -(-rows // 4) * 11
    if rows >= 6 and tall <= min(middling, short):
        _by_tiles(operands, sizes, strides, 6, width)
    elif rows >= 5 and middling <= short:
        _by_tiles(operands, sizes, strides, 5, width)
    else:
        _by_tiles(operands, sizes, strides, 4, width)


@cached(numba.cfunc, _SIGNATURE)
def _by_best_tiles(left, right, out, s0, s1, s2, s3, t0, t1, t2, t3, t4, t5, t6):  # type: ignore[no-untyped-def]
    """The arguments of `_by_tiles`, spelled out because a C function takes no tuples."""
    flat = numba.carray(left, 1), numba.carray(right, 1), numba.carray(out, 1)
    sizes, strides = (s0, s1, s2, s3), (t0, t1, t2, t3, t4, t5, t6)
    if sizes[1] < 4:
        _by_tiles(flat, sizes, strides, 1, 1)
    elif sizes[2] >= WIDEST * LANES:
        _at_best_height(flat, sizes, strides, WIDEST)
    elif sizes[2] >= 2 * LANES:
        _at_best_height(flat, sizes, strides, 2)
    else:
        _at_best_height(flat, sizes, strides, 1)


# Called by name, it is compiled once. numba would otherwise compile it again inside every caller.
binding.add_symbol("spinbayes_multiply", _by_best_tiles.address)
_external: Any = numba.types.ExternalFunction("spinbayes_multiply", _SIGNATURE)


@numba.njit
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right for three-axis arrays, on one thread. `left` may be one matrix for the whole batch.

    The rows of `right` and `out` must be contiguous, and at least a vector long.
    """
    a, b, c = left.strides, right.strides, out.strides
    of_left = a[0] // 4 if len(left) > 1 else 0, a[1] // 4, a[2] // 4
    of_others = b[0] // 4, max(b[1] // 4, 1), c[0] // 4, c[1] // 4  # a lone row's stride may be 0
    _external(left.ctypes, right.ctypes, out.ctypes, *(out.shape + left.shape[2:] + of_left + of_others))


@compiled(parallel=True)
def _multiply_all(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for job in numba.prange(out.shape[0] * out.shape[1]):
        i, j = divmod(np.int64(job), out.shape[1])
        multiply(left[i, j], right[i, j], out[i, j])


def multiply_into(out: Tensor, left: Tensor, right: Tensor) -> None:
    """`multiply` with three batch axes, which broadcast. Threads share out the first two."""
    launch(_multiply_all, *(operand.expand(*out.shape[:3], -1, -1) for operand in (left, right)), out)
