"""The process in which the editor exports: it runs the commands on its input, and prints its progress."""

import json
import signal
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from acsfcm.cli import cli
from acsfcm.core.text import printable
from acsfcm.editor.commands import PROGRESS


class _PipedProgress:
    def track(self, title: str, items: Iterable[Any], count: int) -> Iterator[Any]:
        for done, item in enumerate(items, start=1):
            yield item
            sys.stdout.write(PROGRESS + json.dumps({"title": title, "done": done, "count": count}) + "\n")

    def warn(self, message: str) -> None:
        print(printable(message))


def _run(commands: list[list[str]]) -> int:
    """Go on after a command that fails, but not after Ctrl-C."""
    progress, worst = _PipedProgress(), 0
    for arguments in progress.track("Exporting", commands, len(commands)):
        try:
            cli.main(arguments, "acsfcm", obj=progress, standalone_mode=False)
        except click.ClickException as error:
            progress.warn(f"Error: {error.format_message()}")
            worst = 1
        except click.Abort:
            return 1
        except SystemExit as ended:
            worst = max(worst, bool(ended.code))
    return worst


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits "ignore"
    sys.exit(_run(json.load(sys.stdin)))
