"""Hold BLAS to one thread while we work.

Our matrices are small. After each product its threads would spin on the cores that ours need, and its sums
would depend on how many it has.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@cache
def _libraries() -> Any:
    """Finding them takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The count is one setting for the whole process, so the last thread to leave restores it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
