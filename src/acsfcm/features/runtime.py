"""ONNX Runtime, with its telemetry off. Nothing else in the package imports it."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from acsfcm.threads import usable_cores

CPU = "CPUExecutionProvider"
_GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")

_sessions: dict[Hashable, Any] = {}
_locks: dict[Hashable, threading.Lock] = {}


def onnxruntime() -> Any:
    # Once it is imported, it has already made a device id and queued an event; see Privacy.md in its wheel.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows, and for a program that imported it before us
    return onnxruntime


def gpu_providers() -> list[str]:
    """Those that the installed build of ONNX Runtime has; the plain one has none."""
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
    session = ort.InferenceSession(graph.read_bytes() if values else graph, options, list(providers))
    session.weights = values  # it may go on using their memory
    return session


def shared_session(name: Hashable, threads: int | None, open_with: Callable[[int], Any]) -> Any:
    """The process's one session of this name and number of threads. Threads may run it at the same time."""
    threads = min(threads or usable_cores(), usable_cores())
    key = name, threads, os.getpid()  # a forked child has none of its parent's pool of threads
    with _locks.setdefault(key, threading.Lock()):
        if key not in _sessions:
            _sessions[key] = open_with(threads)
        return _sessions[key]
