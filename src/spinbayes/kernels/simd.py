"""A vector of float32 for numba, which would not keep a tile of sums in registers by itself.

LLVM maps these operations to whatever the processor has. Nothing here checks an index.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

LANES = 16 if "+avx512f" in binding.get_host_cpu_features().flatten() else 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
intrinsic: Any = extending.intrinsic  # its annotations keep the first argument, which callers do not pass
Typed = tuple[Any, Callable[..., Any]]  # a signature, and what writes the instructions


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The first argument is an array, and the second counts floats from its first element, whatever its strides."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


@intrinsic
def splat(_: Any, value: Any) -> Typed:
    """One number in every lane."""
    return _VECTOR(types.float32), lambda context, builder, signature, arguments: _repeat(builder, arguments[0])


@intrinsic
def splat_from(_: Any, array: Any, offset: Any) -> Typed:
    """One element in every lane."""

    def write(context: Any, builder: Any, *call: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, *call)))

    return _VECTOR(array, types.intp), write


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Typed:
    def write(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, *call), _FLOATS.as_pointer()), align=4)

    return _VECTOR(array, types.intp), write


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Typed:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _FLOATS.as_pointer())
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.intp, _VECTOR), write


@intrinsic
def fma(_: Any, left: Any, right: Any, total: Any) -> Typed:
    """left × right + total."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), arguments
        )

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), write


@intrinsic
def if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Typed:
    """`then` in the lanes where left > right, and `otherwise` in the rest."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _VECTOR(*[_VECTOR] * 4), write
