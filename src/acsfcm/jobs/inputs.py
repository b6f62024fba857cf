"""The files that a run reads: their output stems, stamps that tell when they change, and whether to stream.

Every image is put to `should_stream`, so this file loads neither tifffile nor Numba until it must.
"""

import hashlib
import json
import os
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from acsfcm import __version__
from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.output_table import SUBFOLDERS
from acsfcm.core.settings import Settings, flag
from acsfcm.io.images.decoded import reading
from acsfcm.io.images.read import is_tiff
from acsfcm.io.manifest import file_digest, real_path
from acsfcm.io.names import stem_of

_MOST_BYTES_HASHED = 64 << 20

MARKS, EDITOR_FILE = "marks", "editor.json"  # where the editor keeps its work, in an output folder
STREAM_MEGAPIXELS = 64.0  # above most cameras' pictures
STREAM_MEGABYTES = 512.0  # decoded; for images of many bands


def folded(stem: str) -> str:
    """As a file system that ignores case and Unicode form sees it."""
    return unicodedata.normalize("NFC", stem).casefold()


def output_stems(paths: Sequence[Path]) -> list[str]:
    """`photo` where that is unique; else `photo.jpg`, else `folder_photo.jpg`, else that with a number."""
    stems = [stem_of(path.name) for path in paths]
    longer_names = (
        lambda index: paths[index].name,
        lambda index: f"{paths[index].absolute().parent.name}_{paths[index].name}",
        lambda index: f"{stems[index]}-{index + 1}",
    )
    for longer in longer_names:
        uses = Counter(map(folded, stems))
        stems = [longer(index) if uses[folded(stem)] > 1 else stem for index, stem in enumerate(stems)]
    return stems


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


def should_stream(path: Path, settings: Settings) -> bool:
    """From the header. False for a file that cannot be read, which the ordinary reader reports."""
    if settings.wants_regions or settings.subject or settings.deep or settings.corrections is not None:
        return False
    if not is_tiff(Path(path)):
        return False
    try:
        from acsfcm.io.images.tiled import TiledTiff

        with TiledTiff(path, **reading_options(settings)) as tiff:
            megapixels = tiff.shape[0] * tiff.shape[1] / 1e6
            is_large = (
                megapixels > min(STREAM_MEGAPIXELS, settings.max_megapixels)
                or megapixels * tiff.pixel_bytes > STREAM_MEGABYTES
            )
            return tiff.streamable and is_large and not _has_deep_model(settings)
    except (AcsfcmError, OSError):
        return False


def _has_deep_model(settings: Settings) -> bool:
    from acsfcm.methods.model import as_model

    with suppress(AcsfcmError):  # the run reports a bad model, before it reads any pixels
        return settings.model is not None and as_model(settings.model).features.deep is not None
    return False
