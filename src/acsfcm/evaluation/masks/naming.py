"""What is left of a file's name once the words that only say "mask" or "photo" are taken off."""

import re
import unicodedata
from typing import NamedTuple

from acsfcm.io.read import IMAGE_SUFFIXES

_MASK_WORDS = frozenset(
    """mask masks gt gts label labels lbl labelids labeltrainids truth truths ground groundtruth gtfine
    seg segs segmentation segmentations segmented pred preds prediction predictions predicted output
    outputs result results ann anno annotation annotations manual target targets
    segmentationclass segmentationobject""".split()  # noqa: SIM905
)
_PHOTO_WORDS = frozenset({"image", "images", "img", "imgs", "photo", "photos", "jpegimages", "leftimg8bit"})
_AFFIXES = _MASK_WORDS | _PHOTO_WORDS
_EXTENSIONS = frozenset(suffix[1:] for suffix in IMAGE_SUFFIXES) | {"json", "npy", "mat"}

Words = tuple[str, ...]


def _words(text: str) -> Words:
    return tuple(re.findall(r"leftimg8bit|\d+|[^\d\s_.-]+", text))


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
    says_mask: bool
    says_photo: bool

    @classmethod
    def of(cls, path: str) -> "Name":
        *parents, file = unicodedata.normalize("NFC", path).split("/")
        stem, _, extension = file.casefold().rpartition(".")
        stem = stem if extension in _EXTENSIONS else file.casefold()
        words = _words(stem)
        trimmed = (_trimmed(_words(parent.casefold()), _AFFIXES | {"json"}) for parent in parents)
        folders = tuple(filter(None, trimmed))
        core = _trimmed(words, _AFFIXES | _EXTENSIONS)
        source = _trimmed(words, _MASK_WORDS)
        if not core and folders:  # `case7/label.png` is named by its folder
            folders, core, source, stem = folders[:-1], folders[-1], folders[-1], f"{folders[-1]}/{stem}"
            file = f"{core}/{file}"
        affixes = set(words) - set(core)
        return cls(
            folders, file, stem, source, core, bool(affixes & _MASK_WORDS), bool(affixes & _PHOTO_WORDS)
        )
