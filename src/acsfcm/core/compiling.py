"""The first run: say that kernels are being compiled, and let the command line compile them all at once."""

import logging
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from acsfcm.core.threads import usable_cores

_PACKAGE = Path(__file__).parents[1]

_is_announced = False
_is_cache_cold = False
_helpers: list[subprocess.Popen[bytes]] | None = None  # a list while `all_at_once` is in force


def all_kernels() -> list[Any]:
    found = []
    for path in sorted(_PACKAGE.rglob("*.py")):
        names = re.findall(r"^@\w*kernel\ndef (\w+)", path.read_text("utf-8"), re.MULTILINE)
        module = ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
        found += [getattr(import_module(module), name) for name in names]
    return found


def warm_up() -> None:
    """On a first run, compile everything now, so that worker processes do not each do it."""
    import_module("acsfcm.engine.kernels").assign.compile()
    _finish_compiling()


def _finish_compiling() -> None:
    if _is_cache_cold:
        for kernel in all_kernels():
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
        _finish_compiling()
    finally:
        _helpers = None
        for helper in helpers:
            helper.kill()
            helper.wait()


if __name__ == "__main__":
    for kernel in reversed(all_kernels()):
        kernel.compile()
