"""ONNX Runtime, with its telemetry off. Nothing else in the package imports it."""

import os
import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from acsfcm.core.threads import usable_cores

CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_GPUS = (_CUDA, "MIGraphXExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")

_sessions: dict[tuple[Hashable, int, int], Any] = {}
_gpu_lock = threading.Lock()
_locks: dict[Hashable, threading.Lock] = {}


def onnxruntime() -> Any:
    # Once it is imported, it has already made a device id and queued an event; see Privacy.md in its wheel.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows, and for a program that imported it before us
    return onnxruntime


def is_on_gpu(session: Any) -> bool:
    return session.get_providers() != [CPU]


def gpu_providers() -> list[str]:
    """Those that the installed build of ONNX Runtime has; the plain one has none."""
    if any(pid != os.getpid() and is_on_gpu(session) for (_, _, pid), session in list(_sessions.items())):
        return []  # CUDA cannot be used in a fork of a process that has used it
    return [provider for provider in _GPUS if provider in onnxruntime().get_available_providers()]


def open_session(
    graph: Path,
    threads: int,
    weights: Mapping[str, NDArray[Any]] | None = None,
    providers: Sequence[str] = (CPU,),
    save_as: Path | None = None,
) -> Any:
    """Load a graph, filled with `weights`. `save_as` gets a whole copy that suits any processor."""
    ort = onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised; they need not be printed as well
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the next step
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in (weights or {}).items()}
    if values:
        options.add_external_initializers(list(values), list(values.values()))
    if save_as:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = os.fspath(save_as)
    # The runtime prints what a GPU lacks, which would spoil the document of --json.
    with nullcontext() if list(providers) == [CPU] else redirect_stdout(sys.stderr):
        if _CUDA in providers:
            ort.preload_dlls()  # CUDA's libraries from pip are not on the loader's path
        session = ort.InferenceSession(graph.read_bytes() if values else graph, options, list(providers))
    session.weights = values  # it may go on using their memory
    return session


def run(session: Any, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
    """All the outputs. On a GPU threads take turns, since DirectML forbids concurrent runs."""
    with _gpu_lock if is_on_gpu(session) else nullcontext():
        return session.run(None, inputs)


def shared_session(name: Hashable, threads: int | None, open_with: Callable[[int], Any]) -> Any:
    """The process's one session of this name and number of threads. Threads may run it at the same time."""
    threads = min(threads or usable_cores(), usable_cores())
    key = name, threads, os.getpid()  # a forked child has none of its parent's pool of threads
    with _locks.setdefault(key, threading.Lock()):
        if key not in _sessions:
            _sessions[key] = open_with(threads)
        return _sessions[key]


def shipped(graph: Path, threads: int | None) -> Any:
    return shared_session(graph, threads, lambda count: open_session(graph, count))
