"""Sixteen numbers that move as one through the processor's vector units.

The filter carries the derivatives of every quantity by sixteen parameters at a time. Loops that short spend most of
their time on their own set-up, so compiled code gets a type for them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from driftfit.core.arrays import Vector

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_CACHE_LINE = 64


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)  # type: ignore[no-untyped-call]


_LANES = _LanesType("lanes")
# Callers leave out the first argument, which is the compiler's.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def aligned_zeros(size: int) -> Vector:
    """Starting on a cache line, so that no load straddles two."""
    room = np.zeros(size + _CACHE_LINE // 8)
    first = -room.ctypes.data % _CACHE_LINE // 8
    return room[first : first + size]


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@_intrinsic
def nothing(_: Any) -> Any:
    """Zeros."""
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * WIDTH)


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """array[offset : offset + WIDTH], of a contiguous vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=8)

    return _LANES(array, offset), generate


@_intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)

    return types.void(array, offset, lanes), generate


@_intrinsic
def plus(_: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """total + scale · lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), arguments[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), [0] * WIDTH))
        return builder.fadd(arguments[0], builder.fmul(spread, arguments[2], flags=["contract"]), flags=["contract"])

    return _LANES(total, types.float64, lanes), generate
