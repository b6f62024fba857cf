"""The images being edited, their store, and the settings and the command that give their results."""

import hashlib
import os
from pathlib import Path
from typing import Any

from acsfcm.batch.finding import Found, find_images, skipped_note
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.finish import Finish
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.settings import OPTIONS, Settings, flag
from acsfcm.io.images.read import is_tiff
from acsfcm.io.manifest import check_folder, real_path
from acsfcm.jobs.inputs import MARKS, output_stems
from acsfcm.jobs.marks import Marks
from acsfcm.jobs.store import Store

MODES = ("subject", "classes", "regions")
MOST_CLASSES = 254
BACKDROP = "background.img"  # the picture that was chosen to go behind cut-outs


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_text, value))
    if isinstance(value, Path) and str(value).startswith("-"):
        return f".{os.sep}{value}"
    return f"{value:g}" if isinstance(value, float) else str(value)


class Project:
    """`source` is an image or a folder. `options` are keywords of `segment` that hold for every image."""

    def __init__(self, source: Path, output: Path, options: dict[str, Any]) -> None:
        self.source, self.output, self.is_folder = source, output, source.is_dir()
        self._options = {name: value for name, value in options.items() if name not in ("deep", "bands")}
        self.reading = Settings(**self._options)
        self.has_given_classes = self.reading.wants_classes
        """Options such as -k decide the classes, so there is nothing to teach."""
        if not source.exists():
            raise AcsfcmError(f"{source}: there is no such file or folder.")
        check_folder(output)
        self.find_images()
        places = f"{real_path(source)} {real_path(self.store.folder)}"
        self.id = hashlib.sha256(os.fsencode(places)).hexdigest()
        bands = Settings(bands=options.get("bands")).bands
        self._asked: dict[str, Any] = {"bands": bands} if bands else {}
        """Choices of the command line. They are saved with the first change on the page."""
        if options.get("deep") is not None:
            self._asked["deep"] = dict.fromkeys(MODES, options["deep"])
        if self.has_given_classes or bands:
            self._asked["mode"] = "classes"

    def find_images(self) -> None:
        found, self.skipped = [Found(self.source.name, *output_stems([self.source]))], None
        if self.is_folder:
            contents = find_images(self.source, self.output, list(OUTPUTS))
            found, self.skipped = contents.images, skipped_note(contents.skipped)
        self.images = {os.fsencode(image.name).decode(errors="backslashreplace"): image for image in found}
        """By the name that the page shows."""
        self.store = Store(self.output / MARKS, self.source, [image.name for image in found])

    @property
    def settings(self) -> dict[str, Any]:
        stored, first = self.store.settings, self.store.path_of(next(iter(self.images.values())).name)
        stored["deep"] = {mode: mode == "subject" for mode in MODES} | stored["deep"]
        usual = {"mode": "classes" if self.is_folder and is_tiff(first) else "subject", "bands": None}
        return usual | stored | self._asked

    def change_settings(self, changes: dict[str, Any]) -> None:
        """Raises KeyError, TypeError or ValueError for what the page would not send."""
        numbers = [entry.get("number", 1) for entry in changes.get("classes", ())]
        if changes.get("mode", MODES[0]) not in MODES or not all(1 <= own <= MOST_CLASSES for own in numbers):
            raise ValueError("there is no such mode or class")
        for part in filter(None, (self._asked, changes)):
            self.store.change_settings(part)
        self._asked = {}

    def kind_of(self, mode: str) -> str:
        """Given classes have their own numbers, so overrides of taught ones would mean something else."""
        return "given" if mode == "classes" and self.has_given_classes else mode

    def options_for(
        self, mode: str, marked: dict[str, Marks], deep: bool | None = None, **choices: Any
    ) -> dict[str, Any]:
        """Keywords of `segment`, apart from the marks. `choices` replace the saved ones."""
        settings = self.settings
        options = {name: value for name, value in self._options.items() if OPTIONS[name].only in (None, mode)}
        if mode == "subject":
            options["subject"] = True
        if mode == "classes" and not options.get("model"):
            options["bands"] = settings["bands"] or None
        counted = list(map(int, (settings["exports"].get(mode, {}) | choices).get("objects") or ()))
        if self.kind_of(mode) == "classes":
            options["examples"] = self.store.folder
            # A taught class's label depends on which others have strokes, so it goes by name where it can.
            taught = sorted({dab.value for marks in marked.values() for dab in marks.dabs} - {0})
            names = {own: self.store.class_names.get(own, "0") for own in counted if own in taught}
            options["objects"] = [
                taught.index(own) + 1 if name.isdecimal() else name for own, name in names.items()
            ]
        elif mode != "regions":
            options["objects"] = counted
        if (deep := settings["deep"][mode] if deep is None else deep) != (mode == "subject"):
            options["deep"] = deep
        return options if deep or options.get("model") else options | {"deep_model": None}

    def finishing(self, mode: str, **choices: Any) -> dict[str, Any]:
        """The options that finish a cut-out."""
        choices = self.settings["exports"].get(mode, {}) | choices
        if choices.get("background") == "file":
            choices["background"] = self.store.folder / BACKDROP
        return {name: choices[name] for name in Finish._fields if choices.get(name)}

    def command(self, mode: str, **choices: Any) -> list[str]:
        """The arguments of the one command that exports everything. It reads the marks for itself."""
        options = self.options_for(mode, self.store.marked("classes") if mode == "classes" else {}, **choices)
        words = ["batch" if self.is_folder else "segment", _text(self.source)]
        save = (self.settings["exports"].get(mode, {}) | choices).get("save")
        finishing = self.finishing(mode, **choices) if not save or "cutout" in save else {}
        for name, value in (options | {"save": save or None} | finishing).items():
            spelling = flag(name) if name in OPTIONS else f"--{name}"
            if isinstance(value, bool):
                words.append(spelling if value else f"--no-{name}")
            elif value is not None:
                for part in value if name == "objects" else [value]:
                    words += [spelling, _text(part)]
        return [*words, "-o", _text(self.output)]
