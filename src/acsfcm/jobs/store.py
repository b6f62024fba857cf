"""The one record of the editor's work, which the screen, the export and `batch` all read.

An image or folder has `marks/NAME/editor.json` for its classes and choices, and a sheet of marks in
`history/KIND/` for each picture. A sheet holds its picture's digest, and is moved to follow that content.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.atomic import replacing
from acsfcm.io.manifest import file_digest, folder_lock, real_path
from acsfcm.jobs.inputs import EDITOR_FILE
from acsfcm.jobs.marks import Marks
from acsfcm.methods.corrections import Paint

_VERSION = 2
_FIRST_CLASSES = [{"number": number, "name": f"Class {number}"} for number in (1, 2)]
_FAULTS = (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError)

Listed = list[dict[str, Any]]


@dataclass(frozen=True)
class Sheet:
    """One picture's marks of one kind, as the page lists them."""

    marks: Listed = field(default_factory=list)
    revision: int = 0
    deep: bool | None = None
    """Whether the pretrained model was on when they were begun."""
    content: str | None = None
    """The picture's SHA-256. The sheets of 0.2.0 have none."""
    status: tuple[int, ...] = ()
    """Its size and date, which spare reading it to learn that it has not moved."""
    problem: str | None = None

    def parsed(self, kind: str, removed: Container[int] = ()) -> Marks:
        """Without the marks of `removed` classes."""
        marks = Marks.parse(kind, [mark for mark in self.marks if mark.get("label") not in removed])
        if self.marks and self.deep is not None and kind in ("subject", "regions"):
            marks.options.setdefault("deep", self.deep)
        return replace(marks, problem=self.problem)


def _status(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@lru_cache(1 << 16)
def _digest(path: Path, status: tuple[int, ...]) -> str:
    try:
        return file_digest(path)
    except OSError:  # whoever reads its pixels will say why
        return ""


def _content(path: Path) -> str:
    return _digest(path, _status(path))


def _read(path: Path) -> dict[str, Any]:
    stored = json.loads(path.read_bytes())
    if stored["version"] > _VERSION:
        raise ValueError("it is from a newer acsfcm")
    return stored


def _write(path: Path, data: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(data | {"version": _VERSION}), encoding="utf-8")


def _damaged(path: Path, error: Exception) -> str:
    return f"{path} cannot be read ({type(error).__name__}: {error}). Mend it, or move it away."


def read_settings(folder: Path) -> dict[str, Any]:
    """A file that cannot be read is an error, so that it is never replaced."""
    try:
        return _read(folder / EDITOR_FILE) if (folder / EDITOR_FILE).is_file() else {}
    except _FAULTS as error:
        raise AcsfcmError(_damaged(folder / EDITOR_FILE, error)) from error


@lru_cache(1 << 14)
def _sheet_at(path: Path, kind: str, status: tuple[int, ...]) -> Sheet:
    try:
        stored: dict[str, Any] = _read(path) if status else {"marks": [], "version": _VERSION}
        marks = stored["marks"]
        if stored["version"] == 1:
            marks = [mark | {"replaces": True} if mark["do"] == "name" else mark for mark in marks]
        Marks.parse(kind, marks)
        about = stored.get("deep"), stored.get("content"), tuple(stored.get("status", ()))
        return Sheet(marks, int(stored.get("revision", 0)), *about)
    except _FAULTS as error:
        return Sheet(problem=_damaged(path, error))


def _sheet(path: Path, kind: str) -> Sheet:
    return _sheet_at(path, kind, _status(path))


def _sheets_in(history: Path) -> Iterator[tuple[Path, str]]:
    """Each file, and its picture's name."""
    for file in sorted(history.rglob("*.json")):
        yield file, re.sub(r"(\.[0-9a-f]{12})?\.json$", "", file.relative_to(history).as_posix())


def _plain_name(source: Path) -> str:
    return source.name.replace(".", "-") or "images"


class Store:
    """The marks below `root` of the pictures with these `names` in `source`, a folder or the one picture."""

    def __init__(self, root: Path, source: Path, names: Iterable[str]) -> None:
        self._root, self._source, self._is_folder = root, real_path(source), source.is_dir()
        self._places = {name: place for place, name in enumerate(names)}
        name = _plain_name(self._source)
        # A namesake elsewhere has classes of its own.
        folders = (root / (f"{name}-{number}" if number > 1 else name) for number in count(1))
        self.folder = next(folder for folder in folders if self._source_of(folder) == self._source)

    def path_of(self, name: str) -> Path:
        return self._source / name if self._is_folder else self._source

    def _source_of(self, folder: Path) -> Path:
        """A folder whose source has gone is for whatever has its name now."""
        source = real_path(folder / read_settings(folder).get("source", self._source))
        return self._source if source.name == self._source.name and not source.exists() else source

    @property
    def settings(self) -> dict[str, Any]:
        return {"classes": _FIRST_CLASSES, "deep": {}, "exports": {}} | read_settings(self.folder)

    @property
    def class_names(self) -> dict[int, str]:
        return {own["number"]: own["name"] for own in self.settings["classes"] if not own.get("isRemoved")}

    def _put_settings(self, changes: dict[str, Any]) -> None:
        source, folder = self._source, real_path(self.folder)
        if source.drive == folder.drive:  # Windows has no relative path to another drive
            source = Path(os.path.relpath(source, folder))
        _write(folder / EDITOR_FILE, read_settings(folder) | changes | {"source": source.as_posix()})

    def change_settings(self, changes: dict[str, Any]) -> None:
        """Only what is named changes: classes by their `number`, and other tables by their keys.

        A class without a number is new. A removed one keeps its number, so no other inherits its marks.
        """
        with folder_lock(self._root, "editor", wait=True):
            now = self.settings
            merged = changes | {key: now[key] | changes[key] for key in ("deep", "exports") if key in changes}
            classes = {entry["number"]: entry for entry in now["classes"]}
            for entry in changes.get("classes", ()):
                number = entry.get("number", max(classes) + 1)
                classes[number] = classes.get(number, {"number": number, "name": f"Class {number}"}) | entry
                merged["classes"] = [classes[number] for number in sorted(classes)]
            self._put_settings(merged)

    def _file(self, name: str, kind: str) -> Path:
        """The sheet of a picture that had this name before stays, in case that picture turns up."""
        plain, content = self.folder / "history" / kind / f"{name}.json", _content(self.path_of(name))
        second = plain.with_suffix(f".{content[:12]}.json")
        return second if second.exists() or _sheet(plain, kind).content not in (None, content) else plain

    def _put(self, name: str, kind: str, sheet: Sheet) -> None:
        path = self.path_of(name)
        sheet = replace(sheet, revision=sheet.revision + 1, content=_content(path), status=_status(path)[:2])
        self._put_settings({"classes": self.settings["classes"]} if kind == "classes" else {})
        _write(self._file(name, kind), {key: own for key, own in asdict(sheet).items() if own is not None})

    @cached_property
    def _by_size(self) -> dict[tuple[int, ...], list[str]]:
        names = defaultdict(list)
        for name in self._places:
            names[_status(self.path_of(name))[:1]].append(name)
        return names

    def _owner(self, sheet: Sheet, picture: Path, kind: str) -> str | None:
        """Which of our pictures a sheet is for, if it was made for one at this place."""
        if not sheet.content or _status(picture)[:2] == sheet.status or _content(picture) == sheet.content:
            name = os.fspath(picture).removeprefix(f"{self._source}{os.sep}").replace(os.sep, "/")
            name = next(iter(self._places)) if picture == self._source else name
            return name if name in self._places else None
        alike = sorted(self._by_size[sheet.status[:1]], key=lambda name: not name.endswith(picture.name))
        same = (name for name in alike if sheet.marks and _content(self.path_of(name)) == sheet.content)
        return next((name for name in same if not self._file(name, kind).exists()), None)

    def _gather(self, kind: str) -> None:
        """Take over our pictures' sheets from wherever they were made."""
        for folder in {self.folder, *(file.parent for file in self._root.glob(f"*/{EDITOR_FILE}"))}:
            try:
                source = self._source_of(folder)
            except AcsfcmError:  # that is for its own editor to report
                continue
            # 0.2.0 kept overrides of given classes in a folder of their own.
            is_apart = folder.name == f"{_plain_name(source)}-given"
            own_kind = {"given": "classes", "classes": "given"}.get(kind, kind) if is_apart else kind
            is_folder = source.is_dir()
            for file, name in _sheets_in(folder / "history" / own_kind):
                sheet = _sheet(file, kind)
                owner = not sheet.problem and self._owner(sheet, source / name if is_folder else source, kind)
                if owner and not (sheet.content and (folder, name) == (self.folder, owner)):
                    self._take(file, folder, owner, kind)

    def _take(self, file: Path, folder: Path, name: str, kind: str) -> None:
        with folder_lock(self._root, "editor", wait=True):
            sheet, target, theirs = _sheet(file, kind), self._file(name, kind), read_settings(folder)
            own = Sheet() if target == file else _sheet(target, kind)
            if own.problem or not file.exists():
                return
            marks = sheet.marks
            if kind == "classes" and folder != self.folder:
                marks = self._renumbered(marks, theirs.get("classes", _FIRST_CLASSES))
            deep = theirs.get("deep", {}).get(kind) if sheet.deep is None else sheet.deep
            self._put(name, kind, replace(sheet, marks=own.marks + marks, deep=deep))
            if target != file:
                file.unlink()

    def _renumbered(self, marks: Listed, theirs: Listed) -> Listed:
        """Marks that were made with another list of classes. Ours gains the names that it lacks."""
        ours, numbers = read_settings(self.folder).get("classes", []), {}
        for entry in (entry for entry in theirs if not entry.get("isRemoved")):
            same = [own for own in ours if own["name"] == entry["name"] and not own.get("isRemoved")]
            if not same:
                taken = [own["number"] for own in ours]
                same = [entry | {"number": max(taken) + 1} if entry["number"] in taken else entry]
                ours = sorted(ours + same, key=lambda own: own["number"])
            numbers[entry["number"]] = {"label": same[0]["number"]}
        self._put_settings({"classes": ours or _FIRST_CLASSES})
        kept = (mark for mark in marks if "label" not in mark or mark["label"] in numbers)
        return [mark | numbers.get(mark.get("label"), {}) for mark in kept]

    def sheet(self, name: str, kind: str) -> Sheet:
        self._gather(kind)
        return _sheet(self._file(name, kind), kind)

    def save(self, name: str, kind: str, before: Listed, marks: Listed, deep: bool) -> Listed:
        """Make the change from `before` to `marks`, beside any that others have made. Returns the result."""
        Marks.parse(kind, marks)
        self._gather(kind)
        with folder_lock(self._root, "editor", wait=True):
            saved = _sheet(self._file(name, kind), kind)
            if saved.problem:
                raise AcsfcmError(saved.problem)
            if saved.marks != before:
                kept = [mark for mark in saved.marks if mark in marks or mark not in before]
                marks = kept + [mark for mark in marks if mark not in before and mark not in kept]
            deep = deep if saved.deep is None or not saved.marks else saved.deep
            self._put(name, kind, replace(saved, marks=marks, deep=deep))
        return marks

    def marked(self, kind: str, unsaved: dict[str, Sheet] | None = None) -> dict[str, Marks]:
        """The marks of the pictures that have any, in their order. `unsaved` sheets replace saved ones."""
        self._gather(kind)
        names = {name for _, name in _sheets_in(self.folder / "history" / kind) if name in self._places}
        sheets = {name: _sheet(self._file(name, kind), kind) for name in names}
        sheets = {name: own for name, own in sheets.items() if own.marks or own.problem} | (unsaved or {})
        classes = self.settings["classes"] if kind == "classes" else []
        removed = {entry["number"] for entry in classes if entry.get("isRemoved")}
        marked = {
            name: sheets[name].parsed(kind, removed) for name in sorted(sheets, key=self._places.__getitem__)
        }
        painted = {step.label for marks in marked.values() for step in marks.steps if isinstance(step, Paint)}
        for marks in marked.values():
            marks.classes = {
                entry["number"]: entry["name"] for entry in classes if entry["number"] in painted
            }
        return marked
