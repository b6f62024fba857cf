"""The command lines that give what the editor shows. Exports run these very lines in another process."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acsfcm.batch.finding import Found
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.settings import OPTIONS, flag
from acsfcm.editor.marks import EditorMarks
from acsfcm.editor.project import Project

Arguments = list[str]

PROGRESS = "\x1e"  # starts a line of progress; `printable` keeps it out of every other line
_LINES_KEPT = 200


@dataclass(frozen=True)
class ExportChoices:
    """What the export dialog asks for."""

    all: bool = False
    save: list[str] | None = None
    crop: bool = False
    background: str | None = None
    objects: str | None = None


def shown(arguments: Arguments) -> str:
    """As it is typed into this system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["acsfcm", *arguments])


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    if isinstance(value, Path) and str(value).startswith("-"):
        return f".{os.sep}{value}"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _flags(options: dict[str, Any]) -> Arguments:
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name) if value else f"--no-{name}")
        elif value is not None:
            for part in value if OPTIONS[name].is_repeatable else [value]:
                words += [flag(name), _text(part)]
    return words


def _saving(mode: str, choices: ExportChoices, output: Path) -> Arguments:
    usual = [name for name, entry in OUTPUTS.items() if entry.is_default and mode in entry.kinds]
    words = _flags({"objects": choices.objects})
    if choices.save and choices.save != usual:
        words += ["--save", ",".join(choices.save)]
    if choices.background:
        words += ["--background", choices.background]
    if choices.crop:
        words.append("--crop")
    return [*words, "-o", _text(output)]


def _existing(path: Path) -> Path | None:
    return path if path.exists() else None


def _segment(
    project: Project, image: Found, mode: str, choices: ExportChoices, classes: dict[str, Any]
) -> Arguments:
    options = project.options_for(mode, project.settings["deep"][mode]) | classes
    options |= project.marked(mode).get(image, EditorMarks()).options
    if mode == "subject":
        options["trimap"] = _existing(project.strokes_path(image, mode))
    options["corrections"] = _existing(project.corrections_path(image, mode))
    saving = _saving(mode, choices, project.output / image.prefix)
    return ["segment", _text(project.path_of(image)), *_flags(options), *saving]


def _batch(project: Project, choices: ExportChoices) -> Arguments:
    options = project.options_for("classes", project.settings["deep"]["classes"])
    corrections = project.corrections_folder("classes")
    if not project.has_given_classes:
        options["examples"] = project.examples
    options["corrections"] = corrections if any(corrections.rglob("*.json")) else None
    return ["batch", _text(project.source), *_flags(options), *_saving("classes", choices, project.output)]


def uses_saved_model(project: Project, mode: str, choices: ExportChoices) -> bool:
    """One image of a folder is labelled by the classes of all the marks, which `segment` takes as a model."""
    return mode == "classes" and project.is_folder and not choices.all and not project.has_given_classes


def commands(project: Project, image: Found, mode: str, choices: ExportChoices) -> list[Arguments]:
    """Empty while there are no marks to work from."""
    if mode != "classes":
        images = list(project.marked(mode)) if choices.all else [image]
        return [_segment(project, each, mode, choices, {}) for each in images]
    if project.has_given_classes:
        return [_batch(project, choices) if choices.all else _segment(project, image, mode, choices, {})]
    if not any(project.examples.rglob("*.png")):
        return []
    if uses_saved_model(project, mode, choices):
        return [
            _segment(project, image, mode, choices, {"model": project.folder / "model.json", "deep": None})
        ]
    if project.is_folder:
        return [_batch(project, choices)]
    return [_segment(project, image, mode, choices, {"examples": project.strokes_path(image, mode)})]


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
