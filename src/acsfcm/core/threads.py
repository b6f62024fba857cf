"""Run independent blocks of work on threads, with BLAS held to one. Results come back in order.

Our matrices are small. After each product its threads would spin on the cores that ours need, and its sums
would depend on how many it has.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_lock, _counts, _users = threading.Lock(), list[int](), 0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(work: Callable[[T], R], items: Sequence[T], threads: int | None = None) -> list[R]:
    """Apply `work` to every item, on `threads` threads (default: one a core)."""
    count = min(threads or usable_cores(), len(items))
    if count <= 1:
        return [work(item) for item in items]
    # A pool that lives for one call leaves nothing behind for a forked child to trip on.
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, items))


@cache
def _libraries() -> Any:
    """Finding them takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_counts(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The count is one setting for the whole process, so the last thread to leave restores it."""
    global _users
    with _lock:
        if not _users:
            _counts[:] = [library.get_num_threads() for library in _libraries()]
            _set_counts([1] * len(_counts))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _set_counts(_counts)
