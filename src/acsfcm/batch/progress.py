"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from acsfcm.core.text import printable

_SECONDS_BETWEEN_DRAWS = 0.1
_SECONDS_BETWEEN_LINES = 10


class Lines:
    def track(self, title: str, items: Iterable[Any], count: int) -> Iterator[Any]:
        shown_at, shown = time.monotonic(), 0
        for done, item in enumerate(items, start=1):
            yield item
            if (elapsed := time.monotonic() - shown_at) > _SECONDS_BETWEEN_LINES:
                left = timedelta(seconds=round(elapsed / (done - shown) * (count - done)))
                self.warn(f"{title}: {done} of {count}, {left} left")
                shown_at, shown = time.monotonic(), done

    def warn(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)


class Bar:
    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(stderr=True)

    def track(self, title: str, items: Iterable[Any], count: int) -> Iterator[Any]:
        from rich import progress

        columns = title, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        # No thread redraws the bar, because workers may be forked while it shows.
        with progress.Progress(
            *columns,
            "left",
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task, drawn_at = bar.add_task(title, total=count), 0.0
            for done, item in enumerate(items, start=1):
                yield item
                if time.monotonic() > drawn_at + _SECONDS_BETWEEN_DRAWS:
                    bar.update(task, completed=done, refresh=True)
                    drawn_at = time.monotonic()

    def warn(self, message: str) -> None:
        self._console.out(printable(message), highlight=False)


def standard_error() -> Bar | Lines:
    return Bar() if sys.stderr.isatty() else Lines()
