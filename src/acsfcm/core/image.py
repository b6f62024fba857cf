"""A decoded image, in the one form that the rest of the program sees, and a tile's place in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.units import Spacing

if TYPE_CHECKING:
    from acsfcm.io.images.nifti import NiftiGrid


class Calibration(NamedTuple):
    """The straight line from stored values to measured ones."""

    offset: float = 0.0
    slope: float = 1.0

    def applied(self, stored: NDArray[Any]) -> NDArray[Any]:
        return self.offset + self.slope * stored


class Georeference(NamedTuple):
    """An image's place on the earth."""

    transform: tuple[float, ...] | None
    """The affine map (a, b, c, d, e, f) from a pixel corner (column, row), as rasterio gives it.

    None for an image that is placed only by `gcps` or `rpcs`.
    """
    crs: str | None
    """Well-known text; None where a world file gives a grid and no more."""
    gcps: tuple[Any, ...] = ()
    """rasterio's ground control points, in `crs`."""
    rpcs: Any = None
    """rasterio's rational polynomial coefficients."""


@dataclass(frozen=True)
class Image:
    """An upright picture, a stack or volume of them, or a window on one.

    Its arrays may be the caller's: never write to them.
    """

    pixels: NDArray[Any]
    """([pages,] height, width, bands), C-contiguous, in native byte order and the file's units.

    Pixels that the file itself leaves out are 0, so that nothing can depend on what lay there.
    """
    is_color: bool
    """The bands are exactly red, green and blue, in sRGB."""
    valid: NDArray[np.bool_] | None = None
    """([pages,] height, width), False where a pixel is left out; None when none is."""
    white: float | None = None
    """The value of full intensity, where the file fixes it (255; 4095 for 12 bits a sample)."""
    alpha: NDArray[np.uint8] | None = None
    """The file's own opacity, shaped like `valid`, 0 where it leaves a pixel out; None if it has none."""
    depth: int = 1
    """How many consecutive pages make one volume. At 1, pages are independent, as time points are."""
    spacing: Spacing | None = None
    """As the user gives it, or else the file. A map's pixel size is in `georeference` instead."""
    file_spacing: Spacing | None = None
    """As the file gives it, which for a volume may be without the distance between slices."""
    dpi: tuple[float, float] | None = None
    """Dots an inch, across and down, at which it prints. It says nothing of the size of what it shows."""
    frame_seconds: float | None = None
    """The time between pages, or between volumes."""
    calibration: Calibration = Calibration()
    """For measurements alone. Classes and models stay in stored values."""
    band_names: tuple[str, ...] = ()
    georeference: Georeference | None = None
    nifti: "NiftiGrid | None" = None
    path: Path | None = None
    notes: tuple[str, ...] = ()
    """Sentences that the user should see, such as that only the first frame was used."""

    @classmethod
    def stacked(cls, pages: Sequence["Image"]) -> "Image":
        """Pages of one size as one image, which takes its other properties from the first."""
        if len(pages) == 1:
            return pages[0]

        def joined(planes: list[Any], usual: Any) -> Any:
            if all(plane is None for plane in planes):
                return None
            return np.stack([np.full(pages[0].shape, usual) if plane is None else plane for plane in planes])

        return replace(
            pages[0],
            pixels=np.stack([page.pixels for page in pages]),
            valid=joined([page.valid for page in pages], np.True_),
            alpha=joined([page.alpha for page in pages], np.uint8(255)),
        )

    @property
    def shape(self) -> tuple[Any, ...]:
        """([pages,] height, width)."""
        return self.pixels.shape[:-1]

    @property
    def bands(self) -> int:
        return self.pixels.shape[-1]

    @property
    def is_stack(self) -> bool:
        return self.pixels.ndim == 4

    @cached_property
    def pages(self) -> tuple["Image", ...]:
        """Two-dimensional views: a stack's pages, or the image itself."""
        if not self.is_stack:
            return (replace(self),)  # not `self`: a cycle would keep the pixels until the collector runs
        return tuple(replace(self._part(page), depth=1) for page in range(len(self.pixels)))

    @property
    def volumes(self) -> tuple["Image", ...]:
        """The parts within which pixels have neighbours: each volume, or else each page."""
        if self.depth == 1:
            return self.pages
        starts = range(0, len(self.pixels), self.depth)
        return tuple(self._part(slice(start, start + self.depth)) for start in starts)

    def as_stored(self, values: NDArray[Any]) -> NDArray[Any]:
        """A view of an array of shape (*self.shape, ...) with its axes in the file's own order."""
        if self.nifti is None:
            return values
        return self.nifti.from_pages(values if self.is_stack else values[None])

    def crop(self, *window: slice) -> "Image":
        """A window on a page or a volume. It has no place on the earth."""
        return replace(self._part(window), georeference=None)

    def _part(self, index: Any) -> "Image":
        return replace(
            self,
            pixels=np.ascontiguousarray(self.pixels[index]),
            valid=None if self.valid is None else self.valid[index],
            alpha=None if self.alpha is None else self.alpha[index],
        )


def voxel_steps(image: Image) -> tuple[float, ...]:
    """A volume's spacing, with its finest axis at 1. A page's pixels count as square."""
    if not (image.is_stack and image.spacing and len(image.spacing.steps) == 3):
        return (1.0,) * len(image.shape)
    return tuple(step / min(image.spacing.steps) for step in image.spacing.steps)


@dataclass(frozen=True)
class Frame:
    """Each field has a value for each axis, in the array's order."""

    origin: tuple[int, ...]
    """The tile's first pixel."""
    shape: tuple[int, ...]
    """Of the whole image."""
    steps: tuple[float, ...] = (1.0, 1.0)

    @classmethod
    def whole(cls, image: Image) -> "Frame":
        return cls((0,) * len(image.shape), image.shape, voxel_steps(image))

    def places(self, *indices: NDArray[Any]) -> NDArray[np.float32]:
        """x, y and perhaps z from the image's centre, in units that give any image a spread of 1."""
        unit = (np.square(np.multiply(self.shape, self.steps)).sum() / 12) ** 0.5
        places = [
            (index + (first + 0.5 - length / 2)) * step / unit
            for index, first, length, step in zip(indices, self.origin, self.shape, self.steps, strict=True)
        ]
        return np.array(np.broadcast_arrays(*reversed(places)), np.float32)
