"""Find the images below a folder, passing over hidden files and our own outputs."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from acsfcm.errors import AcsfcmError
from acsfcm.export.outputs import file_name
from acsfcm.io.manifest import RECORD_FOLDER, recorded_outputs
from acsfcm.io.read import IMAGE_SUFFIXES
from acsfcm.jobs.naming import output_stems

REPORT_FILES = "report_files"
_NOT_THE_USERS = {REPORT_FILES, "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


class Found(NamedTuple):
    name: str
    """The path below the folder, written with `/`."""
    stem: str

    @property
    def parent(self) -> str:
        return self.name.rpartition("/")[0]


@dataclass
class Contents:
    images: list[Found] = field(default_factory=list)
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    """Each sub-folder that could not be listed, and why."""


def _without_namesakes(names: list[str], outputs: Collection[str]) -> list[str]:
    """Where outputs go beside the images, `a_mask.png` beside `a.jpg` is an output, whoever wrote it."""
    stems = {*names, *(Path(name).stem for name in names)}
    endings = [file_name("", kind, "[1-9]*", stack=stack)[1:] for kind in outputs for stack in (False, True)]

    def is_output(name: str) -> bool:
        stem, _, ending = name.rpartition("_")
        return stem in stems and any(fnmatchcase(ending, pattern) for pattern in endings)

    return [name for name in names if not is_output(name)]


def find_images(
    folder: Path, output: Path, outputs: Collection[str], skipped: Collection[Path] = ()
) -> Contents:
    """In order of name, a folder's own images first. `skipped` are files and folders, such as the truth."""
    contents = Contents()

    def unreadable(error: OSError) -> None:
        if (path := Path(error.filename)) == folder:
            raise AcsfcmError(f"{folder}: cannot be read as a folder ({error.strerror}).")
        contents.unreadable.append(
            (path.relative_to(folder).as_posix(), f"cannot be read ({error.strerror})")
        )

    is_in_place = os.path.realpath(folder) == os.path.realpath(output)
    seen = {os.path.realpath(path) for path in (folder, output, *skipped)}
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here, real = Path(parent), os.path.realpath(parent)
        ours = set(recorded_outputs(here)) if RECORD_FOLDER in folders else set()
        # A link to a folder that is reached anyway would give its images twice, or for ever.
        new = {
            os.path.realpath(here / name): name
            for name in sorted(folders, key=lambda name: (not (here / name).is_symlink(), name))
            if name[0] != "." and name not in _NOT_THE_USERS
        }
        folders[:] = sorted(name for target, name in new.items() if target not in seen)
        seen.update(new)
        images = [
            name
            for name in sorted(names)
            if name[0] != "."
            and Path(name).suffix.lower() in IMAGE_SUFFIXES
            and name not in ours
            and f"{real}{os.sep}{name}" not in seen
        ]
        paths = [here / name for name in (_without_namesakes(images, outputs) if is_in_place else images)]
        prefix = "".join(part + "/" for part in here.relative_to(folder).parts)
        contents.images += map(Found, (prefix + path.name for path in paths), output_stems(paths))
    if not contents.images:
        raise AcsfcmError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return contents
