"""What an image's pixels measure in real units."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Georeference, Image
from acsfcm.measure.connected import Indices, Runs

Floats = NDArray[np.float64]

_NODES = 257  # on each axis, where the ground is measured
_TOLERATED_DISTORTION = 0.005  # UTM and national grids stay within this, and users expect their round figures
_SHARPEST_BEND = 0.02  # a second difference of areas; interpolation errs by an eighth of it
_NUDGE = 0.004  # of a pixel, for derivatives
_MEASURED_AT_ONCE = 1 << 16
_EARTH_RADII = 6378137.0, 6356752.314245  # WGS 84


@dataclass(frozen=True)
class Scale:
    """Pixels of one size."""

    steps: tuple[float, ...]
    """A pixel's length on each axis."""
    length_unit: str
    pixel_size: float
    """Its area or volume."""
    cosines: Floats | None = field(default=None, compare=False)
    """(axes, axes): of the angles between the axes, where they may not be right angles."""

    is_uniform = True

    @property
    def unit(self) -> str:
        return f"{self.length_unit}{len(self.steps)}"

    def metric_at(self, places: NDArray[Any]) -> Floats:
        """(places, axes, axes): the dot products of a pixel's edges, at (axes, places) coordinates."""
        cosines = np.eye(len(self.steps)) if self.cosines is None else self.cosines
        return np.broadcast_to(np.outer(self.steps, self.steps) * cosines, (places.shape[1], *cosines.shape))

    def run_sizes(self, rows: Indices, columns: Indices, lengths: Indices) -> NDArray[Any]:
        """Of runs of pixels that start at these places."""
        return lengths * self.pixel_size

    def sizes(self, labels: NDArray[Any], count: int, top: int = 0, left: int = 0) -> Floats:
        """The size of labels 0 to `count`, in the image or in its tile that starts at `top` and `left`."""
        runs = Runs.of(labels)
        *_, rows, columns = np.unravel_index(runs.starts, labels.shape)
        sizes = self.run_sizes(rows + top, columns + left, runs.lengths)
        return np.bincount(runs.values, sizes, count + 1).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class GroundScale(Scale):
    """Pixels whose size or shape on the ground varies. Its `steps` and `pixel_size` are the medians."""

    place: Georeference
    globe: "_Globe"
    shape: tuple[int, ...]
    areas: Floats
    """At even intervals from the first pixel to the last. NaN where they bend too sharply to interpolate."""

    is_uniform = False

    def metric_at(self, places: NDArray[Any]) -> Floats:
        return _ground_metric(self.place, self.globe, *places)

    def run_sizes(self, rows: Indices, columns: Indices, lengths: Indices) -> Floats:
        """By the midpoint rule between nodes, and pixel by pixel where areas change fast, as at a horizon."""
        from scipy.ndimage import map_coordinates

        density = (np.array(self.areas.shape) - 1) / np.maximum(np.array(self.shape) - 1, 1)
        owners, lefts, lengths = _pieces(columns, lengths, -(-self.shape[1] // _NODES))
        rows = rows[owners]
        nodes = density[:, None] * [rows, lefts + (lengths - 1) / 2]
        sizes = lengths * map_coordinates(self.areas, nodes, order=1, mode="nearest")
        unknown = np.flatnonzero(np.isnan(sizes))
        for some in np.array_split(unknown, lengths[unknown].sum() // _MEASURED_AT_ONCE + 1):
            pieces, columns, _ = _pieces(lefts[some], lengths[some], 1)
            areas = _areas(_ground_metric(self.place, self.globe, rows[some][pieces], columns))
            sizes[some] = np.bincount(pieces, areas, len(some))
        return np.bincount(owners, sizes).astype(np.float64)


def _pieces(lefts: NDArray[Any], lengths: NDArray[Any], longest: int) -> tuple[NDArray[Any], ...]:
    """Cut runs into pieces, and give each piece's run, first column and length."""
    counts = -(-lengths // longest)
    owners = np.repeat(np.arange(len(lengths)), counts)
    offsets = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * longest
    return owners, lefts[owners] + offsets, np.minimum(lengths[owners] - offsets, longest)


def pixel_scale(dimensions: int) -> Scale:
    """For an image whose real scale is unknown."""
    return Scale((1.0,) * dimensions, "px", 1.0)


def scale_of(image: Image, shape: tuple[int, ...] | None = None) -> Scale | None:
    """None if nothing says how large a pixel is. `shape` is the whole's, if `image` is only its corner."""
    if spacing := image.spacing:
        cosines = image.nifti.cosines[-len(spacing.steps) :, -len(spacing.steps) :] if image.nifti else None
        squareness = 1.0 if cosines is None else round(math.sqrt(np.linalg.det(cosines)), 5)
        return Scale(spacing.steps, spacing.unit, math.prod(spacing.steps) * squareness, cosines)
    place = image.georeference
    # Under rational polynomials a pixel's size depends on the terrain, which the file does not give.
    if place and (place.transform or place.gcps) and image.depth == 1 and (globe := globe_of(place)):
        return _map_scale(place, globe, shape or image.shape[-2:])
    return None


def map_coordinates_of(place: Georeference, columns: Any, rows: Any) -> Floats:
    """(2, points): x and y in the image's own coordinate system. Pixels' corners are whole numbers."""
    if place.transform:
        return np.reshape(place.transform, (2, 3)) @ [columns, rows, np.ones(len(rows))]
    from rasterio.transform import GCPTransformer, RPCTransformer

    if place.gcps:
        with GCPTransformer(list(place.gcps)) as transformer:
            return np.array(transformer.xy(rows, columns, offset="ul"))
    with RPCTransformer(place.rpcs, RPC_PIXEL_ERROR_THRESHOLD=1e-4) as transformer:
        return np.array(transformer.xy(rows, columns, np.full(len(rows), place.rpcs.height_off), offset="ul"))


class _Globe(NamedTuple):
    """A coordinate system as pyproj reads it. Unlike rasterio, that carries on past points off the globe."""

    radii: tuple[float, float]
    """Equatorial and polar: of WGS 84, or of another planet."""
    metres: float | None
    """In a projection's unit. None for a grid in degrees."""
    transformer: Any
    """To longitude and latitude."""


@lru_cache(maxsize=8)
def _globe(system: str | None, to_wgs84: bool = False) -> _Globe | None:
    """None for a site's own grid or a world file, and for a projection that PROJ cannot undo."""
    from pyproj import CRS, Transformer
    from pyproj.crs import GeographicCRS
    from pyproj.exceptions import ProjError

    if not (system and ((crs := CRS(system)).is_geographic or crs.is_projected)):
        return None
    own: Any = crs.geodetic_crs
    radii = own.ellipsoid.semi_major_metre, own.ellipsoid.semi_minor_metre
    is_earth = math.isclose(radii[0], _EARTH_RADII[0], rel_tol=0.005)
    try:
        target = "EPSG:4326" if to_wgs84 else GeographicCRS(datum=own.datum)
        transformer = Transformer.from_crs(crs, target, always_xy=True)
    except ProjError:
        return None
    metres = crs.axis_info[0].unit_conversion_factor if crs.is_projected else None
    return _Globe(_EARTH_RADII if is_earth else radii, metres, transformer)


def globe_of(place: Georeference, to_wgs84: bool = False) -> _Globe | None:
    """Sizes are measured on the map's own datum, because the shift to WGS 84 jumps at borders."""
    return _globe(place.crs if place.transform or place.gcps else "EPSG:4326", to_wgs84)


def degrees_of(place: Georeference, columns: Any, rows: Any, to_wgs84: bool = True) -> Floats:
    """(2, points): longitudes and latitudes; NaN off the globe."""
    globe = globe_of(place, to_wgs84)
    assert globe
    transform = globe.transformer.transform
    x, y = map_coordinates_of(place, columns, rows)
    longitudes, latitudes = transform(x, y)
    is_on_globe = np.isfinite(longitudes) & np.isfinite(latitudes)
    if globe.metres:
        # Beyond a world map's outline, some projections go round again. Only a cylindrical map may.
        back, _ = transform(longitudes, latitudes, direction="INVERSE")
        at_equator, _ = transform(longitudes, np.zeros(len(x)), direction="INVERSE")
        is_on_globe &= np.isclose(back, x, 0.01, 1e4) | np.isclose(back, at_equator, 1e-9)
    # A grid in degrees may reach half a pixel past a pole.
    return np.where(is_on_globe, [longitudes, latitudes.clip(-90, 90)], np.nan)


def _ground_metric(place: Georeference, globe: _Globe, rows: Any, columns: Any) -> Floats:
    """(pixels, 2, 2): the dot products of each one's edges on the ellipsoid; NaN off the globe."""
    equatorial, polar = globe.radii

    def in_space(down: float, across: float) -> Floats:
        degrees = degrees_of(place, columns + 0.5 + across, rows + 0.5 + down, to_wgs84=False)
        longitude, latitude = np.radians(degrees)
        out, up = equatorial * np.cos(latitude), polar * np.sin(latitude)
        point = [equatorial * out * np.cos(longitude), equatorial * out * np.sin(longitude), polar * up]
        return np.transpose(point / np.hypot(out, up))

    ends = [in_space(*nudge) - in_space(*-nudge) for nudge in _NUDGE * np.eye(2)]
    edges = np.stack(ends, axis=1) / (2 * _NUDGE)
    return edges @ edges.mT


def _areas(metric: Floats) -> Floats:
    """What lies off the globe covers no ground."""
    return np.sqrt(np.fmax(metric[:, 0, 0] * metric[:, 1, 1] - metric[:, 0, 1] ** 2, 0))


def _map_scale(place: Georeference, globe: _Globe, shape: tuple[int, ...]) -> Scale | None:
    from scipy import ndimage

    rows, columns = np.meshgrid(
        *(np.linspace(0, side - 1, min(side, _NODES)) for side in shape), indexing="ij"
    )
    metric = _ground_metric(place, globe, rows.ravel(), columns.ravel())
    areas = _areas(metric)
    if not (is_ground := areas > 0).any():
        return None
    if place.transform and globe.metres:
        edges = np.reshape(place.transform, (2, 3)).T[1::-1] * globe.metres
        area, steps = abs(edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0]), np.hypot(*edges.T)
        stated, products = edges @ edges.T, np.outer(steps, steps)
        if np.allclose(areas[is_ground], area, _TOLERATED_DISTORTION, 0):
            areas = area * is_ground
            if np.allclose(metric, stated, 0, 2 * _TOLERATED_DISTORTION * products):
                return Scale(tuple(steps.tolist()), "m", float(area), stated / products)
    steps, area = np.median(metric[is_ground].diagonal(0, 1, 2), axis=0) ** 0.5, np.median(areas[is_ground])
    areas = areas.reshape(rows.shape)
    padded = np.pad(areas, 1, "reflect", reflect_type="odd")  # so that the frame is no bend
    bends = abs(np.diff(padded[:, 1:-1], 2, axis=0)) + abs(np.diff(padded[1:-1], 2, axis=1))
    areas[ndimage.maximum_filter(bends > _SHARPEST_BEND * areas, 3)] = np.nan
    return GroundScale(
        tuple(steps.tolist()), "m", float(area), place=place, globe=globe, shape=shape, areas=areas
    )
