"""What is left of a file's name once the words that only say "mask" or "photo" are taken off."""

import re
import unicodedata
from typing import NamedTuple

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


def _words(text: str) -> Words:
    return tuple(re.findall(r"leftimg8bit|\d+|[^\d\s_.-]+", _OBSERVER.sub("", text)))


def _trimmed(words: Words, affixes: frozenset[str]) -> Words:
    while words and words[-1] in affixes:
        words = words[:-1]
    while words and words[0] in affixes:
        words = words[1:]
    return words


class Name(NamedTuple):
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
    def of(cls, path: str) -> "Name":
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
