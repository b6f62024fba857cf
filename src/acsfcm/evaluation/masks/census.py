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
from acsfcm.evaluation.masks.stored import LARGEST_CLASS_NUMBER, Stored

_MOST_VALUES = 2048  # past this they are object numbers, and more of them decide nothing
_FEW = 64
_NO_PIXELS = np.empty((0, 0, 0), np.uint8)


class File(NamedTuple):
    name: str
    stored: Stored
    pixels: dict[int, int]
    """How many each value has."""
    strays: set[int]
    """The values of a few lone pixels."""

    def in_classes(self, encoding: Encoding) -> "File":
        classes, pixels = encoding.classes_of(self.stored, list(self.pixels)), Counter[int]()
        for value, label in classes.items():
            pixels[label] += self.pixels[value]
        void = frozenset(classes.get(value, value) for value in self.stored.void)
        return File(self.name, replace(self.stored, void=void), pixels, {classes[n] for n in self.strays})


def _strays(stored: Stored) -> set[int]:
    labels, (values, counts) = stored.labels, stored.histogram
    if len(values) > _FEW or stored.others or stored.ours or stored.names:
        return set()
    # A region map numbers its regions in turn, mostly from 1, and some of them are tiny.
    is_consecutive = int(values[-1]) - int(values[0]) == len(values) - 1
    if is_consecutive and (values[0] == 1 or len(values) >= 8):
        return set()
    is_rare = counts <= min(_FEW, labels.size / 1000)
    is_black_and_white = values[~is_rare].tolist() == [0, 255]
    width, strays = labels.shape[2], set()
    for value in values[is_rare].tolist():
        places = np.flatnonzero(labels == value)
        touch = np.isin(places[:, None] + [1, width - 1, width, width + 1], places).any()
        # In black and white, even a clump of some other shade is a slip.
        if len(places) < 4 or not touch or (is_black_and_white and value > LARGEST_CLASS_NUMBER):
            strays.add(value)
    return strays


def take_census(sources: Iterable[MaskSource], encoding: Encoding) -> list[File]:
    files = []
    for source in sources:
        with suppress(AcsfcmError):  # it is raised again, and reported, when that image's turn comes
            stored = encoding.stored(source)
            values, counts = (column[-_MOST_VALUES:].tolist() for column in stored.histogram)
            bare = replace(stored, labels=_NO_PIXELS, others=tuple(_NO_PIXELS for _ in stored.others))
            files.append(File(str(source), bare, dict(zip(values, counts, strict=True)), _strays(stored)))
    return files
