"""Run independent blocks of work on threads. Results come back in order, so the count never matters."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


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


def spans(length: int, step: int) -> list[slice]:
    """Cut range(length) into slices of `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
