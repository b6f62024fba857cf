"""Polygons in pixels as longitudes and latitudes on WGS 84, cut at the antimeridian as RFC 7946 asks."""

import math
from typing import Any, TypeGuard

import numpy as np
import shapely.affinity
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.image import Georeference
from acsfcm.measure.scale import map_coordinates_of

# In pixels. An edge that is straight in the image is curved in degrees, and most so near a pole.
_LONGEST_EDGE, _LONGEST_POLAR_EDGE, _FINEST = 32, 2, 1e-4
_POLAR_LATITUDE = 75


def has_longitudes(place: Georeference | None) -> TypeGuard[Georeference]:
    """Not so a site's own grid, or a world file alone."""
    if not (place and place.crs):
        return False
    from rasterio.crs import CRS

    crs = CRS.from_wkt(place.crs)
    return bool(crs.is_geographic or crs.is_projected)


def _degrees(points: NDArray[np.float64], place: Georeference) -> NDArray[np.float64]:
    from rasterio._err import CPLE_BaseError  # rasterio.errors has no name for what PROJ raises
    from rasterio.warp import transform

    refusal = "GeoJSON is in longitude and latitude, and this image reaches off the earth."
    try:
        degrees = np.transpose(transform(place.crs, "EPSG:4326", *map_coordinates_of(place, *points.T)))
    except CPLE_BaseError as error:
        raise AcsfcmError(refusal) from error
    if not np.isfinite(degrees).all():
        raise AcsfcmError(refusal)
    return degrees


def _enclosed(ring: Any) -> Any:
    """What a ring encloses, brought within ±180 degrees. One that goes right round encloses a pole."""
    x, y = shapely.get_coordinates(ring).T
    x = x + 360 * np.round((np.unwrap(x, period=360) - x) / 360)
    if abs(x[-1] - x[0]) > 180:
        x, y = np.append(x, [x[-1], x[0]]), np.append(y, [math.copysign(90, y.mean())] * 2)
    whole = shapely.make_valid(
        shapely.Polygon(np.transpose([x, y])), method="structure", keep_collapsed=False
    )
    turns = [shapely.affinity.translate(whole, degrees) for degrees in (-360, 0, 360)]
    parts = shapely.get_parts(shapely.intersection(turns, shapely.box(-180, -90, 180, 90)))
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _cut(geometry: Any, decimals: int) -> Any:
    rings = ([_enclosed(ring) for ring in shapely.get_rings(part)] for part in shapely.get_parts(geometry))
    united = shapely.union_all([outside - shapely.union_all(holes) for outside, *holes in rings])
    return shapely.set_precision(united, 10.0**-decimals)


def in_degrees(geometries: NDArray[Any], place: Georeference) -> NDArray[Any]:
    """For one or more Polygons or MultiPolygons."""
    pixel = np.hypot(*np.diff(_degrees(np.array([[0.0, 0], [1, 1]]), place), axis=0)[0])
    decimals = -math.floor(math.log10(min(pixel, 1) * _FINEST))
    for longest in (_LONGEST_EDGE, _LONGEST_POLAR_EDGE):
        dense = shapely.segmentize(geometries, longest)
        placed = shapely.transform(dense, lambda points: _degrees(points, place).round(decimals))
        west, south, east, north = shapely.bounds(placed).T
        if max(north.max(), -south.min()) < _POLAR_LATITUDE:
            break
    for index in np.flatnonzero((east - west > 180) | (east > 180) | (west < -180)):
        placed[index] = _cut(placed[index], decimals)
    return placed
