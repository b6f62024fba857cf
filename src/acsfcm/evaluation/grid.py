"""Where a mask's pixels lie, and whether two masks, or a mask and an image, hold the same places."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.image import Georeference, Image

if TYPE_CHECKING:
    from acsfcm.io.formats.nifti import NiftiGrid
    from acsfcm.io.tiled import TiledTiff

_MOST_PIXELS_APART = 0.25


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
