"""Numba kernels with one signature each, read from their annotations and compiled on first use.

One signature means that a read-only or strided array can never trigger a second compilation.
Numba's cache only watches the file that a kernel is in, so a kernel's `inline` helpers and
constants must live in that same file.
"""

import functools
import inspect
import os
import threading
from collections.abc import Callable
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, cast, get_args

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from acsfcm import compiling

P = ParamSpec("P")
R = TypeVar("R")

# C-contiguous arrays, named by element type and number of axes. `Const` ones may be read-only.
F32x1 = Annotated[NDArray[np.float32], numba.float32[::1]]
F32x2 = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
F32x3 = Annotated[NDArray[np.float32], numba.float32[:, :, ::1]]
F64x1 = Annotated[NDArray[np.float64], numba.float64[::1]]
F64x2 = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
F64x3 = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
I32x1 = Annotated[NDArray[np.int32], numba.int32[::1]]
I32x2 = Annotated[NDArray[np.int32], numba.int32[:, ::1]]
I64x1 = Annotated[NDArray[np.int64], numba.int64[::1]]
I64x2 = Annotated[NDArray[np.int64], numba.int64[:, ::1]]
U8x1 = Annotated[NDArray[np.uint8], numba.uint8[::1]]
U8x2 = Annotated[NDArray[np.uint8], numba.uint8[:, ::1]]
U16x1 = Annotated[NDArray[np.uint16], numba.uint16[::1]]
U16x2 = Annotated[NDArray[np.uint16], numba.uint16[:, ::1]]
U32x1 = Annotated[NDArray[np.uint32], numba.uint32[::1]]
ConstU8x1 = Annotated[NDArray[np.uint8], numba.uint8[::1].copy(readonly=True)]
ConstU8x2 = Annotated[NDArray[np.uint8], numba.uint8[:, ::1].copy(readonly=True)]
ConstU16x1 = Annotated[NDArray[np.uint16], numba.uint16[::1].copy(readonly=True)]

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Full fastmath would also assume that NaN and infinity never occur.
_FAST = {"reassoc", "contract", "arcp", "nsz"}

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in the middle of a compilation would inherit Numba's lock, held for ever.
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


class _QuickCache(FunctionCache):
    """Numba's cache, without first importing all that compiling needs: that is half of its start-up."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with global_compiler_lock, self._guard_against_spurious_io_errors():
            rtsys.initialize(target_context)
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        compiling.announce(is_cached=True)
        return None


class Kernel(Generic[P, R]):
    """A function that runs compiled and without the GIL."""

    def __init__(self, function: Callable[P, R], fastmath: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options = {"nogil": True, "error_model": "numpy", "fastmath": _FAST if fastmath else False}
        self._compiled: Any = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self.compile())(*args, **kwargs)

    def compile(self) -> Any:
        """Load the machine code from the cache, or make it; return Numba's dispatcher."""
        with _lock:
            if self._compiled is None:
                signature = tuple(
                    _SCALARS.get(parameter.annotation) or get_args(parameter.annotation)[1]
                    for parameter in inspect.signature(self._function).parameters.values()
                )
                dispatcher = numba.njit(**self._options)(self._function)
                try:
                    dispatcher._cache = _QuickCache(self._function)
                except RuntimeError:  # neither the install nor the user's cache folder is writable
                    compiling.announce(is_cached=False)
                dispatcher.compile(signature)
                dispatcher.disable_compile()
                self._compiled = dispatcher
        return self._compiled


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile `function`, letting sums be reordered so that they vectorise."""
    return Kernel(function, fastmath=True)


def exact_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile `function` in strict arithmetic: a pixel's result cannot depend on its place in a block."""
    return Kernel(function, fastmath=False)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper that kernels in the same file call."""
    return cast(Callable[P, R], numba.njit(inline="always")(function))
