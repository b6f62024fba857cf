"""An export: the command, run in a process of its own, and the files that it leaves."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acsfcm.batch.run import TABLE
from acsfcm.core.output_table import OUTPUTS
from acsfcm.editor.project import Project
from acsfcm.io.manifest import OutputManifest

PROGRESS = "\x1e"  # starts a line of progress; `printable` keeps it out of every other line
_LINES_KEPT = 200


class Export:
    def __init__(self, arguments: list[str]) -> None:
        self._progress = {"title": "", "done": 0, "count": 0}
        self._is_stopped = False
        self._log: deque[str] = deque(maxlen=_LINES_KEPT)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "acsfcm.cli.edit_export", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
        )
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def _follow(self) -> None:
        with self._process as process:
            for line in process.stdout or ():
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


def exported_files(project: Project, outputs: list[str], only: str | None) -> Iterator[Path]:
    """The present files of these outputs, for the whole folder or for `only` one image."""
    files = [file for name in outputs for file in OUTPUTS[name].files]
    for image in project.images.values():
        if files and only in (None, image.name):
            folder = project.output / image.prefix
            manifest = OutputManifest(folder, image.stem, project.store.path_of(image.name))
            names = sorted(set(manifest.names).difference(manifest.remaining))
            paths = (folder / name for name in names if any(file.matches(name, image.stem) for file in files))
            yield from filter(Path.is_file, paths)
    shared = [file for name in outputs if (file := OUTPUTS[name].folder_file)]
    names = [file.name for file in shared if project.is_folder or not file.replaces_own]
    names += [TABLE] if project.is_folder and not only else []
    yield from filter(Path.is_file, (project.output / name for name in names))
