"""The operations of the formula language by number, for compiled interpreters."""

import math
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from driftfit.core.arrays import Function

# Unsigned, which spares the compiled loops their test for negative indices.
Addresses = NDArray[np.uint32]

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc"}, "_nrt": False, "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
_OPERATIONS = (
    "add multiply negative reciprocal power abs sign min max sqrt exp log sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh erf log10 log2 log1p expm1"
)
CODES = {name: code for code, name in enumerate(_OPERATIONS.split())}
ADD, MULTIPLY, NEGATIVE, RECIPROCAL, POWER, ABS, SIGN, MIN, MAX, SQRT, EXP, LOG, SIN, COS, TAN = range(15)
ASIN, ACOS, ATAN, SINH, COSH, TANH, ASINH, ACOSH, ATANH, ERF, LOG10, LOG2, LOG1P, EXPM1 = range(15, 29)


def inlined(function: Function) -> Function:
    """Compiled into the `kernel` that calls it."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Cached machine code that cannot allocate. Counting references to its arrays would cost ten times its steps."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


@inlined
def applied(operation: int, u: float, v: float) -> float:
    """Any operation past `NEGATIVE`. One that takes a single operand ignores v."""
    # fmt: off
    return float(
        1.0 / u if operation == RECIPROCAL else
        math.pow(u, v) if operation == POWER else
        abs(u) if operation == ABS else
        np.sign(u) if operation == SIGN else
        np.minimum(u, v) if operation == MIN else
        np.maximum(u, v) if operation == MAX else
        math.sqrt(u) if operation == SQRT else
        math.exp(u) if operation == EXP else
        math.log(u) if operation == LOG else
        math.sin(u) if operation == SIN else
        math.cos(u) if operation == COS else
        math.tan(u) if operation == TAN else
        math.asin(u) if operation == ASIN else
        math.acos(u) if operation == ACOS else
        math.atan(u) if operation == ATAN else
        math.sinh(u) if operation == SINH else
        math.cosh(u) if operation == COSH else
        math.tanh(u) if operation == TANH else
        math.asinh(u) if operation == ASINH else
        math.acosh(u) if operation == ACOSH else
        math.atanh(u) if operation == ATANH else
        math.erf(u) if operation == ERF else
        math.log10(u) if operation == LOG10 else
        np.log2(u) if operation == LOG2 else
        math.log1p(u) if operation == LOG1P else
        math.expm1(u)
    )
    # fmt: on
