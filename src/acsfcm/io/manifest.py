"""Write a set of outputs without ever replacing the user's own work.

A hidden record beside the outputs holds the digest of each file that we wrote and the source it
came from. A file is ours while both still match.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from acsfcm.errors import AcsfcmError
from acsfcm.io.atomic import replacing, reporting_write_errors
from acsfcm.threads import map_threads

RECORD_FOLDER = ".acsfcm"
RECORD_VERSION = 1
SOFTWARE = "acsfcm"  # in a mask's Software tag: marks it as ours, in which 0 means "left out"

Writer = Callable[[Path], object]
"""Writes one output to the path it is given, whose suffix says nothing of the format."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def recorded_outputs(folder: Path) -> Iterator[str]:
    """The names of all the files that we have written in a folder."""
    for record in (folder / RECORD_FOLDER).glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            yield from json.loads(record.read_bytes())["files"]


def scratch_file(folder: Path) -> IO[bytes]:
    """A nameless file on the disk that `folder` is, or would be, on."""
    return tempfile.TemporaryFile(
        dir=next(path for path in (folder, *folder.absolute().parents) if path.exists())
    )


class OutputManifest:
    """The outputs of one source in one folder.

    `key` names the set within the folder, such as a photo's stem. `source` is the file or folder
    that the outputs come from, or a text that identifies it.
    """

    def __init__(self, folder: Path, key: str, source: Path | str, overwrite: bool = False) -> None:
        self.folder = folder
        self._overwrite = overwrite
        self._is_writable = False
        self._record_path = folder / RECORD_FOLDER / f"{_text_digest(key)}.json"
        self._identities = self._identify(source)
        try:
            record = json.loads(self._record_path.read_bytes())
        except (OSError, ValueError):
            record = {}
        self._is_other_source = bool(record) and not set(self._identities) & set(record.get("source", ()))
        self._record: dict[str, Any] = {} if self._is_other_source else record

    def _identify(self, source: Path | str) -> list[str]:
        """Digests, so that a shared output folder does not reveal the user's paths."""
        if isinstance(source, str):
            return [_text_digest(source)]
        names = [str(source.resolve())]
        if source.resolve().drive == self.folder.resolve().drive:
            # Photos and outputs that move together stay a pair.
            names.append(os.path.relpath(source.resolve(), self.folder.resolve()))
        return [_text_digest(name) for name in names]

    def _is_ours(self, name: str) -> bool:
        path, digests = self.folder / name, self._record.get("files", {}).get(name)
        return bool(digests) and not path.is_symlink() and path.is_file() and file_digest(path) in digests

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before any work, if the folder is unwritable or a name is taken by the user's file."""
        with reporting_write_errors(self.folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise AcsfcmError(f"Cannot write to {self.folder}: it is a file, not a folder.")
            if not self._is_writable:
                scratch_file(self.folder).close()
                self._is_writable = True
            taken = [
                name for name in names if os.path.lexists(self.folder / name) and not self._is_ours(name)
            ]
        if taken and not self._overwrite:
            reason = (
                "it came from another source with the same name"
                if self._is_other_source
                else "it was not written by acsfcm, or has been changed since"
            )
            more = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
            raise AcsfcmError(
                f"{self.folder / taken[0]}{more} stays as it is: {reason}. "
                "Choose another output folder, or pass --overwrite to replace it."
            )

    def finished(self, stamp: str) -> Any:
        """What the last `write` was to remember, if it ended, had this stamp, and its files are ours."""
        if self._record.get("stamp") == stamp and all(map(self._is_ours, self._record["files"])):
            return self._record.get("remember")
        return None

    def write(
        self,
        writers: Mapping[str, Writer],
        remember: Any = None,
        threads: int | None = None,
        stamp: str | None = None,
        inputs: Iterable[Path] = (),
    ) -> list[Path]:
        """Write the files named, and remove our stale ones. Nothing is replaced until all are written.

        `remember` is JSON data, or a function that gives it once the writers have run. `stamp`
        identifies the result: earlier files with the same stamp are not stale, nor are `inputs`.
        """
        self.check(writers)
        earlier: dict[str, list[str]] = self._record.get("files", {})
        others = [
            name
            for name in earlier
            if name not in writers and Path(name).name == name and self._is_ours(name)
        ]
        in_use = {path.resolve() for path in inputs}
        is_same_result = stamp is not None and self._record.get("stamp") == stamp
        kept = {
            name: earlier[name]
            for name in others
            if is_same_result or (self.folder / name).resolve() in in_use
        }
        with ExitStack() as stack:
            partials = {name: stack.enter_context(replacing(self.folder / name)) for name in writers}

            def write_one(name: str) -> list[str]:
                with reporting_write_errors(self.folder / name):
                    writers[name](partials[name])
                    return [file_digest(partials[name])]

            digests = dict(zip(writers, map_threads(write_one, list(writers), threads), strict=True))
            self.check(writers)  # the user may have saved one of them meanwhile
            # Until the renames are done, both the old and the new content count as ours.
            self._save_record(
                {name: earlier.get(name, []) + digests.get(name, []) for name in earlier | digests}
            )
        with reporting_write_errors(self.folder):
            for name in set(others) - set(kept):
                (self.folder / name).unlink(missing_ok=True)
        self._save_record(
            kept | digests, stamp=stamp, remember=remember() if callable(remember) else remember
        )
        return [self.folder / name for name in writers]

    def _save_record(self, files: dict[str, list[str]], **more: Any) -> None:
        self._record = {"version": RECORD_VERSION, "source": self._identities, "files": files, **more}
        self._is_other_source = False
        with replacing(self._record_path) as partial:
            partial.write_text(json.dumps(self._record), encoding="utf-8")
