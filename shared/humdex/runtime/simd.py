"""SIMD operations on vectors of sixteen 16-bit integers, for numba kernels.

numba widens scalar integers to 64 bits, which defeats LLVM's vectorizer on narrow data. These operations emit
LLVM's portable vector instructions directly, so they compile to AVX2, SSE or NEON code as the CPU allows. `+`
saturates and `-` wraps. They work only in compiled code, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
INT16_MAX = 32767

_INT16_VECTOR = ir.VectorType(ir.IntType(16), LANES)
_INT32_VECTOR = ir.VectorType(ir.IntType(32), LANES)


class _SimdType(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `LANES` int16 values."""

    def __init__(self) -> None:
        super().__init__(name="Int16x16")


_SIMD = _SimdType()
register_model(_SimdType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _INT16_VECTOR)
)


def _to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Return the LLVM `value` as a vector, broadcasting it if `numba_type` is a scalar type."""
    if numba_type == _SIMD:
        return value
    scalar = context.cast(builder, value, numba_type, types.int16)
    first = builder.insert_element(_INT16_VECTOR(None), scalar, _INT32_VECTOR.element(0))
    return builder.shuffle_vector(first, first, _INT32_VECTOR(None))


def _make_lanewise_intrinsic(emit: Callable[..., Any]) -> Any:
    """Wrap `emit(builder, *operands)` as an intrinsic of 1, 2 or 4 operands, each a vector or an integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_to_vector(context, builder, *operand) for operand in operands))

    by_operand_count = {
        1: lambda _, a: (_SIMD(a), generate),
        2: lambda _, a, b: (_SIMD(a, b), generate),
        4: lambda _, a, b, c, d: (_SIMD(a, b, c, d), generate),
    }
    return intrinsic(by_operand_count[emit.__code__.co_argcount - 1])


def _emit_llvm_call(builder: Any, name: str, a: Any, b: Any) -> Any:
    """Emit a call to the binary LLVM intrinsic `name` on the vectors `a` and `b`."""
    signature = ir.FunctionType(_INT16_VECTOR, [_INT16_VECTOR, _INT16_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}i16")
    return builder.call(function, [a, b])


def _emit_multiply_high(builder: Any, a: Any, b: Any) -> Any:
    """Emit the high 16 bits of the 32-bit product of the vectors `a` and `b`."""
    product = builder.mul(builder.sext(a, _INT32_VECTOR), builder.sext(b, _INT32_VECTOR))
    return builder.trunc(builder.ashr(product, _INT32_VECTOR([16] * LANES)), _INT16_VECTOR)


broadcast = _make_lanewise_intrinsic(lambda builder, a: a)
minimum = _make_lanewise_intrinsic(lambda builder, a, b: _emit_llvm_call(builder, "smin", a, b))
maximum = _make_lanewise_intrinsic(lambda builder, a, b: _emit_llvm_call(builder, "smax", a, b))
absolute = _make_lanewise_intrinsic(
    lambda builder, a: _emit_llvm_call(builder, "smax", a, builder.sub(_INT16_VECTOR(None), a))
)
multiply_high = _make_lanewise_intrinsic(_emit_multiply_high)
"""`a * b / 65536`, rounded down."""
where_less = _make_lanewise_intrinsic(
    lambda builder, a, b, if_less, otherwise: builder.select(
        builder.icmp_signed("<", a, b), if_less, otherwise
    )
)


def _overload_operator(python_operator: Any, emit: Callable[..., Any]) -> None:
    """Implement `python_operator` with `emit` where the left operand is a vector."""
    operation = _make_lanewise_intrinsic(emit)
    overload(python_operator)(lambda a, b: (lambda a, b: operation(a, b)) if a == _SIMD else None)


_overload_operator(operator.add, lambda builder, a, b: _emit_llvm_call(builder, "sadd.sat", a, b))
_overload_operator(operator.sub, lambda builder, a, b: builder.sub(a, b))
_overload_operator(operator.mul, lambda builder, a, b: builder.mul(a, b))
_overload_operator(operator.and_, lambda builder, a, b: builder.and_(a, b))
_overload_operator(operator.rshift, lambda builder, a, b: builder.ashr(a, b))


def _emit_row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a pointer to row `values[1]` of the array `values[0]`, whose rows are `LANES` wide."""
    numba_type = signature.args[0]
    data = context.make_array(numba_type)(context, builder, values[0]).data
    rows = builder.bitcast(data, ir.VectorType(ir.IntType(numba_type.dtype.bitwidth), LANES).as_pointer())
    return builder.gep(rows, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _define_load(_: Any, array: Any, row: Any) -> Any:
    """Return the signature and the code generator of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sext(
            builder.load(_emit_row_pointer(context, builder, signature, values), align=1), _INT16_VECTOR
        )

    return _SIMD(array, row), generate


def _define_store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Return the signature and the code generator of `store`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _emit_row_pointer(context, builder, signature, values), align=2)

    return types.void(array, row, value), generate


def _define_mask_below(_: Any, value: Any, bound: Any) -> Any:
    """Return the signature and the code generator of `mask_below`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        below = builder.icmp_signed("<", values[0], _to_vector(context, builder, values[1], bound))
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(value, bound), generate


def _define_prefetch(_: Any, array: Any, index: Any) -> Any:
    """Return the signature and the code generator of `prefetch`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INT32_VECTOR.element] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        data_read_flags = [_INT32_VECTOR.element(flag) for flag in (0, 3, 1)]
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *data_read_flags])

    return types.void(array, index), generate


prefetch: Any = intrinsic(_define_prefetch)
"""`prefetch(array, index)`: start fetching an element, by flat index, into the cache. Any index is safe."""
load: Any = intrinsic(_define_load)
"""`load(array, row)`: a row of a contiguous int8 or int16 array that is `LANES` wide."""
store: Any = intrinsic(_define_store)
"""`store(array, row, lanes)`, into an int16 array."""
mask_below: Any = intrinsic(_define_mask_below)
"""`mask_below(lanes, bound)`: an integer with one bit set for each lane under the bound."""
