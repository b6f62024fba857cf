"""Write a set of outputs without ever replacing the user's own work.

A hidden record beside the outputs holds the digest of each file that we wrote and the source it
came from. A file is ours while both still match.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.text import some_of
from acsfcm.core.threads import map_threads
from acsfcm.io.atomic import replacing, reporting_write_errors

RECORD_FOLDER = ".acsfcm"
RECORD_VERSION = 2
SOFTWARE = "acsfcm"  # in a mask's Software tag: marks it as ours, in which 0 means "left out"
_FILE_SUFFIXES = ".png .jpg .jpeg .webp .tif .tiff .nii .gz .svg .json .geojson .csv .html"

Writer = Callable[[Path], object]
"""Writes one output to the path it is given, whose suffix says nothing of the format."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def real_path(path: Path) -> Path:
    """`Path.resolve`, without its exception for a loop of links: reading the file reports that."""
    return Path(os.path.realpath(path))


def _entries(path: Path) -> set[object]:
    """What identifies a file however its name is spelt: the entry itself and, for a link, its target."""
    found = set[object]()
    for status_of in (os.lstat, os.stat):
        with suppress(OSError):
            status = status_of(path)
            # Some drives have no inode numbers, and give 0 for every file.
            found.add((status.st_dev, status.st_ino or os.path.normcase(os.path.realpath(path))))
    return found


@dataclass(frozen=True)
class _Record:
    source: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)
    """The digests that each file may have."""
    earlier: list[str] = field(default_factory=list)
    """Those of the files that belong to an earlier result."""
    stamp: str | None = None
    notes: Any = None
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "_Record":
        try:
            stored = json.loads(path.read_bytes())
            return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})
        except (OSError, ValueError, TypeError):
            return cls()


class Recorded(NamedTuple):
    is_stale: bool
    """It belongs to an earlier result than the latest from its source."""
    about: dict[str, Any]
    """Of the latest result, for a reader of its mask."""


def recorded(folder: Path) -> dict[str, Recorded]:
    """All the files that we have written to a folder, by their names below it."""
    records = map(_Record.load, (folder / RECORD_FOLDER).glob("*.json"))
    return {
        name: Recorded(name in record.earlier, record.about) for record in records for name in record.files
    }


def scratch_file(folder: Path) -> IO[bytes]:
    """A nameless file on the disk that `folder` is, or would be, on."""
    return tempfile.TemporaryFile(
        dir=next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    )


@contextmanager
def folder_lock(folder: Path, name: str, wait: bool) -> Iterator[None]:
    """Keep out other processes that take the lock of this name. A killed process gives it up."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / RECORD_FOLDER / f"{name}.lock", blocking=wait)
    with reporting_write_errors(folder):
        (folder / RECORD_FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise AcsfcmError(
                f"Another {name} is writing to {folder}. Wait until it ends, or choose another output folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written to, without making it."""
    with reporting_write_errors(folder):
        if folder.exists() and not folder.is_dir():
            raise AcsfcmError(f"Cannot write to {folder}: it is a file, not a folder.")
        if not folder.exists() and folder.suffix.lower() in _FILE_SUFFIXES.split():
            raise UsageError(
                f"{folder} is the name of a file, and outputs go into a folder, named after their inputs. "
                f"Give a folder, such as {folder.with_suffix('')}."
            )
        scratch_file(folder).close()


class OutputManifest:
    """The outputs of one source in one folder.

    `key` names the set within the folder, such as a photo's stem. `source` is the file or folder
    that the outputs come from, or a text that identifies it. Neither it nor the other `inputs` of
    the run are ever replaced or removed, even with `overwrite`.
    """

    def __init__(
        self,
        folder: Path,
        key: str,
        source: Path | str,
        overwrite: bool = False,
        inputs: Iterable[Path] = (),
    ) -> None:
        self.folder, self.overwrite = folder, overwrite
        self._is_writable = False
        read = [source, *inputs] if isinstance(source, Path) else inputs
        self._inputs = {entry for path in read for entry in _entries(path)}
        self._adopted: set[str] = set()
        self._record_path = folder / RECORD_FOLDER / f"{_text_digest(key)}.json"
        self._identities = self._identify(source)
        record = _Record.load(self._record_path)
        self._is_other_source = bool(record.source) and set(self._identities).isdisjoint(record.source)
        self._record = _Record() if self._is_other_source else record

    def _identify(self, source: Path | str) -> list[str]:
        """Digests, so that a shared output folder does not reveal the user's paths."""
        if isinstance(source, str):
            return [_text_digest(source)]
        source, folder = real_path(source), real_path(self.folder)
        names = [str(source)]
        if source.drive == folder.drive:
            # Photos and outputs that move together stay a pair.
            names.append(os.path.relpath(source, folder))
        return [_text_digest(name) for name in names]

    def adopt(self, name: str) -> None:
        """Take an edited file as it is: the run reads it, and it belongs to the result."""
        self._inputs |= _entries(self.folder / name)
        self._adopted.add(name)

    def _is_ours(self, name: str) -> bool:
        path, digests = self.folder / name, self._record.files.get(name, [])
        return bool(digests) and not path.is_symlink() and path.is_file() and file_digest(path) in digests

    def _is_input(self, name: str) -> bool:
        return not self._inputs.isdisjoint(_entries(self.folder / name))

    def is_edited(self, name: str) -> bool:
        """Whether we wrote this file from this source, and another program has changed it."""
        with reporting_write_errors(self.folder / name):
            is_there = name in self._record.files and (self.folder / name).is_file()
            return is_there and not self._is_ours(name)

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before any work, if the folder is unwritable or a name is taken by the user's file."""
        if not self._is_writable:
            check_folder(self.folder)
            self._is_writable = True
        present = [name for name in names if os.path.lexists(self.folder / name)]
        for name in filter(self._is_input, present):
            raise AcsfcmError(
                f"{self.folder / name} stays as it is: this run reads it. Choose another output folder."
            )
        if self.overwrite:
            return
        with reporting_write_errors(self.folder):
            taken = [name for name in present if not self._is_ours(name)]
        if taken:
            more = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
            raise AcsfcmError(f"{self.folder / taken[0]}{more} stays as it is: {self._why_not_ours(taken)}")

    def _why_not_ours(self, names: list[str]) -> str:
        if any(name in self._record.files for name in names):
            return "it has been edited since acsfcm wrote it. Move it away, or choose another output folder."
        if self._is_other_source:
            reason = "it came from another source with the same name"
        else:
            reason = "acsfcm did not write it from this source"
        return f"{reason}. Choose another output folder, or pass --overwrite to replace it."

    @property
    def notes(self) -> Any:
        """The JSON data that was last kept with the outputs, whatever has become of them."""
        return self._record.notes

    @property
    def about(self) -> dict[str, Any]:
        return self._record.about

    def finished(self, stamp: str) -> Any:
        """The notes, if the last `write` had this stamp and its files are as it left them."""
        record = self._record
        current = record.files.keys() - record.earlier - self._adopted
        return record.notes if record.stamp == stamp and all(map(self._is_ours, current)) else None

    @property
    def remaining(self) -> list[str]:
        """The files of earlier results that the last `write` left, apart from those that the run reads."""
        present = (name for name in self._record.earlier if os.path.lexists(self.folder / name))
        return [name for name in present if not self._is_input(name)]

    def remaining_note(self) -> str | None:
        return remaining_note(self.remaining)

    def write(
        self,
        writers: Mapping[str, Writer],
        notes: Any = None,
        threads: int | None = None,
        stamp: str | None = None,
        leftovers: Iterable[str] = (),
        about: dict[str, Any] | None = None,
    ) -> list[Path]:
        """Write the files named. Nothing is replaced until all are written.

        Parameters
        ----------
        notes
            JSON data to keep with the files.
        stamp
            Identifies the result. Files that were written with another stamp become `remaining`.
        leftovers
            Members of a numbered series that this result lacks. They are removed if they are ours.
        about
            As in `Recorded`.
        """
        self.check(writers)
        about = self.about if self._adopted else about or {}  # it describes the mask, and that stays
        before, paths = self._record, [self.folder / name for name in writers]
        with ExitStack() as stack:
            partials = {name: stack.enter_context(replacing(self.folder / name)) for name in writers}

            def write_one(name: str) -> list[str]:
                with reporting_write_errors(self.folder / name):
                    writers[name](partials[name])
                    return [file_digest(partials[name])]

            digests = dict(zip(writers, map_threads(write_one, list(writers), threads), strict=True))
            self.check(writers)  # the user may have saved one of them meanwhile
            after = _Record(files=digests, stamp=stamp, notes=notes, about=about)
            if not before.files:  # a first run needs no second record
                self._save(after)
                return paths
            # Until the renames are done, both the old and the new content count as ours.
            both = {name: before.files.get(name, []) + new for name, new in digests.items()}
            self._save(replace(before, files=before.files | both, stamp=None))
        with reporting_write_errors(self.folder):
            for name in leftovers:
                if self._is_ours(name) and not self._is_input(name):
                    (self.folder / name).unlink()
        others = {
            name: old
            for name, old in before.files.items()
            if name not in digests and os.path.lexists(self.folder / name)
        }
        is_same_result = stamp is not None and stamp == before.stamp
        earlier = sorted(
            (others.keys() & before.earlier if is_same_result else others.keys()) - self._adopted
        )
        self._save(replace(after, files=others | digests, earlier=earlier))
        return paths

    @property
    def names(self) -> list[str]:
        """The names of all the files that we have written from this source."""
        return list(self._record.files)

    def annotate(self, notes: Any) -> None:
        """Keep JSON data with the files that were just written."""
        self._save(replace(self._record, notes=notes))

    def _save(self, record: _Record) -> None:
        self._record, self._is_other_source = replace(record, source=self._identities), False
        with replacing(self._record_path) as partial:
            partial.write_text(json.dumps({"version": RECORD_VERSION} | vars(self._record)), encoding="utf-8")


def remaining_note(names: Collection[str]) -> str | None:
    return f"Left from an earlier result: {some_of(names)}." if names else None
