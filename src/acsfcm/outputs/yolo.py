"""Ultralytics YOLO's format for segmentation: https://docs.ultralytics.com/datasets/segment/.

Its label files give a class by its place in the folder's list, which the other formats follow.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import yaml

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import OUTPUTS, TRAINING, Part, Selection, Target
from acsfcm.core.text import some_of
from acsfcm.io.atomic import reporting_write_errors
from acsfcm.io.manifest import OutputManifest, folder_lock
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.labelme import JPEG_SUFFIXES, encoded_picture, is_read_as_segmented
from acsfcm.outputs.shapes import Shapes, class_names, json_text

_READ_SUFFIXES = (*JPEG_SUFFIXES, ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif")
_LABELS = OUTPUTS["yolo"].files[0]
_BATCH = ""  # stands for all the images of a batch, among the users of a list


@dataclass
class YoloClasses:
    """A folder's classes. A name keeps its place for as long as an image uses it."""

    names: list[str] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    """COCO's: the label that a name first had, where that keeps them in order."""
    users: dict[str, list[str]] = field(default_factory=dict)
    """The names that each image uses, by its stem."""

    @classmethod
    def load(cls, folder: Path) -> "YoloClasses":
        if stored := OutputManifest(folder, "folder/classes", "folder").notes:
            return cls(**stored)
        with suppress(OSError, yaml.YAMLError, LookupError, TypeError):  # a set from before lists were kept
            listed = yaml.safe_load((folder / "data.yaml").read_bytes())["names"]
            names = [str(listed[index]) for index in range(len(listed))]
            return cls(names, list(range(1, len(names) + 1)), {_BATCH: list(names)})
        return cls()

    @classmethod
    @contextmanager
    def editing(cls, folder: Path) -> Iterator["YoloClasses"]:
        with folder_lock(folder, "classes", wait=True):
            classes = cls.load(folder)
            yield classes
            OutputManifest(folder, "folder/classes", "folder").annotate(asdict(classes))

    def extend(self, names: dict[int, str]) -> None:
        for label, name in names.items():
            if name not in self.names:
                self.names.append(name)
                self.ids.append(max(label, max(self.ids, default=0) + 1))

    def release(self, user: str) -> None:
        """Unused names go only from the end, so that no other moves."""
        self.users.pop(user, None)
        while self.names and not any(self.names[-1] in used for used in self.users.values()):
            del self.names[-1], self.ids[-1]


def list_classes(result: Segmentation, manifest: OutputManifest, stem: str, outputs: Selection) -> list[str]:
    """Add an image's classes to its folder's list, and return that."""
    names, labels = class_names(result), _LABELS.name(stem)
    batch_folder, has_labels = outputs.batch_folder, "yolo" in outputs
    manifest.check([labels] if has_labels else [])
    with YoloClasses.editing(batch_folder or manifest.folder) as classes:
        if not batch_folder and (has_labels or not (manifest.folder / labels).exists()):
            classes.release(stem)
        classes.extend(names)
        user = _BATCH if batch_folder else stem
        classes.users[user] = sorted({*classes.users.get(user, ()), *names.values()})
    return classes.names


def _withdraw(source: Path, folder: Path, stem: str, outputs: Iterable[str]) -> None:
    """Remove an image's files of these outputs, if they are as we wrote them."""
    manifest = OutputManifest(folder, stem, source)
    for name in {file.name(stem) for output in outputs for file in OUTPUTS[output].files}:
        if name in manifest.names and not manifest.is_edited(name):
            with reporting_write_errors(folder / name):
                (folder / name).unlink(missing_ok=True)


def renew_set(
    source: Path, folder: Path, images: Sequence[tuple[str, str]], stamp: str, has_labels: bool
) -> str | None:
    """Before a batch of these (name, stem), take out the images that are gone. Returns a note on any left.

    Under a new `stamp` of the settings every image is labelled again, so the classes can start afresh.
    """
    record = OutputManifest(folder, "batch/training set", source)
    before = record.notes or {"images": images, "stamp": None}
    present, is_new = set(images), before["stamp"] != stamp
    for name, stem in before["images"]:
        if (name, stem) not in present:
            _withdraw(source / name, (folder / name).parent, stem, TRAINING)
        elif is_new and has_labels:
            _withdraw(source / name, (folder / name).parent, stem, ["yolo"])
    parents = {Path(), *(Path(name).parent for name, _ in [*before["images"], *images])}
    left = {path.relative_to(folder) for own in parents for path in (folder / own).glob(_LABELS.name("*"))}
    if is_new and not left:
        with YoloClasses.editing(folder) as classes:
            classes.release(_BATCH)
    record.annotate({"images": images, "stamp": stamp})
    left -= {Path(name).parent / _LABELS.name(stem) for name, stem in images}
    strays = some_of(sorted(path.as_posix() for path in left))
    return f"Still in the YOLO set, though not from these images: {strays}." if left else None


def _check_in_place(result: Segmentation, stem: str, path: Path) -> None:
    """Refuse an input that lies in `images` already, if the trainer would not pair it with its labels."""
    advice = "Choose another output folder, which gets a copy that it can use."
    if path.stem != stem:
        raise AcsfcmError(f"YOLO finds labels by a picture's stem, and these are {stem}.txt. {advice}")
    if not is_read_as_segmented(result, _READ_SUFFIXES):
        raise AcsfcmError(f"YOLO cannot read {path.name} as it was segmented. {advice}")


def write_labels(result: Segmentation, target: Target) -> None:
    """A line for each shape. Its polygons are joined by a path there and back, which has no area."""
    source, destination = result.source.path, target.destination
    if source and source.parent.resolve() == (destination.parents[1] / "images").resolve():
        _check_in_place(result, destination.stem, source)
    shapes = Shapes.for_training(result)
    indices = {label: target.classes.index(name) for label, name in shapes.names.items()}
    size = shapes.numbers.shape[::-1]
    decimals = len(str(max(size))) + 4
    with target.path.open("w", encoding="ascii") as file:
        for number, (first, *others) in shapes.simple_polygons(for_painting=True).items():
            joined = np.vstack([first, *(np.vstack([first[0], own, own[0], first[0]]) for own in others)])
            points = json_text((joined / size).round(decimals).ravel())[1:-1].replace(",", " ")
            file.write(f"{indices[shapes.label_of(number)]} {points}\n")


def write_image(result: Segmentation, target: Target) -> None:
    target.path.write_bytes(encoded_picture(result, as_jpeg=target.destination.suffix == ".jpg"))


def part(result: Segmentation) -> None:
    """Only the image's folder is needed."""


def gather(parts: Iterable[Part], path: Path) -> None:
    """Folders are relative to the file. The trainer insists on `val`, so it names the same ones."""
    folders = {f"{own.prefix}images" for own in parts}
    names = dict(enumerate(YoloClasses.load(path.parent).names))
    described = {"train": sorted(folders), "val": sorted(folders), "names": names}
    path.write_text(yaml.safe_dump(described, allow_unicode=True, sort_keys=False), encoding="utf-8")
