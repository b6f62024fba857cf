"""A mask as its own file declares it, before the set's encoding gives its values their classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.grid import Grid
from acsfcm.evaluation.overlap import Labels, histogram

BACKGROUND = "background"
LARGEST_CLASS_NUMBER = 31  # a mask whose values are all higher is painted in grey levels


@dataclass(frozen=True)
class Stored:
    labels: Labels
    """(pages, height, width)"""
    kind: str
    """The format, in words."""
    void: frozenset[int] = frozenset()
    colored: bool = False
    """The values are colour labels, and not all of them grey."""
    palette: Labels | None = None
    """The colour label of each value."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The class of each value, where the file names it."""
    numbers: Mapping[str, int] = field(default_factory=dict)
    """The number of each class, where the format has one."""
    others: tuple[Labels, ...] = ()
    """The labels of the further people or scales in a BSDS file."""
    lossy: bool = False
    is_exact: bool = False
    """It is no picture that a program has drawn or resized, so every value is meant."""
    ours: bool = False
    grid: Grid | None = None
    notes: tuple[str, ...] = ()
    """What was done to it, worded to follow a file's name."""

    @cached_property
    def histogram(self) -> tuple[Labels, Labels]:
        return histogram(np.stack([self.labels, *self.others]) if self.others else self.labels)

    @property
    def shown(self) -> Labels:
        """The colour of each value in the histogram."""
        return self.histogram[0] if self.palette is None else self.palette[self.histogram[0]]

    def as_ours(self, names: Mapping[int, str]) -> "Stored":
        """In our own masks, 0 is "left out" and every other value is a label."""
        numbers = {name: label for label, name in names.items()}
        return replace(self, ours=True, void=self.void | {0}, names=names, numbers=numbers)


def class_name(name: object) -> str:
    if name is None or not (text := str(name).strip()):
        raise AcsfcmError("a class has no name")
    return BACKGROUND if text.casefold().strip("_") == BACKGROUND else text


def relabel(labels: Labels, mapping: Mapping[int, int]) -> Labels:
    """Replace the values in `mapping`, and keep the others."""
    changed = sorted(item for item in mapping.items() if item[0] != item[1])
    if not changed:
        return labels
    old, new = (narrowed(np.array(column)) for column in zip(*changed, strict=True))
    place = np.searchsorted(old[:-1], labels)
    return narrowed(np.where(old[place] == labels, new[place], labels))


def narrowed(array: NDArray[Any]) -> Labels:
    """A copy of whole numbers in the narrowest integer type that holds them."""
    low, high = int(array.min()), int(array.max())
    narrow: list[Any] = [np.uint8, np.uint16, np.int32]
    fitting = (kind for kind in narrow if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return array.astype(next(fitting, np.int64), order="C")
