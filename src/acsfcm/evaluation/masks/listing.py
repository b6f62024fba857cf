"""List the masks in a folder or a file, passing over what is plainly something else."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.annotations import read_json
from acsfcm.evaluation.masks.coco import coco_images, is_coco
from acsfcm.evaluation.masks.labelmap import INSTANCE_FOLDER
from acsfcm.evaluation.masks.naming import Name
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.io.formats.guard import reading
from acsfcm.io.manifest import RECORD_FOLDER
from acsfcm.io.read import IMAGE_SUFFIXES

_SUFFIXES = IMAGE_SUFFIXES | {".npy", ".mat", ".json"}
_OUR_OUTPUT = re.compile(
    r"(.+)_(?:overlay\.\w+|(?:summary|model)\.json|memberships\.tif"
    r"|(?:flat|uncertainty|panel|errors|class-\d+|cutout-\d+)\.(?:png|tif))"
)
_CLASS_FOLDER = "SegmentationClass"


@dataclass
class Listing:
    sources: list[MaskSource] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """Photos, and JSON files that hold no annotations."""
    is_single: bool = False
    """It is one mask that the user named, and not a collection."""


def _is_our_output(name: str, beside: set[str]) -> bool:
    """A user's own `road_flat.png` is a mask, so more than the name must say that it is ours."""
    if not (found := _OUR_OUTPUT.fullmatch(name)):
        return False
    signs = {RECORD_FOLDER, *(found[1] + ending for ending in ("_mask.png", "_mask.tif", "_summary.json"))}
    return not signs.isdisjoint(beside)


def _files(folder: Path, instances: bool, problems: list[str]) -> list[Path]:
    def report(error: OSError) -> None:
        problems.append(f"{error.filename}: cannot be read ({error.strerror})")

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        visited.add(Path(parent).resolve())
        beside = {*folders, *names}
        skipped = {"report_files", "__MACOSX"}
        if {_CLASS_FOLDER, INSTANCE_FOLDER} <= beside:  # a PASCAL VOC tree holds each mask twice
            skipped.add(_CLASS_FOLDER if instances else INSTANCE_FOLDER)
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and name not in skipped and Path(parent, name).resolve() not in visited
        ]
        files += [
            Path(parent, name)
            for name in sorted(names)
            if name[0] != "." and Path(name).suffix.lower() in _SUFFIXES and not _is_our_output(name, beside)
        ]
    return files


def _json_sources(path: Path, name: str) -> tuple[list[MaskSource], set[Path]] | None:
    """The masks in a JSON file, and the image files that it explains; None if it holds no annotations."""
    from acsfcm.evaluation.masks.labelme import is_labelme

    with reading(path):
        document = read_json(path)
        if is_labelme(document):
            photo = str(document.get("imagePath")).replace("\\", "/")
            return [MaskSource(name, path)], {path.parent / photo}
        if not is_coco(document):
            return None
        images = coco_images(document, path)
    explained = {path.parent / image.file_name for image in images}
    explained |= {image.panoptic_png for image in images if image.panoptic_png}
    return [MaskSource(image.file_name, path, image) for image in images], explained


def _is_photo(source: MaskSource) -> bool:
    """Asked only of a file that shares its name with another."""
    name = Name.of(source.name)
    if source.coco or not source.path or source.path.suffix.lower() not in IMAGE_SUFFIXES or name.says_mask:
        return False
    if name.says_photo:
        return True
    try:
        stored = source.read()
    except AcsfcmError:
        return False
    return stored.jpeg or (stored.colored and len(stored.histogram[0]) > 1024)


def _list_folder(folder: Path, instances: bool) -> Listing:
    listing, explained = Listing(), set()
    files = _files(folder, instances, listing.problems)
    for path in files:
        name = path.relative_to(folder).as_posix()
        if path.suffix.lower() != ".json":
            listing.sources.append(MaskSource(name, path))
            continue
        try:
            sources, images = _json_sources(path, name) or ([], set())
        except AcsfcmError as error:
            listing.problems.append(str(error))
            continue
        listing.sources += sources
        explained |= {os.path.normpath(image) for image in images if image.suffix.lower() != ".json"}
        listing.passed_over += [name] * (not sources and path.name != "model.json")

    namesakes = defaultdict(list)
    for source in listing.sources:
        parsed = Name.of(source.name)
        namesakes[parsed.folders, parsed.core].append(source)
    listing.sources = []
    for group in namesakes.values():
        masks = [source for source in group if os.path.normpath(str(source.path)) not in explained]
        if len(masks) > 1:
            masks = [source for source in masks if not _is_photo(source)] or masks
        listing.sources += masks
        listing.passed_over += [source.name for source in group if source not in masks]
    return listing


def _panoptic_index(folder: Path) -> list[MaskSource]:
    """COCO's panoptic PNGs hold object ids, whose categories are in a JSON file named like their folder."""
    index = Path(f"{folder.absolute()}.json")
    found = _json_sources(index, index.name) if "panoptic" in index.name and index.is_file() else None
    return [source for source in found[0] if source.coco and source.coco.panoptic_png] if found else []


def list_masks(path: Path, instances: bool = False) -> Listing:
    """The masks of a folder and its sub-folders, of a COCO file, or of one mask file."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise AcsfcmError(f"{path}: no such file or folder")
    if path.is_dir() and (panoptic := _panoptic_index(path)):
        listing = Listing(panoptic)
    elif path.is_dir():
        listing = _list_folder(path, instances)
    elif path.suffix.lower() != ".json":
        listing = Listing([MaskSource(path.name, path)], is_single=True)
    elif found := _json_sources(path, path.name):
        listing = Listing(found[0], is_single=len(found[0]) == 1)
    else:
        raise AcsfcmError(
            f"{path}: neither labelme JSON (with shapes) nor COCO JSON (with images and annotations)"
        )
    if not listing.sources and not listing.problems:
        raise AcsfcmError(f"{path} holds no masks (images, .npy, .mat, labelme or COCO JSON)")
    return listing
