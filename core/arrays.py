"""Names for array types, masks, the one way to compile a loop, and the one way to hold BLAS to a thread."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """Machine code, cached on disk, that releases the interpreter lock and may reorder sums to vectorise them."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def compiled_step(function: Function) -> Function:
    """The same for a step of a hot loop that makes no array, and so need not count references to those it is given."""
    return cast(Function, numba.njit(**{**_OPTIONS, "_nrt": False})(function))


def mask_of(size: int, indices: Indices | list[int]) -> Mask:
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def single_threaded_blas() -> AbstractContextManager[object]:
    """Threads share out rows instead: that is faster on small matrices, and the last bits do not depend on them."""
    limiter: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limiter


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
