"""The first run: say that kernels are being compiled, and let the command line compile them all at once."""

import logging
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from acsfcm.threads import usable_cores

# Every module with kernels, roughly in the order that a run needs them.
SEGMENTING = (
    *("features.levels", "features.colour", "engine.condense", "engine.seeding", "engine.kernels"),
    *(
        "methods.tally",
        "methods.colour_table",
        "export.overlay",
        "graph.network",
        "graph.superpixels",
        "graph.graph",
    ),
    *("graph.merging", "graph.connected", "graph.cues", "graph.outlines"),
    *("features.smoothing", "features.texture"),
)
EVALUATING = ("evaluation.correspondence", "evaluation.thinning")

_is_announced = False
_is_cache_cold = False
_helpers: list[subprocess.Popen[bytes]] | None = None  # a list while `all_at_once` is in force


def kernels(modules: Iterable[str]) -> Iterator[Any]:
    for name in modules:
        members = list(vars(import_module(f"acsfcm.{name}")).values())
        yield from (member for member in members if type(member).__name__ == "Kernel")


def load(modules: Iterable[str]) -> None:
    """Have these modules' kernels ready, so that worker processes do not each compile them."""
    for kernel in kernels(modules):
        kernel.compile()


def announce(is_cached: bool) -> None:
    """Called before a kernel is compiled."""
    global _is_announced, _is_cache_cold
    if _is_announced:
        return
    _is_announced, _is_cache_cold = True, is_cached
    logging.getLogger("acsfcm").warning(
        "Compiling for this machine. This happens once and takes a few seconds."
        if is_cached
        else "Compiling, as on every run until NUMBA_CACHE_DIR names a folder that can be written."
    )
    if is_cached and _helpers is not None and usable_cores() > 1:
        # Numba compiles on one thread, so a second process works from the other end of the list.
        quiet = subprocess.DEVNULL
        _helpers.append(
            subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)
        )


@contextmanager
def all_at_once() -> Iterator[None]:
    """If the block has to compile anything, compile everything, so that no later run waits."""
    global _helpers
    helpers: list[subprocess.Popen[bytes]] = []
    _helpers = helpers
    try:
        yield
        if _is_cache_cold:
            load(SEGMENTING + EVALUATING)
    finally:
        _helpers = None
        for helper in helpers:
            helper.kill()
            helper.wait()


if __name__ == "__main__":
    load(reversed(SEGMENTING + EVALUATING))
