"""The command lines that give what the editor shows. Exports run these very lines."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acsfcm.batch.finding import Found
from acsfcm.editor.marks import Marks
from acsfcm.editor.project import Project
from acsfcm.export.outputs import OUTPUTS
from acsfcm.settings import OPTIONS, flag

Arguments = list[str]


@dataclass(frozen=True)
class Wishes:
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


def _saving(mode: str, wishes: Wishes, output: Path) -> Arguments:
    usual = [name for name, entry in OUTPUTS.items() if entry.is_default and mode in entry.kinds]
    words = _flags({"objects": wishes.objects})
    if wishes.save and wishes.save != usual:
        words += ["--save", ",".join(wishes.save)]
    if wishes.background:
        words += ["--background", wishes.background]
    if wishes.crop:
        words.append("--crop")
    return [*words, "-o", _text(output)]


def _existing(path: Path) -> Path | None:
    return path if path.exists() else None


def _segment(project: Project, image: Found, mode: str, wishes: Wishes, classes: dict[str, Any]) -> Arguments:
    options = project.options_for(mode, project.settings["deep"][mode]) | classes
    options |= project.marked(mode).get(image, Marks()).options
    if mode == "subject":
        options["trimap"] = _existing(project.strokes_path(image, mode))
    options["corrections"] = _existing(project.corrections_path(image, mode))
    saving = _saving(mode, wishes, project.output / image.prefix)
    return ["segment", _text(project.path_of(image)), *_flags(options), *saving]


def _batch(project: Project, wishes: Wishes) -> Arguments:
    options = project.options_for("classes", project.settings["deep"]["classes"])
    corrections = project.corrections_folder("classes")
    if not project.has_given_classes:
        options["examples"] = project.examples
    options["corrections"] = corrections if any(corrections.rglob("*.json")) else None
    return ["batch", _text(project.source), *_flags(options), *_saving("classes", wishes, project.output)]


def uses_saved_model(project: Project, mode: str, wishes: Wishes) -> bool:
    """One image of a folder is labelled by the classes of all the marks, which `segment` takes as a model."""
    return mode == "classes" and project.is_folder and not wishes.all and not project.has_given_classes


def commands(project: Project, image: Found, mode: str, wishes: Wishes) -> list[Arguments]:
    """Empty while there are no marks to work from."""
    if mode != "classes":
        images = list(project.marked(mode)) if wishes.all else [image]
        return [_segment(project, each, mode, wishes, {}) for each in images]
    if project.has_given_classes:
        return [_batch(project, wishes) if wishes.all else _segment(project, image, mode, wishes, {})]
    if not any(project.examples.rglob("*.png")):
        return []
    if uses_saved_model(project, mode, wishes):
        return [
            _segment(project, image, mode, wishes, {"model": project.folder / "model.json", "deep": None})
        ]
    if project.is_folder:
        return [_batch(project, wishes)]
    return [_segment(project, image, mode, wishes, {"examples": project.strokes_path(image, mode)})]
