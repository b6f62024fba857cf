"""Run commands in a process of their own, which can be stopped, and follow their progress."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Any

PROGRESS = "\x1e"  # starts a line of progress; `printable` keeps it out of every other line
_LINES_KEPT = 200


class Export:
    def __init__(self, commands: list[list[str]]) -> None:
        self._progress = {"title": "", "done": 0, "count": 0}
        self._is_stopped = False
        self._log: deque[str] = deque(maxlen=_LINES_KEPT)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "acsfcm.cli.edit_export"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
        )
        self._follower = threading.Thread(target=self._follow, args=[commands], daemon=True)
        self._follower.start()

    def _follow(self, commands: list[list[str]]) -> None:
        with self._process as process:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError), process.stdin:  # it may have been stopped already
                json.dump(commands, process.stdin)
            for line in process.stdout:
                if line.startswith(PROGRESS):
                    self._progress = json.loads(line[1:])
                elif line.strip():
                    self._log.append(line.rstrip())

    @property
    def is_running(self) -> bool:
        return self._follower.is_alive()

    def stop(self) -> None:
        """As Ctrl-C does, so that the same command goes on later."""
        self._is_stopped = self.is_running
        self._process.send_signal(signal.SIGTERM if os.name == "nt" else signal.SIGINT)

    def to_json(self) -> dict[str, Any]:
        if self.is_running:
            return self._progress | {"isRunning": True}
        has_failed = self._process.returncode != 0
        log = ["Stopped. Export again to go on."] if self._is_stopped and has_failed else list(self._log)
        return {"isRunning": False, "hasFailed": has_failed, "log": log}
