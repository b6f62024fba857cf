"""Find the images below a folder, passing over hidden files and our own outputs."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.text import counted, some_of
from acsfcm.io.manifest import RECORD_FOLDER, recorded
from acsfcm.io.names import IMAGE_SUFFIXES, stem_of, suffix_of, unread_kind
from acsfcm.jobs.inputs import MARKS, output_stems

REPORT_FILES = "report_files"
_NOT_THE_USERS = {REPORT_FILES, "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


class Found(NamedTuple):
    name: str
    """The path below the folder, written with `/`."""
    stem: str

    @property
    def prefix(self) -> str:
        """Its sub-folder, such as "" or "june/"."""
        return self.name[: self.name.rfind("/") + 1]


@dataclass
class Contents:
    images: list[Found] = field(default_factory=list)
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    """Each sub-folder that could not be listed, and why."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Each file that the user may take for an image and that is passed over, and what it is."""


def _namesakes(names: list[str], outputs: Collection[str]) -> set[str]:
    """Where outputs go beside the images, `a_mask.png` beside `a.jpg` is an output, whoever wrote it."""
    stems = {*names, *map(stem_of, names)}
    files = [file for name in outputs for file in OUTPUTS[name].files]
    return {name for name in names if any(file.stem_of(name) in stems for file in files)}


def skipped_note(skipped: Collection[tuple[str, str]]) -> str | None:
    if not skipped:
        return None
    by_reason = defaultdict(list)
    for name, reason in skipped:
        by_reason[reason].append(name)
    groups = (f"{len(names):,} {reason} ({some_of(names, 3)})" for reason, names in by_reason.items())
    return f"Skipped {counted(len(skipped), 'file')}: {'; '.join(groups)}."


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
    seen = {os.path.realpath(path) for path in (folder, output, output / MARKS, *skipped)}
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here, real = Path(parent), os.path.realpath(parent)
        if RECORD_FOLDER in folders:
            seen.update(os.path.join(real, *name.split("/")) for name in recorded(here))  # noqa: PTH118
        # A link to a folder that is reached anyway would give its images twice, or for ever.
        new = {
            os.path.realpath(here / name): name
            for name in sorted(folders, key=lambda name: (not (here / name).is_symlink(), name))
            if name[0] != "." and name not in _NOT_THE_USERS
        }
        folders[:] = sorted(name for target, name in new.items() if target not in seen)
        seen.update(new)
        prefix = "".join(part + "/" for part in here.relative_to(folder).parts)
        names = [name for name in sorted(names) if name[0] != "." and f"{real}{os.sep}{name}" not in seen]
        images = [name for name in names if suffix_of(name) in IMAGE_SUFFIXES]
        namesakes = _namesakes(images, outputs) if is_in_place else set()
        for name in names:
            if reason := "named like an output" if name in namesakes else unread_kind(here / name):
                contents.skipped.append((prefix + name, reason))
        paths = [here / name for name in images if name not in namesakes]
        contents.images += map(Found, (prefix + path.name for path in paths), output_stems(paths))
    if not contents.images:
        kinds = f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})."
        raise AcsfcmError(f"{kinds} {skipped_note(contents.skipped)}" if contents.skipped else kinds)
    return contents
