"""Keep the images in flight within the machine's memory, however many cores it has."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ASSUMED_MEMORY = 8 << 30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """In bytes: the least of the machine's memory, what is available now, and a container's limit."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        available = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        limits += [int(kilobytes) << 10 for kilobytes in available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits, default=_ASSUMED_MEMORY)


@dataclass(frozen=True)
class Allowance:
    """Bytes that workers share. `changed` is a condition and `used` a C integer, of threads or processes."""

    size: int
    changed: Any
    used: Any

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Wait until there is room. What is larger than the whole allowance runs alone."""
        with self.changed:
            self.changed.wait_for(lambda: not self.used.value or self.used.value + size <= self.size)
            self.used.value += size
        try:
            yield
        finally:
            with self.changed:
                self.used.value -= size
                self.changed.notify_all()
