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
from numba.core import event
from numpy.typing import NDArray

from acsfcm.core import compiling
from acsfcm.core.errors import AcsfcmError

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

_NEWEST_CHECKED_NUMBA = (0, 68)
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


class _Announcer(event.Listener):
    """Hears of a compilation, which Numba starts only when its cache has nothing."""

    def __init__(self, is_cached: bool) -> None:
        self._is_cached = is_cached

    def on_start(self, event: Any) -> None:
        compiling.announce(self._is_cached)

    def on_end(self, event: Any) -> None:
        pass


def _load_quickly(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Take machine code from the cache without importing all that compiling needs: a third of start-up.

    This uses Numba's private parts, so only on releases that they were checked with. Any failure
    leaves the work to the public route.
    """
    if numba.version_info.short > _NEWEST_CHECKED_NUMBA:
        return False
    try:
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.runtime import rtsys

        with global_compiler_lock:
            rtsys.initialize(dispatcher.targetctx)
            compiled = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
            if compiled is not None:
                dispatcher.add_overload(compiled)
    except Exception:
        return False
    return compiled is not None


class Kernel(Generic[P, R]):
    """A function that runs compiled and without the GIL."""

    def __init__(self, function: Callable[P, R], fastmath: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options = {"nogil": True, "error_model": "numpy", "fastmath": _FAST if fastmath else False}
        if fastmath and numba.version_info.short <= _NEWEST_CHECKED_NUMBA:
            # A private switch. Counting references to slices makes the search a third slower.
            self._options["_nrt"] = False
        self._compiled: Any = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self.compile())(*args, **kwargs)

    def compile(self) -> Any:
        """Load the machine code from the cache, or make it; return Numba's dispatcher."""
        if numba.config.DISABLE_JIT:  # as plain Python, sums of small integers would overflow
            raise AcsfcmError("acsfcm needs Numba's compiler: unset NUMBA_DISABLE_JIT.")
        with _lock:
            if self._compiled is None:
                signature = tuple(
                    _SCALARS.get(parameter.annotation) or get_args(parameter.annotation)[1]
                    for parameter in inspect.signature(self._function).parameters.values()
                )
                try:
                    dispatcher, is_cached = numba.njit(cache=True, **self._options)(self._function), True
                except RuntimeError:  # neither the install nor the user's cache folder is writable
                    dispatcher, is_cached = numba.njit(**self._options)(self._function), False
                if not _load_quickly(dispatcher, signature):
                    with event.install_listener("numba:compile", _Announcer(is_cached)):
                        dispatcher.compile(signature)
                dispatcher.disable_compile()
                self._compiled = dispatcher
        return self._compiled


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile `function`, letting sums be reordered so that they vectorise. It may not make arrays."""
    return Kernel(function, fastmath=True)


def exact_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile `function` in strict arithmetic: a pixel's result cannot depend on its place in a block."""
    return Kernel(function, fastmath=False)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper that kernels in the same file call."""
    return cast(Callable[P, R], numba.njit(inline="always")(function))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a long helper of exact kernels in the same file. Inlining it would take seconds to compile."""
    return cast(Callable[P, R], numba.njit(error_model="numpy", fastmath=False)(function))
