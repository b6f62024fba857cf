"""A mask as its own file declares it, and the grid that its pixels lie on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Georeference, Image
from acsfcm.core.windows import spans

if TYPE_CHECKING:
    from acsfcm.io.images.nifti import NiftiGrid
    from acsfcm.io.images.tiled import TiledTiff

_MOST_PIXELS_APART = 0.25

BACKGROUND = "background"
LARGEST_CLASS_NUMBER = 31  # a mask whose values are all higher is painted in grey levels
Labels = NDArray[np.integer[Any]]
BLOCK = 1 << 16
_MOST_BINS = 1 << 16
_SHORTEST_RUNS = 24  # pixels, on average


class Grid(NamedTuple):
    shape: tuple[int, ...]
    """(pages, height, width)"""
    georeference: Georeference | None = None
    nifti: "NiftiGrid | None" = None

    @classmethod
    def of(cls, image: Image) -> "Grid":
        return cls((len(image.pages), *image.shape[-2:]), image.georeference, image.nifti)

    @classmethod
    def of_tiff(cls, tiff: "TiledTiff") -> "Grid":
        return cls((1, *tiff.shape), tiff.described(tiff.window(slice(0, 1), slice(0, 1))).georeference)

    def __str__(self) -> str:
        pages, height, width = self.shape
        return f"{width}×{height}" + (f" in {pages} pages" if pages > 1 else "")

    def in_page_order(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Labels that have no affine of their own are taken to have the axes of this volume's file."""
        if self.nifti is None or labels.squeeze().shape != tuple(n for n in self.nifti.shape if n > 1):
            return labels
        return np.ascontiguousarray(self.nifti.to_pages(labels.reshape(self.nifti.shape)))

    def for_image(self, labels: NDArray[Any], image: "Grid") -> NDArray[Any]:
        """This grid's labels in the image's order. An image without an affine has a NIfTI mask's own axes."""
        if self.nifti is None:
            return image.in_page_order(labels)
        if image.nifti:
            return labels
        stored = self.nifti.from_pages(labels).squeeze()
        return np.ascontiguousarray(stored).reshape(-1, *(1, 1, *stored.shape)[-2:])


def _are_apart_on_earth(one: Grid, other: Grid) -> bool:
    transforms = [grid.georeference and grid.georeference.transform for grid in (one, other)]
    if not all(transforms):
        return False
    first, second = np.reshape([transform[:6] for transform in transforms if transform], (2, 2, 3))
    _, height, width = one.shape
    corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
    return bool(np.abs(np.linalg.solve(first[:, :2], (first - second) @ corners)).max() > _MOST_PIXELS_APART)


def check_same_grid(one: Grid, name: str, other: Grid, other_name: str) -> None:
    pages, height, width = one.shape
    if one.shape != other.shape:
        advice = "Masks are never resized; if one must be, use nearest-neighbour resampling."
        if other.shape == (pages, width, height):
            advice = (
                "One is probably rotated by 90°, as happens when a tool ignores a photo's EXIF orientation."
            )
        raise AcsfcmError(f"The sizes differ: {name} is {one}, but {other_name} is {other}. {advice}")
    if (one.nifti and other.nifti and not one.nifti.same_grid(other.nifti)) or _are_apart_on_earth(
        one, other
    ):
        raise AcsfcmError(
            f"{name} lies on another grid than {other_name}: their affines differ. "
            "Resample the mask onto that grid with nearest-neighbour interpolation."
        )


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
    was_soft: bool = False
    """It held blends or probabilities, which were made crisp."""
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


def count_keys(keys: Labels, limit: int) -> tuple[Labels, Labels]:
    """The distinct values, all in range(limit), and how often each occurs."""
    keys = keys.ravel()
    changes = keys[1:] != keys[:-1]
    if np.count_nonzero(changes) * _SHORTEST_RUNS < len(keys):  # most masks: count runs, not pixels
        ends = np.append(np.flatnonzero(changes), len(keys) - 1)
        values, runs = np.unique(keys[ends], return_inverse=True)
        return values, np.bincount(runs, np.diff(ends, prepend=-1)).astype(np.int64)
    if limit > _MOST_BINS:
        return np.unique(keys, return_counts=True)
    counts = np.zeros(limit, np.int64)
    for part in spans(len(keys), BLOCK):  # bincount widens its input to 64 bits
        counts += np.bincount(keys[part], minlength=limit)
    values = np.flatnonzero(counts)
    return values, counts[values]


def histogram(labels: Labels) -> tuple[Labels, Labels]:
    """The distinct labels, and how many pixels each has."""
    return count_keys(labels, int(labels.max()) + 1 if labels.min() >= 0 else 2**63)
