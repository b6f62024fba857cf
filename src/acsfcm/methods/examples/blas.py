"""Hold BLAS to one thread. Its sums depend on its thread count, and descent magnifies the difference."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), ExitStack(), 0
_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The count is one setting for the whole process, so the last thread to leave restores it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
