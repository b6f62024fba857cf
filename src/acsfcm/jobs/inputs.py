"""The files that a run reads: stamps that tell when they change, and which of them lie among the outputs."""

import hashlib
import json
import os
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from acsfcm import __version__
from acsfcm.errors import UsageError
from acsfcm.export.outputs import SUBFOLDERS
from acsfcm.io.formats.guard import reading
from acsfcm.io.manifest import file_digest, real_path
from acsfcm.jobs.naming import folded
from acsfcm.settings import Settings, flag

_MOST_BYTES_HASHED = 64 << 20


def distinct_files(paths: Iterable[Path]) -> list[Path]:
    return list({real_path(path): path for path in paths}.values())


def reading_options(settings: Settings) -> dict[str, Any]:
    """What the readers take from the settings."""
    return {name: getattr(settings, name) for name in ("channel_axis", "alpha", "pixel_size", "white")}


def for_image(settings: Settings, prefix: str, stem: str) -> Settings:
    """The settings for one of many images. A folder of corrections mirrors the folder of outputs."""
    folder = settings.files().get("corrections")
    if folder is None or not folder.is_dir():
        return settings
    own = folder / prefix / f"{stem}.json"
    return replace(settings, corrections=own if own.is_file() else None)


def input_files(settings: Settings) -> list[Path]:
    return list(settings.files().values())


def file_stamp(path: Path) -> str:
    """Changes with the file's content. A large file is told by its size and date, to spare reading it."""
    with reading(path):
        status = path.stat()
        if path.is_file() and status.st_size <= _MOST_BYTES_HASHED:
            return file_digest(path)
    return f"{status.st_size} {status.st_mtime_ns}"


def check_input_files(settings: Settings) -> None:
    """Refuse once what would fail for every image."""
    for name, path in settings.files().items():
        with reading(path):
            path.stat()
        if path.is_dir() and name not in ("examples", "corrections"):
            raise UsageError(f"{flag(name)} takes one file for all the images, and {path} is a folder.")
    settings_stamp(settings)


def settings_stamp(settings: Settings) -> str:
    """Changes whenever the settings, or the files that they name, could change a result."""
    from acsfcm.methods.model import as_model

    parts = settings.described() | {"version": __version__, "deep_model": str(settings.deep_model)}
    parts |= {name: file_stamp(path) for name, path in settings.files().items() if path.is_file()}
    if settings.model is not None:
        parts["model"] = as_model(settings.model).to_json()
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class InputsAmongOutputs:
    """Those of a run's inputs that lie below its output folder, where an output could take their name."""

    def __init__(self, inputs: Iterable[Path], output: Path) -> None:
        self._real_folder = cache(os.path.realpath)
        below = folded(os.path.join(os.path.realpath(output), ""))  # noqa: PTH118
        places = set()
        for path in inputs:
            places.add(f"{self._real_folder(path.parent)}{os.sep}{path.name}")
            if os.path.islink(path):  # noqa: PTH114
                places.add(os.path.realpath(path))
        self._places = sorted((key, place) for place in places if (key := folded(place)).startswith(below))

    def named_like(self, folder: Path, stem: str) -> tuple[Path, ...]:
        """Those that could be taken for outputs with this stem."""
        found = []
        for subfolder in SUBFOLDERS if self._places else ():
            for separator in "._":
                start = folded(f"{self._real_folder(folder / subfolder)}{os.sep}{stem}{separator}")
                first, last = (bisect_left(self._places, (key,)) for key in (start, start + "\U0010ffff"))
                found += [Path(place) for _, place in self._places[first:last]]
        return tuple(found)
