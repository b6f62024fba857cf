"""The images being edited, and the files in which their marks are kept."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.batch.finding import MARKS, Found, find_images
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.settings import OPTIONS, Settings
from acsfcm.editor.marks import EditorMarks
from acsfcm.io.atomic import replacing, reporting_write_errors
from acsfcm.io.manifest import OutputManifest, Writer, check_folder, real_path
from acsfcm.io.palette import label_colours
from acsfcm.jobs.inputs import output_stems
from acsfcm.methods.corrections import corrections_json

MODES = ("subject", "classes", "regions")
MOST_CLASSES = 254
_FORMAT_VERSION = 1


class ConflictError(AcsfcmError):
    """Another tab has saved marks that this one has not seen."""


@dataclass(frozen=True)
class Sheet:
    """One image's marks in one mode, as the page lists them."""

    marks: list[dict[str, Any]] = field(default_factory=list)
    revision: int = 0
    writer: str = ""
    """The tab that saved them."""


def shown_name(image: Found) -> str:
    return os.fsencode(image.name).decode(errors="backslashreplace")


def _read_json(path: Path) -> dict[str, Any] | None:
    """None if there is no such file. One that cannot be read is an error, so that it is never replaced."""
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("version") != _FORMAT_VERSION:
            raise ValueError("it is from a newer acsfcm")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise AcsfcmError(f"{path} cannot be read ({error}). Mend it, or move it away.") from error
    return stored


def _write_json(data: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps({"version": _FORMAT_VERSION} | data), encoding="utf-8")


def _write_strokes(raster: NDArray[np.uint8], mode: str, path: Path) -> None:
    """A trimap is grey. Examples are a palette picture of class numbers, in which 0 is transparent."""
    picture = PIL.Image.fromarray(raster)
    if mode == "classes":
        picture.putpalette(label_colours(MOST_CLASSES).tobytes())
        picture.info["transparency"] = 0
    picture.save(path, "PNG", compress_level=1)


class Project:
    """`source` is an image or a folder. `options` are keywords of `segment` that hold for every image."""

    def __init__(self, source: Path, output: Path, options: dict[str, Any]) -> None:
        self.source, self.output, self.is_folder = source, output, source.is_dir()
        self._options = {name: value for name, value in options.items() if name != "deep"}
        self.has_given_classes = Settings(**self._options).wants_classes
        """Options such as -k decide the classes, so there is nothing to teach."""
        if not source.exists():
            raise AcsfcmError(f"{source}: there is no such file or folder.")
        check_folder(output)
        if self.is_folder:
            found = find_images(source, output, list(OUTPUTS)).images
        else:
            found = [Found(source.name, *output_stems([source]))]
        self.images = {shown_name(image): image for image in found}
        """By the name that the page shows."""
        self._places = {image: place for place, image in enumerate(found)}
        self._marks: dict[str, dict[Found, EditorMarks]] = {}
        self._lock = threading.Lock()
        name = real_path(source).name.replace(".", "-")
        # Given classes are numbered in their own way, so overrides of taught ones would mean something else.
        self.folder = output / MARKS / (f"{name}-given" if self.has_given_classes else name)
        self.examples = self.folder / "examples"
        places = f"{real_path(source)} {real_path(self.folder)}"
        self.id = hashlib.sha256(os.fsencode(places)).hexdigest()
        self.settings = self._load_settings()
        if options.get("deep") is not None:
            self.settings["deep"] = dict.fromkeys(MODES, options["deep"])

    def _load_settings(self) -> dict[str, Any]:
        stored = _read_json(self.folder / "editor.json") or {}
        # Images that have moved take their marks with them, but namesakes elsewhere do not share them.
        earlier = real_path(self.folder / stored.pop("source", real_path(self.source)))
        if earlier.exists() and not earlier.samefile(self.source):
            raise AcsfcmError(f"{self.folder} holds the marks of {earlier}. Choose another folder with -o.")
        return {
            "mode": "classes" if self.is_folder or self.has_given_classes else "subject",
            "deep": {mode: mode == "subject" for mode in MODES},
            "classes": [{"number": number, "name": f"Class {number}"} for number in (1, 2)],
        } | stored

    def save_settings(self, changes: dict[str, Any]) -> None:
        """Raises KeyError, TypeError or ValueError for what the page would not send."""
        settings = self.settings | changes
        names = {int(entry["number"]): " ".join(str(entry["name"]).split()) for entry in settings["classes"]}
        if settings["mode"] not in MODES or not 1 <= min(names) <= max(names) <= MOST_CLASSES:
            raise ValueError("there is no such mode or class")
        self.settings = {
            "mode": settings["mode"],
            "deep": {mode: bool(settings["deep"][mode]) for mode in MODES},
            "classes": [{"number": number, "name": name} for number, name in sorted(names.items())],
        }
        self._write_settings()

    def _write_settings(self) -> None:
        source, folder = real_path(self.source), real_path(self.folder)
        if source.drive == folder.drive:  # Windows has no relative path to another drive
            source = Path(os.path.relpath(source, folder))
        with replacing(self.folder / "editor.json") as partial_path:
            _write_json(self.settings | {"source": source.as_posix()}, partial_path)
        if self.examples.exists():
            names = {0: "(unmarked)"} | self.class_names
            lines = [names.get(number, f"(unused {number})") for number in range(max(names) + 1)]
            text = "".join(f"{line}\n" for line in lines).encode(errors="replace")
            manifest = OutputManifest(self.folder, "class names", "class names")
            manifest.write({"examples/class_names.txt": lambda path: path.write_bytes(text)}, threads=1)

    @property
    def class_names(self) -> dict[int, str]:
        return {entry["number"]: entry["name"] for entry in self.settings["classes"]}

    def options_for(self, mode: str, deep: bool) -> dict[str, Any]:
        """Keywords of `segment`, apart from the marks."""
        options = {name: value for name, value in self._options.items() if OPTIONS[name].only in (None, mode)}
        if mode == "subject":
            options["subject"] = True
        if deep != (mode == "subject"):
            options["deep"] = deep
        return options if deep or options.get("model") else options | {"deep_model": None}

    def reading_settings(self) -> Settings:
        return Settings(**self._options)

    def path_of(self, image: Found) -> Path:
        return self.source / image.name if self.is_folder else self.source

    def strokes_path(self, image: Found, mode: str) -> Path:
        folder = self.examples if mode == "classes" else self.folder / "trimaps"
        return folder / f"{image.prefix}{image.stem}.png"

    def corrections_folder(self, mode: str) -> Path:
        return self.folder / "corrections" / mode

    def corrections_path(self, image: Found, mode: str) -> Path:
        return self.corrections_folder(mode) / f"{image.prefix}{image.stem}.json"

    def _sheet_path(self, image: Found, mode: str) -> Path:
        return self.folder / "history" / mode / f"{image.name}.json"

    def sheet(self, image: Found, mode: str) -> Sheet:
        return Sheet(**_read_json(self._sheet_path(image, mode)) or {})

    def in_order(self, images: Iterable[Found]) -> list[Found]:
        return sorted(images, key=self._places.__getitem__)

    def marked(self, mode: str) -> dict[Found, EditorMarks]:
        """The saved marks of the images that have any, in the folder's order."""
        with self._lock:
            if mode not in self._marks:
                history = self.folder / "history" / mode
                saved = {path.relative_to(history).as_posix() for path in history.rglob("*.json")}
                sheets = {
                    image: self.sheet(image, mode) for image in self._places if f"{image.name}.json" in saved
                }
                self._marks[mode] = {
                    image: EditorMarks.parse(mode, sheet.marks) for image, sheet in sheets.items()
                }
            marks = self._marks[mode]
            return {image: marks[image] for image in self.in_order(marks) if marks[image] != EditorMarks()}

    def is_news(self, image: Found, mode: str, sheet: Sheet, base: int) -> bool:
        """Whether a sheet that a tab began from revision `base` should replace the saved one."""
        saved = self.sheet(image, mode)
        if saved.writer == sheet.writer:
            return sheet.revision >= saved.revision
        if saved.revision != base:
            raise ConflictError(f"Another tab has changed the marks of {image.name}. Reload this one.")
        return True

    def save(
        self, image: Found, mode: str, sheet: Sheet, raster: NDArray[np.uint8] | None, shape: tuple[int, ...]
    ) -> None:
        """Write the sheet together with the files that the command line takes. `raster` holds its strokes."""
        marks = EditorMarks.parse(mode, sheet.marks)
        sheet_name, strokes_name, corrections_name = (
            path_of(image, mode).relative_to(self.folder).as_posix()
            for path_of in (self._sheet_path, self.strokes_path, self.corrections_path)
        )
        writers: dict[str, Writer] = {sheet_name: partial(_write_json, vars(sheet))}
        if raster is not None:
            writers[strokes_name] = partial(_write_strokes, raster, mode)
        if marks.corrections:
            is_taught = mode == "classes" and not self.has_given_classes
            text = corrections_json(marks.corrections, shape, uses_example_ids=is_taught)
            writers[corrections_name] = lambda path: path.write_text(text, encoding="utf-8")
        derived = [corrections_name] if mode == "regions" else [corrections_name, strokes_name]
        unused = [name for name in derived if name not in writers]
        manifest = OutputManifest(self.folder, f"{mode}/{image.name}", image.name)
        with reporting_write_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        manifest.check(unused)
        manifest.write(writers, threads=1, leftovers=unused)
        with self._lock:
            if mode in self._marks:
                self._marks[mode][image] = marks
        self._write_settings()
