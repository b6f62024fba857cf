"""Workers of an existing `dask.distributed` cluster that shares our file system."""

import ctypes
import logging
import os
import pickle
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from acsfcm import __version__
from acsfcm.batch.memory import Allowance, free_memory
from acsfcm.batch.workers import T, Work
from acsfcm.core.errors import AcsfcmError
from acsfcm.io.atomic import PARTIAL_SUFFIX, reporting_write_errors

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_FIRST_WORKER = 15
_SECONDS_WITHOUT_WORKERS = 120
_SECONDS_BETWEEN_LOOKS = 5


def _by_value() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Nested functions are pickled whole, so these also load where acsfcm is not installed."""

    def obstacle(version: str, paths: list[str], output: str) -> str | None:
        try:
            import acsfcm
        except ImportError as error:
            return f"cannot import acsfcm ({error}). Install it where the workers run"
        if (found := getattr(acsfcm, "__version__", "unknown")) != version:
            return f"has acsfcm {found}, and this is {version}. Install the same version everywhere"
        for path in paths:
            if not os.access(path, os.R_OK):
                shown = output if path.endswith(PARTIAL_SUFFIX) else path
                return f"cannot see {shown}. Workers need the same files at the same paths"
        return None if os.access(output, os.W_OK) else f"cannot write to {output}"

    def acsfcm_images(call: bytes) -> Any:
        function, *arguments = pickle.loads(call)
        return function(*arguments)

    return obstacle, acsfcm_images


_obstacle, _call = _by_value()
_choosing_allowance = threading.Lock()


@cache
def _allowance(limit: int | None) -> Allowance:
    """One for all the threads of a worker, below the level at which Dask pauses it."""
    return Allowance((limit or free_memory()) // 2, threading.Condition(), ctypes.c_int64())


def _run(work: Work[T], items: list[T]) -> list[Any]:
    from distributed import get_worker

    with _choosing_allowance:
        allowance = _allowance(get_worker().memory_manager.memory_limit)
    return [work(item, allowance) for item in items]


def _cause(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise AcsfcmError(
            '--scheduler needs Dask. In the acsfcm checkout, run: pip install ".[dask]"'
        ) from None
    # Dask logs a traceback for each failure that is also raised to us.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False, name="acsfcm")
    except Exception as error:  # a bad address, a closed port and another service each raise their own
        reason = error.__cause__ if isinstance(error.__cause__, OSError) else error
        raise AcsfcmError(
            f"Cannot reach a Dask scheduler at {address} ({_cause(reason)}). "
            "Is `dask scheduler` running there?"
        ) from error


class Cluster:
    """Each worker, late-comers too, must have this version and see `inputs` and the `output` folder."""

    def __init__(self, address: str, inputs: list[Path], output: Path) -> None:
        self._address, self._inputs, self._output = address, inputs, output
        self._client = _connect(address)
        self._executor = self._client.get_executor(pure=False)
        self._approved: set[str] = set()
        self.count = 1
        try:
            self._give_up_at = time.monotonic() + _SECONDS_FOR_FIRST_WORKER
            while not self._look():
                time.sleep(0.2)
        except BaseException:
            self.close()
            raise

    def _lost(self, error: BaseException) -> AcsfcmError:
        return AcsfcmError(
            f"The cluster at {self._address} failed ({_cause(error)}). Run the same command to go on."
        )

    def _look(self) -> bool:
        """Whether there are workers."""
        self._looked_at = time.monotonic()
        try:
            threads = self._client.nthreads()
        except Exception as error:
            raise self._lost(error) from error
        if not threads:
            if self._looked_at > self._give_up_at:
                raise AcsfcmError(f"The scheduler has no workers. Start some: dask worker {self._address}")
            return False
        self._give_up_at = self._looked_at + _SECONDS_WITHOUT_WORKERS
        self.count = sum(threads.values())
        if newcomers := sorted(threads.keys() - self._approved):
            self._examine(newcomers)
        return True

    def _examine(self, workers: list[str]) -> None:
        # A worker with a folder of its own at the same path will not find this file in it.
        token = self._output / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"
        with reporting_write_errors(self._output):
            self._output.mkdir(parents=True, exist_ok=True)
            token.touch()
        arguments = __version__, [*map(str, self._inputs), str(token)], str(self._output)
        try:
            answers = self._client.run(_obstacle, *arguments, workers=workers, on_error="return")
        except Exception as error:
            raise self._lost(error) from error
        finally:
            token.unlink(missing_ok=True)
        for worker, answer in answers.items():
            if answer and not isinstance(answer, OSError):  # one that has just died is no obstacle
                raise AcsfcmError(f"The Dask worker {worker} {answer}.")
        self._approved.update(workers)

    def submit(self, work: Work[T], items: list[T]) -> "Future[list[Any]]":
        try:
            return self._executor.submit(_call, pickle.dumps((_run, work, items)))
        except Exception as error:
            raise self._lost(error) from error

    def results(self, future: "Future[list[Any]]") -> list[Any] | None:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:  # Dask has already tried other workers
            return None
        except (Exception, CancelledError) as error:
            self._look()
            raise self._lost(error) from error

    def check(self) -> None:
        if time.monotonic() > self._looked_at + _SECONDS_BETWEEN_LOOKS:
            self._look()

    def close(self) -> None:
        """The scheduler forgets the tasks of a client that has left."""
        with suppress(Exception):
            self._client.close(timeout=_SECONDS_TO_CONNECT)
