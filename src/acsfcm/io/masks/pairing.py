"""Pair masks with predictions or images by name, trying the strictest likeness first."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.names import IMAGE_SUFFIXES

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
