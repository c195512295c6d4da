"""Vectors of float32 for numba, which would not keep a tile of sums in registers by itself.

LLVM maps these operations to whatever the processor has. An offset counts floats from an array's first element,
whatever its strides, and nothing here checks one. A count must be a constant. A tile is a tuple of tuples of vectors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from spinbayes.compiling import CPU_FEATURES, compiled

LANES = 16 if "+avx512f" in CPU_FEATURES else 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
intrinsic: Any = extending.intrinsic(prefer_literal=True)
Typed = tuple[Any, Callable[..., Any]]  # a signature, and what writes the instructions


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, *steps: int) -> Any:
    """The arguments are an array, an offset and strides, along each of which the address takes its `steps`."""
    offset = arguments[1]
    for stride, count in zip(arguments[2:], steps, strict=False):
        offset = builder.add(offset, builder.mul(stride, stride.type(count)))
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())


def _repeat(builder: Any, value: Any, times: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, times)(ir.Undefined), value, cgutils.int32_t(0))
    return builder.bitcast(builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, times)(None)), _FLOATS)


def _reader(kind: Any, times: int) -> Any:
    """Reads `count` values of `kind`, `stride` apart, each repeated to fill a vector."""

    def read(_: Any, array: Any, offset: Any, stride: Any, count: Any) -> Typed:
        def write(context: Any, builder: Any, *call: Any) -> Any:
            addresses = [_address(context, builder, *call, kind, step) for step in range(count.literal_value)]
            values = [builder.load(address, align=4) for address in addresses]
            return cgutils.pack_array(builder, [_repeat(builder, v, times) if times > 1 else v for v in values])

        return types.UniTuple(_VECTOR, count.literal_value)(array, types.intp, types.intp, count), write

    return intrinsic(read)


load = _reader(_FLOATS, 1)
load_singles = _reader(ir.FloatType(), LANES)
load_pairs = _reader(ir.DoubleType(), LANES // 2)


@intrinsic
def splat(_: Any, value: Any) -> Typed:
    """One number in every lane."""
    return _VECTOR(types.float32), lambda context, builder, signature, arguments: _repeat(builder, arguments[0])


@intrinsic
def zeros(_: Any, rows: Any, columns: Any) -> Typed:
    tile = types.UniTuple(types.UniTuple(_VECTOR, columns.literal_value), rows.literal_value)
    return tile(rows, columns), lambda context, *_: context.get_constant_null(tile)


def _adder(outer: bool) -> Any:
    """tile[i][j] + left[i] × right[j], or else + left[j] × right[j]."""

    def typed(_: Any, tile: Any, left: Any, right: Any) -> Typed:
        def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sums, kind = arguments[0], ir.FunctionType(_FLOATS, [_FLOATS] * 3)
            fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
            for i, j in np.ndindex(len(tile), len(right)):
                terms = map(builder.extract_value, (*arguments[1:], sums), (i if outer else j, j, [i, j]), strict=True)
                sums = builder.insert_value(sums, builder.call(fma, list(terms)), [i, j])
            return sums

        return tile(tile, left, right), write

    return intrinsic(typed)


add_outer, add_products = _adder(outer=True), _adder(outer=False)


def _writer(summed: bool) -> Any:
    """Writes tile[i][j], or the sum of its lanes, at offset + i × down + j × across."""

    def typed(_: Any, array: Any, offset: Any, down: Any, across: Any, tile: Any) -> Typed:
        def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            for i, j in np.ndindex(len(tile), len(tile.dtype)):
                value = builder.extract_value(arguments[4], [i, j])
                if summed:
                    kind, start = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS]), ir.FloatType()(-0.0)
                    total = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
                    value = builder.call(total, [start, value], fastmath=["reassoc"])
                builder.store(value, _address(context, builder, signature, arguments, value.type, i, j), align=4)

        return types.void(array, types.intp, types.intp, types.intp, tile), write

    return intrinsic(typed)


store, store_sums = _writer(summed=False), _writer(summed=True)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Typed:
    """Starts to bring a line into the cache. Any offset is safe."""

    def write(context: Any, builder: Any, *call: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [_address(context, builder, *call, cgutils.int8_t), *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.intp), write


@intrinsic
def if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Typed:
    """`then` in the lanes where left > right, and `otherwise` in the rest."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _VECTOR(*[_VECTOR] * 4), write


@compiled()
def scratch(size: int) -> np.ndarray:
    """Room for `size` floats, from the start of a cache line: a vector that straddles two takes twice as long."""
    room = np.empty(size + 16, np.float32)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + size]
