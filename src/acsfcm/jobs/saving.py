"""Save a segmentation's outputs, replacing only what is ours."""

import glob
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm import __version__
from acsfcm.export.outputs import output_files, writers_for
from acsfcm.image import Image
from acsfcm.io.formats.guard import reading
from acsfcm.io.manifest import OutputManifest, file_digest
from acsfcm.methods.model import as_model
from acsfcm.methods.result import Segmentation
from acsfcm.settings import Settings

_MOST_BYTES_HASHED = 64 << 20


def _as_path(option: Any) -> Path | None:
    return Path(option) if isinstance(option, str | os.PathLike) else None


def input_files(settings: Settings) -> list[Path]:
    return [path for path in map(_as_path, (settings.mask, settings.model)) if path]


def settings_stamp(settings: Settings) -> str:
    """Changes whenever the settings, or the files that they name, could change a result."""
    parts = settings.described() | {"version": __version__, "deep_model": str(settings.deep_model)}
    if settings.model is not None:
        parts["model"] = as_model(settings.model).to_json()
    if (mask := _as_path(settings.mask)) and mask.is_file():
        parts["mask"] = file_digest(mask)
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_stamp(path: Path) -> str:
    """Changes with the file's content. A large file is told by its size and date, to spare reading it."""
    with reading(path):
        status = path.stat()
        if path.is_file() and status.st_size <= _MOST_BYTES_HASHED:
            return file_digest(path)
    return f"{status.st_size} {status.st_mtime_ns}"


def content_digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(repr(arrays[0].shape).encode())
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()


def manifest_for(source: Image, folder: Path, stem: str, overwrite: bool) -> OutputManifest:
    origin = source.path or content_digest([page.pixels for page in source.pages])
    return OutputManifest(folder, stem, origin, overwrite)


def check_outputs(
    manifest: OutputManifest, source: Image, stem: str, kinds: tuple[str, ...], settings: Settings
) -> None:
    """Refuse before the work is done. Where the number of labels is not known yet, any could be needed."""
    wanted = settings.classes or settings.regions
    if isinstance(wanted, int):
        manifest.check(output_files(source, stem, kinds, range(1, wanted + 1)))
    else:
        patterns = output_files(source, glob.escape(stem), kinds, ["[1-9]*"])
        manifest.check(
            [path.name for pattern in patterns if "*" in pattern for path in manifest.folder.glob(pattern)]
            + list(output_files(source, stem, kinds, []))
        )


def save_outputs(
    result: Segmentation,
    manifest: OutputManifest,
    stem: str,
    kinds: tuple[str, ...],
    stamp: str,
    remember: Any = None,
) -> list[Path]:
    settings = result.findings.settings
    writers = writers_for(result, stem, kinds)
    return manifest.write(writers, remember, settings.threads, stamp, input_files(settings))
