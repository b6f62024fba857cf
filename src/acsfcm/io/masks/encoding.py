"""The encoding of a set of masks: which class each stored value stands for, and which are void."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.masks.edges import by_alpha
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import BACKGROUND, Grid, Labels, Stored, relabel
from acsfcm.io.palette import FIRST_COLOR, GREY_STEP, NO_DATA, TRANSPARENT, color_name

WHITES = (1, 255, 65535)


class Mask(NamedTuple):
    labels: Labels
    """(pages, height, width)"""
    void: frozenset[int]
    """In a truth, the labels that are not scored. In a prediction, those that name no class."""
    source: str
    grid: Grid
    names: Mapping[int, str]

    def in_order_of(self, other: Grid) -> "Mask":
        labels = self.labels if self.grid.nifti else other.in_page_order(self.labels)
        return self._replace(labels=labels, grid=self.grid._replace(shape=labels.shape))


def _check_one_object(stored: Stored, source: MaskSource) -> None:
    """A black-and-white mask of many things does not say which of those that touch are one."""
    from scipy.ndimage import label

    _, pieces = label(np.isin(stored.labels, WHITES), np.ones((3, 3, 3)))
    if pieces > 1:
        raise AcsfcmError(
            f"{source}: it has one label in {pieces} pieces, but --instances needs a number for each object; "
            "pass --as-stored if they are one object"
        )


@dataclass(frozen=True)
class Encoding:
    options: MaskOptions
    by_alpha: bool = False
    """Anything with transparency is a cut-out, unless the rest is black and white."""
    has_samples: bool = False
    """GeoJSON polygons are samples of their classes, and say nothing of what lies between them."""
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, int] = field(default_factory=dict)
    """The class of each colour label that has a number."""
    by_color: bool = False
    """The palettes are ordered differently, so that their indices say nothing."""
    spellings: dict[int, int] = field(default_factory=dict)
    """The true colour of each that JPEG has moved."""
    white: int | None = None
    """The foreground of a two-class set, however a file spells it."""
    void: frozenset[int] = frozenset()
    """Besides those that each file declares."""
    found: frozenset[int] = frozenset()
    """The classes that occur."""
    refused: dict[str, str] = field(default_factory=dict)
    """What is unclear about each file that does not fit the set."""
    notes: tuple[str, ...] = ()
    """All of the above, in sentences for the user."""

    @property
    def background(self) -> int:
        return next((number for number, name in self.names.items() if name == BACKGROUND), 0)

    def name_of(self, label: int) -> str:
        return self.names.get(label) or color_name(label)

    def classes_of(self, stored: Stored, values: list[int]) -> dict[int, int]:
        if stored.ours or stored.names:
            numbers = {name: number for number, name in self.names.items()}
            return {value: numbers.get(stored.names.get(value, ""), value) for value in values}
        shown = values if stored.palette is None else stored.palette[values].tolist()
        shown = [self.spellings.get(color, color) for color in shown] if stored.lossy else shown
        if stored.palette is not None:
            has_repeats = len(set(shown) - {TRANSPARENT}) < len(shown) - shown.count(TRANSPARENT)
            unlisted = shown if self.by_color else values
            classes = values if has_repeats else list(map(self.colors.get, shown, unlisted))
        elif stored.colored or self.colors.keys() >= set(shown):
            # A grey that the table lacks must not fall in with the class that has its level for a number.
            taken = {number for number in self.colors.values() if 0 < number < 256}
            unlisted = [FIRST_COLOR | color * GREY_STEP if color in taken else color for color in shown]
            classes = list(map(self.colors.get, shown, unlisted))
        else:
            classes = shown
        if self.white:
            classes = [self.white if label in WHITES else label for label in classes]
        return dict(zip(values, classes, strict=True))

    def stored(self, source: MaskSource, grid: Grid | None = None) -> Stored:
        stored = source.read(self.options, grid)
        if self.has_samples and source.needs_grid:
            return replace(stored, labels=relabel(stored.labels, {0: NO_DATA}))
        is_cutout = self.by_alpha and TRANSPARENT in stored.shown
        return by_alpha(stored) if is_cutout and set(stored.shown) != {0, 255, TRANSPARENT} else stored

    def declared_void(self, stored: Stored) -> frozenset[int]:
        return stored.void if stored.ours or self.options.ignored != ["none"] else frozenset()

    def read(self, source: MaskSource, grid: Grid | None = None) -> list[Mask]:
        """One mask for each person or scale."""
        if reason := self.refused.get(str(source)):
            raise AcsfcmError(f"{source}: {reason}")
        stored = self.stored(source, grid)
        is_raster = stored.grid is not None and not stored.ours
        if self.options.instances and self.white and is_raster and not self.options.as_stored:
            _check_one_object(stored, source)
        classes = self.classes_of(stored, stored.histogram[0].tolist())
        void = self.void | {classes.get(value, value) for value in self.declared_void(stored)}
        names = stored.names if stored.ours else self.names
        layers = [relabel(labels, classes) for labels in (stored.labels, *stored.others)]
        return [Mask(each, void, str(source), stored.grid or Grid(each.shape), names) for each in layers]
