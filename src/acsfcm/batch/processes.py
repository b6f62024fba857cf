"""Workers on this machine. They are processes, since a small photo's time is largely Python's."""

import gc
import multiprocessing
import os
import signal
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import wait
from typing import Any

from acsfcm.batch.memory import Allowance, free_memory
from acsfcm.batch.workers import T, Work
from acsfcm.core.errors import AcsfcmError

_BYTES_A_PROCESS = 200 << 20
_MOST_ON_WINDOWS = 61

_allowance: Allowance | None = None


def _exit_on(alarms: list[Any]) -> None:
    wait(alarms)
    os._exit(1)


def _start_worker(allowance: Allowance | None, stop: Any) -> None:
    global _allowance
    _allowance = allowance
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.freeze()  # a sweep would copy every page shared with the parent
    parent = multiprocessing.parent_process()
    assert parent is not None
    threading.Thread(target=_exit_on, args=([parent.sentinel, stop],), daemon=True).start()


def _run(work: Work[T], items: list[T]) -> list[Any]:
    return [work(item, _allowance) for item in items]


class Processes:
    """Up to `most` processes, which end with this one, however it ends."""

    def __init__(self, most: int) -> None:
        self._memory = free_memory()
        fitting = max(self._memory // 3 // _BYTES_A_PROCESS, 1)
        self.count = min(most, fitting, _MOST_ON_WINDOWS if os.name == "nt" else most)
        self._stop_signal, self._stop = multiprocessing.Pipe(duplex=False)
        try:
            self._pool = self._new_pool()
            self._pool.submit(int).result()  # fork now, before this process can have used a GPU
        except (OSError, NotImplementedError) as error:  # such as where /dev/shm is missing or full
            raise AcsfcmError(f"Cannot start worker processes: {error}") from error

    def _new_pool(self) -> ProcessPoolExecutor:
        allowance = None
        if self.count > 1:
            used = multiprocessing.RawValue("q")
            allowance = Allowance(self._memory // 2, multiprocessing.Condition(), used)
        return ProcessPoolExecutor(
            self.count, initializer=_start_worker, initargs=(allowance, self._stop_signal)
        )

    def submit(self, work: Work[T], items: list[T]) -> "Future[list[Any]]":
        try:
            return self._pool.submit(_run, work, items)
        except BrokenProcessPool:
            self._pool.shutdown()
            self._pool = self._new_pool()
            return self._pool.submit(_run, work, items)

    def results(self, future: "Future[list[Any]]") -> list[Any] | None:
        return None if isinstance(future.exception(), BrokenProcessPool) else future.result()

    def check(self) -> None:
        pass

    def close(self) -> None:
        """Stop at once: an image left half-way is done again by the next run."""
        self._stop.send_bytes(b"")
        self._pool.shutdown()
        self._stop.close()
        self._stop_signal.close()
