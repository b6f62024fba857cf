"""The process in which the editor exports: it runs the command that it is given, and prints its progress."""

import json
import signal
from collections.abc import Iterable, Iterator
from typing import Any

from acsfcm.batch.progress import Lines
from acsfcm.cli import cli
from acsfcm.editor.exporting import PROGRESS


class _PipedProgress(Lines):
    def track(self, title: str, items: Iterable[Any], count: int) -> Iterator[Any]:
        for done, item in enumerate(items, start=1):
            yield item
            print(PROGRESS + json.dumps({"title": title, "done": done, "count": count}))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits "ignore"
    cli(prog_name="acsfcm", obj=_PipedProgress(), windows_expand_args=False)
