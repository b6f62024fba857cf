"""What an image's pixels measure in real units."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.image import Georeference, Image
from acsfcm.measure.runs import Runs

_NODES = 257  # on each axis, where the ground is measured
_TOLERATED_DISTORTION = 0.005  # UTM and national grids stay within this, and users expect their round figures
_GEOCENTRIC = "EPSG:4978"


@dataclass(frozen=True)
class Scale:
    """Pixels of one size."""

    steps: tuple[float, ...]
    """A pixel's length on each axis."""
    length_unit: str
    pixel_size: float
    """Its area or volume."""

    is_uniform = True

    @property
    def unit(self) -> str:
        return f"{self.length_unit}{len(self.steps)}"

    def steps_at(self, places: NDArray[Any]) -> NDArray[np.float64]:
        """(axes, places) steps, for (axes, places) coordinates."""
        return np.broadcast_to(np.array(self.steps)[:, None], places.shape)

    def run_sizes(self, runs: Runs) -> NDArray[Any]:
        return runs.lengths * self.pixel_size

    def sizes(self, labels: NDArray[Any], count: int, top: int = 0, left: int = 0) -> NDArray[np.float64]:
        """The size of labels 0 to `count`, in the image or in its tile that starts at `top` and `left`."""
        runs = Runs.of(labels, (0,) * (labels.ndim - 2) + (top, left))
        return np.bincount(runs.numbers, self.run_sizes(runs), count + 1).astype(np.float64)


@dataclass(frozen=True)
class GroundScale(Scale):
    """Pixels whose size on the ground varies, as in degrees or Mercator. Its `steps` are the middle one's."""

    shape: tuple[int, ...]
    ground: NDArray[np.float64]
    """(3, nodes, nodes): a pixel's height, width and area, at even intervals from the first to the last."""

    is_uniform = False

    def _interpolated(self, values: NDArray[np.float64], rows: Any, columns: Any) -> NDArray[np.float64]:
        from scipy.ndimage import map_coordinates

        nodes = [
            place * (count - 1) / max(length - 1, 1)
            for place, count, length in zip((rows, columns), values.shape, self.shape, strict=True)
        ]
        return map_coordinates(values, nodes, order=1, mode="nearest")

    def steps_at(self, places: NDArray[Any]) -> NDArray[np.float64]:
        return np.array([self._interpolated(lengths, *places) for lengths in self.ground[:2]])

    def run_sizes(self, runs: Runs) -> NDArray[np.float64]:
        """By Simpson's rule along each run."""
        rows, lefts = runs.firsts[-2:]
        first, middle, last = (
            self._interpolated(self.ground[2], rows, lefts + share * (runs.lengths - 1))
            for share in (0, 0.5, 1)
        )
        return runs.lengths * (first + 4 * middle + last) / 6


def pixel_scale(dimensions: int) -> Scale:
    """For an image whose real scale is unknown."""
    return Scale((1.0,) * dimensions, "px", 1.0)


def scale_of(image: Image, shape: tuple[int, ...] | None = None) -> Scale | None:
    """None if nothing says how large a pixel is. `shape` is the whole's, if `image` is only its corner."""
    if image.spacing:
        squareness = image.nifti.squareness if image.nifti and image.depth > 1 else 1.0
        return Scale(image.spacing.steps, image.spacing.unit, math.prod(image.spacing.steps) * squareness)
    if image.georeference and image.georeference.crs and image.depth == 1:
        return _map_scale(image.georeference, shape or image.shape[-2:])
    return None


def map_coordinates_of(place: Georeference, columns: Any, rows: Any) -> NDArray[np.float64]:
    """(2, points): x and y in the image's own coordinate system. Pixels' corners are whole numbers."""
    if place.transform:
        return np.reshape(place.transform, (2, 3)) @ [columns, rows, np.ones(len(rows))]
    from rasterio.transform import GCPTransformer, RPCTransformer

    with GCPTransformer(list(place.gcps)) if place.gcps else RPCTransformer(place.rpcs) as transformer:
        return np.array(transformer.xy(rows, columns, offset="ul"))


def _ground(place: Georeference, shape: tuple[int, ...], pole: float) -> NDArray[np.float64] | None:
    """Pixels' heights, widths and areas on the WGS 84 ellipsoid; None for a system off the earth.

    A grid in degrees may reach half a pixel past its `pole`.
    """
    from rasterio._err import CPLE_BaseError  # rasterio.errors has no name for what PROJ raises
    from rasterio.warp import transform

    rows, columns = np.meshgrid(
        *(np.linspace(0.5, side - 0.5, min(side, _NODES)) for side in shape), indexing="ij"
    )

    def in_space(down: float, across: float) -> NDArray[np.float64]:
        x, y = map_coordinates_of(place, columns.ravel() + across, rows.ravel() + down)
        return np.array(transform(place.crs, _GEOCENTRIC, x, y.clip(-pole, pole), np.zeros(len(x)))).T

    try:
        down = 2 * (in_space(0.25, 0) - in_space(-0.25, 0))
        across = 2 * (in_space(0, 0.25) - in_space(0, -0.25))
    except CPLE_BaseError:
        return None
    ground = np.linalg.norm([down, across, np.cross(down, across)], axis=-1).reshape(3, *rows.shape)
    return ground if np.isfinite(ground).all() else None


def _map_scale(place: Georeference, shape: tuple[int, ...]) -> Scale | None:
    from rasterio.crs import CRS

    crs, nominal = CRS.from_wkt(place.crs), None
    if place.transform and crs.is_projected:
        (a, b), (d, e) = np.reshape(place.transform, (2, 3))[:, :2] * crs.linear_units_factor[1]
        nominal = Scale((math.hypot(b, e), math.hypot(a, d)), "m", float(abs(a * e - b * d)))
    ground = _ground(place, shape, math.pi / 2 / crs.units_factor[1] if crs.is_geographic else math.inf)
    if ground is None or (nominal and np.allclose(ground[2], nominal.pixel_size, _TOLERATED_DISTORTION, 0)):
        return nominal
    height, width, area = ground[:, ground.shape[1] // 2, ground.shape[2] // 2].tolist()
    return GroundScale((height, width), "m", area, shape, ground)
