"""List the masks in a folder or a file, and pair them with predictions or images by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.images.decoded import reading
from acsfcm.io.manifest import real_path
from acsfcm.io.masks.coco import coco_images
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.own import OwnFolder, provenance_of
from acsfcm.io.masks.shapes import read_json
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.names import IMAGE_SUFFIXES, suffix_of

_MASK_WORDS = frozenset(
    """mask masks gt gts label labels lbl truth truths ground groundtruth seg segs segmentation segmentations
    segmented pred preds prediction predictions predicted output outputs result results ann anno annotation
    annotations manual target targets marks strokes scribbles ids objects alpha matte cutout coco labelme
    gtfine gtcoarse labelids labeltrainids instanceids segmentationclass segmentationobject
    """.split()  # noqa: SIM905
)
_PHOTO_WORDS = frozenset({"image", "images", "img", "imgs", "photo", "photos", "jpegimages", "leftimg8bit"})
_AFFIXES = _MASK_WORDS | _PHOTO_WORDS
_EXTENSIONS = frozenset(suffix[1:] for suffix in IMAGE_SUFFIXES) | {"json", "geojson", "npy", "mat"}
_OBSERVER = re.compile(r"(?<=manual)\d$|^\d(st|nd)_(?=manual)")  # DRIVE's 1st_manual/01_manual1.gif
_SPLITS = frozenset({"test", "train", "training", "val"})
_UPLOAD = re.compile(r"[0-9a-f]{8}(?:-|__)(?=.)")  # Label Studio puts this before a file's name

Words = tuple[str, ...]

_LIKENESSES = ("file", "stem", "source", "core", "bare")  # fields of `PairingName`

_SUFFIXES = IMAGE_SUFFIXES | {".npy", ".mat", ".json", ".geojson"}
_STALE = "it is left from an earlier result, or its image has changed since; segment that again"
# Data sets that hold several files for each image, with the best for scoring classes first.
_SEVERAL_KINDS = (
    ["*/SegmentationClass/*", "*/SegmentationObject/*"],  # PASCAL VOC
    ["*_gt*_labelTrainIds.*", "*_gt*_labelIds.*", "*_instanceIds.*", "*_gt*_color.*", "*_gt*_polygons.json"],
    ["*[0-9]_manual[12].gif", "*[0-9]_t*_mask.gif"],  # DRIVE, whose "mask" is the camera's field of view
)
_OF_OBJECTS = {"*/SegmentationObject/*", "*_instanceIds.*"}


def _words(text: str) -> Words:
    return tuple(re.findall(r"leftimg8bit|\d+|[^\d\s_.-]+", _OBSERVER.sub("", text)))


def _trimmed(words: Words, affixes: frozenset[str]) -> Words:
    while words and words[-1] in affixes:
        words = words[:-1]
    while words and words[0] in affixes:
        words = words[1:]
    return words


class PairingName(NamedTuple):
    folders: tuple[Words, ...]
    """Without those called images, masks and the like."""
    file: str
    stem: str
    source: Words
    """The stem less its mask words: `a.jpg` for `a.jpg_mask.png`."""
    core: Words
    """The stem less all affixes and extensions: `a`."""
    bare: Words
    """The core less a tag that only one side may have."""
    tag: str
    """Label Studio's upload prefix, or the `test` of DRIVE's `01_test`."""
    says_mask: bool
    says_photo: bool

    @classmethod
    def of(cls, path: str) -> "PairingName":
        *parents, file = unicodedata.normalize("NFC", path).split("/")
        stem, _, extension = file.casefold().removesuffix(".gz").rpartition(".")
        stem = stem if extension in _EXTENSIONS else file.casefold()
        words = _words(stem)
        trimmed = (_trimmed(_words(parent.casefold()), _AFFIXES | {"json"}) for parent in parents)
        folders = tuple(filter(None, trimmed))
        core = _trimmed(words, _AFFIXES | _EXTENSIONS)
        source = _trimmed(words, _MASK_WORDS)
        if not core and folders:  # `case7/label.png` is named by its folder
            folders, core, source, stem = folders[:-1], folders[-1], folders[-1], f"{folders[-1]}/{stem}"
            file = f"{core}/{file}"
        bare, tag = core, ""
        if upload := _UPLOAD.match(stem):
            bare, tag = _trimmed(_words(stem[upload.end() :]), _AFFIXES | _EXTENSIONS), upload[0]
        elif core[1:] and core[-1] in _SPLITS:
            bare, tag = core[:-1], core[-1]
        affixes = set(words) - set(core)
        says_mask, says_photo = bool(affixes & _MASK_WORDS), bool(affixes & _PHOTO_WORDS)
        return cls(folders, file, stem, source, core, bare, tag, says_mask, says_photo)


@dataclass
class Paired:
    truths: dict[int, MaskSource] = field(default_factory=dict)
    """By position in the list of names."""
    unpaired: dict[int, str] = field(default_factory=dict)
    """A sentence for each name without a truth."""
    ambiguous: list[str] = field(default_factory=list)
    unused: list[MaskSource] = field(default_factory=list)
    """The truths that no name asked for."""


def _groups(
    sides: list[dict[int, PairingName]], likeness: str, by_folder: bool
) -> list[tuple[list[int], list[int]]]:
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate(sides):
        for position, name in names.items():
            groups[name.folders if by_folder else (), getattr(name, likeness)][side].append(position)
    return list(groups.values())


def _are_related(one: PairingName, other: PairingName) -> bool:
    """`val/a` may be `a` or `2024/val/a`, but not `train/a`. Likewise `a_val` is not `a_train`."""
    if one.tag and other.tag and one.tag != other.tag:
        return False
    return set(one.folders) <= set(other.folders) or set(other.folders) <= set(one.folders)


def pair_with(names: Sequence[str], sources: Sequence[MaskSource]) -> Paired:
    """Pair relative paths, written with `/`. A name is paired only where there is one candidate each way."""
    left = dict(enumerate(map(PairingName.of, names)))
    right = dict(enumerate(PairingName.of(source.name) for source in sources))
    paired = Paired()
    # Equal extensions settle nothing unless the whole path is the same.
    for by_folder, likenesses in (True, _LIKENESSES), (False, _LIKENESSES[1:]):
        for likeness in likenesses:
            for ones, others in _groups([left, right], likeness, by_folder):
                if len(ones) == len(others) == 1 and _are_related(left[ones[0]], right[others[0]]):
                    paired.truths[ones[0]] = sources[others[0]]
                    del left[ones[0]], right[others[0]]
    paired.truths = dict(sorted(paired.truths.items()))
    for ones, others in _groups([left, right], "bare", by_folder=False):
        if ones and others and len(ones) + len(others) > 2:
            candidates = ", ".join(str(sources[other]) for other in others)
            paired.ambiguous.append(
                f"Ambiguous: {', '.join(names[n] for n in ones)} could go with {candidates}"
            )
        else:
            paired.unpaired |= {one: f"{names[one]}: no truth has a name like it" for one in ones}
            paired.unused += [sources[other] for other in others]
    return paired


@dataclass
class Listing:
    sources: list[MaskSource] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """Photos, and JSON files that hold no annotations."""
    is_single: bool = False
    """It is one mask that the user named, and not a collection."""

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(source.path for source in self.sources if source.path))


def _best_kind(sources: list[MaskSource], instances: bool) -> list[MaskSource]:
    """One kind of file for the whole set, since the kinds number their classes differently."""
    for patterns in _SEVERAL_KINDS:
        present = [each for each in patterns if any(fnmatch(f"/{source.name}", each) for source in sources)]
        if instances:
            present.sort(key=lambda pattern: pattern in _OF_OBJECTS, reverse=True)
        for worse in present[1:]:
            sources = [source for source in sources if not fnmatch(f"/{source.name}", worse)]
    return sources


def _walk(folder: Path, problems: list[str]) -> Iterator[tuple[Path, list[str], OwnFolder]]:
    """Each folder, with the names in it that could be masks."""

    def report(error: OSError) -> None:
        problems.append(f"{error.filename}: cannot be read ({error.strerror})")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        visited.add(os.path.realpath(parent))
        own = OwnFolder(Path(parent), names)
        skipped = {"report_files", "__MACOSX", *own.subfolders}
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and name not in skipped and os.path.realpath(Path(parent, name)) not in visited
        ]
        yield Path(parent), [n for n in sorted(names) if n[0] != "." and suffix_of(n) in _SUFFIXES], own


def _files(
    folder: Path, pattern: str | None, options: MaskOptions, predicted: bool, listing: Listing
) -> list[MaskSource]:
    """Where our own masks lie among other files, those are inputs or truths."""
    ours: list[MaskSource] = []
    others: list[MaskSource] = []
    stale = []
    for parent, names, own in _walk(folder, listing.problems):
        is_stale = {} if pattern else own.masks(options)
        for name in names:
            path = parent / name
            source = MaskSource(path.relative_to(folder).as_posix(), path)
            is_wanted = fnmatch(name, pattern) if pattern else name not in own.outputs
            if is_stale.get(name):
                stale.append(f"{path}: {_STALE}")
            elif name in is_stale:
                ours.append(replace(source, provenance=own.provenance(name)))
            elif is_wanted:
                others.append(replace(source, provenance=own.provenance(name)))
    others = _best_kind(others, options.instances)
    output_folders = {source.path.parent for source in ours if source.path}
    has_truths = any(
        _is_plainly_truth(each) or (each.path and each.path.parent not in output_folders) for each in others
    )
    if (ours or stale) and (predicted or not has_truths):
        listing.passed_over += [source.name for source in others]
        listing.problems += stale
        return ours
    return others


def _is_plainly_truth(source: MaskSource) -> bool:
    is_image = source.path is not None and suffix_of(source.path) in IMAGE_SUFFIXES
    return not is_image or PairingName.of(source.name).says_mask


def _json_sources(path: Path, name: str) -> tuple[list[MaskSource], set[Path]] | None:
    """The masks in a JSON file, and the image files that it explains; None if it holds no annotations."""
    with reading(path):
        document = read_json(path)
        keys = document.keys() if isinstance(document, dict) else set()
        if "shapes" in keys:
            return [MaskSource(name, path)], {path.parent / str(document.get("imagePath")).replace("\\", "/")}
        if not keys >= {"images", "annotations"}:
            return None
        images = coco_images(document, path)
    explained = {path.parent / image.file_name for image in images}
    explained |= {image.panoptic_png for image in images if image.panoptic_png}
    return [MaskSource(image.file_name, path, image) for image in images], explained


def _is_photo(source: MaskSource, namesakes: list[MaskSource]) -> bool:
    """Asked only of a file that shares its name with another."""
    name = PairingName.of(source.name)
    if source.coco or not source.path or suffix_of(source.path) not in IMAGE_SUFFIXES or name.says_mask:
        return False
    if name.says_photo or any(PairingName.of(other.name).says_mask for other in namesakes):
        return True
    try:
        stored = source.read(MaskOptions(as_stored=True))
    except AcsfcmError:
        return False
    return stored.lossy or (stored.colored and len(stored.histogram[0]) > 1024)


def _list_folder(folder: Path, pattern: str | None, options: MaskOptions, predicted: bool) -> Listing:
    listing, explained = Listing(), set()
    namesakes = defaultdict(list)
    for file in _files(folder, pattern, options, predicted, listing):
        sources = [file]
        if file.path and file.path.suffix.lower() == ".json":
            try:
                sources, images = _json_sources(file.path, file.name) or ([], set())
            except AcsfcmError as error:
                listing.problems.append(str(error))
                continue
            explained |= {os.path.normpath(image) for image in images if image.suffix.lower() != ".json"}
            if not sources:
                listing.passed_over.append(file.name)
        for source in sources:
            parsed = PairingName.of(source.name)
            namesakes[parsed.folders, parsed.core].append(source)
    for group in namesakes.values():
        masks = [source for source in group if os.path.normpath(str(source.path)) not in explained]
        if len(masks) > 1:
            masks = [source for source in masks if not _is_photo(source, masks)] or masks
        listing.sources += masks
        listing.passed_over += [source.name for source in group if source not in masks]
    return listing


def _panoptic_index(folder: Path) -> list[MaskSource]:
    """COCO's panoptic PNGs hold object ids, whose categories are in a JSON file named like their folder."""
    index = Path(f"{folder.absolute()}.json")
    found = _json_sources(index, index.name) if "panoptic" in index.name and index.is_file() else None
    return [source for source in found[0] if source.coco and source.coco.panoptic_png] if found else []


def _list_file(path: Path) -> Listing:
    if path.suffix.lower() != ".json":
        return Listing([MaskSource(path.name, path, provenance=provenance_of(path))], is_single=True)
    if found := _json_sources(path, path.name):
        return Listing(found[0], is_single=len(found[0]) == 1)
    raise AcsfcmError(
        f"{path}: neither labelme JSON (with shapes) nor COCO JSON (with images and annotations)"
    )


def list_masks(path: Path, options: MaskOptions, predicted: bool = False) -> Listing:
    """The masks in a file, in a folder and its sub-folders, or of those there that match `folder/*.png`."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        panoptic = _panoptic_index(path)
        listing = Listing(panoptic) if panoptic else _list_folder(path, None, options, predicted)
    elif os.path.exists(path):  # noqa: PTH110
        listing = _list_file(path)
    elif "*" in path.name and os.path.isdir(path.parent):  # noqa: PTH112
        listing = _list_folder(path.parent, path.name, options, predicted)
    else:
        raise AcsfcmError(f"{path}: no such file or folder")
    if not listing.sources and not listing.problems:
        raise AcsfcmError(f"{path} holds no masks (images, NIfTI, .npy, .mat, labelme, COCO or GeoJSON)")
    return listing


def list_for_images(path: Path, folder: Path | None) -> tuple[Listing, list[Path]]:
    """The masks that go with the images in `folder`, and the paths that must not be read as images."""
    listing = list_masks(path, MaskOptions())
    if folder is None or real_path(path) != real_path(folder):
        return listing, [path] if os.path.lexists(path) else listing.files
    # A photo without a mask is listed as one, so among the images the name must say which is which.
    listing.sources = [each for each in listing.sources if _is_plainly_truth(each) and not each.provenance]
    return listing, listing.files
