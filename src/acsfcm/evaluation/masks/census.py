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
_FEW = 64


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
    labels, (values, counts) = stored.layers[0], stored.histogram
    if len(values) > _FEW or len(stored.layers) > 1 or stored.ours or stored.names:
        return set()
    width, strays = labels.shape[2], set()
    for value in values[counts <= min(_FEW, labels.size / 1000)].tolist():
        places = np.flatnonzero(labels == value)
        if len(places) < 4 or not np.isin(places[:, None] + [1, width - 1, width, width + 1], places).any():
            strays.add(value)
    return strays


def take_census(sources: Iterable[MaskSource], encoding: Encoding) -> list[File]:
    files = []
    for source in sources:
        with suppress(AcsfcmError):  # it is raised again, and reported, when that image's turn comes
            stored = encoding.stored(source)
            values, counts = (column[-_MOST_VALUES:].tolist() for column in stored.histogram)
            bare = replace(stored, layers=tuple(layer[:0].copy() for layer in stored.layers))
            files.append(File(str(source), bare, dict(zip(values, counts, strict=True)), _strays(stored)))
    return files
