"""One pass over a set of masks, which keeps each file's values and none of its pixels."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.encoding import Encoding
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import Stored

_MOST_VALUES = 2048  # past this they are object numbers, and more of them decide nothing
_NO_PIXELS = np.empty((0, 0, 0), np.uint8)


class File(NamedTuple):
    name: str
    stored: Stored
    pixels: dict[int, int]
    """How many each value has."""

    def in_classes(self, encoding: Encoding) -> "File":
        classes, pixels = encoding.classes_of(self.stored, list(self.pixels)), Counter[int]()
        for value, label in classes.items():
            pixels[label] += self.pixels[value]
        void = frozenset(classes.get(value, value) for value in self.stored.void)
        return File(self.name, replace(self.stored, void=void), pixels)


def take_census(sources: Iterable[MaskSource], encoding: Encoding) -> list[File]:
    files = []
    for source in sources:
        with suppress(AcsfcmError):  # it is raised again, and reported, when that image's turn comes
            stored = encoding.stored(source)
            values, counts = (column[-_MOST_VALUES:].tolist() for column in stored.histogram)
            bare = replace(stored, labels=_NO_PIXELS, others=tuple(_NO_PIXELS for _ in stored.others))
            files.append(File(str(source), bare, dict(zip(values, counts, strict=True))))
    return files
