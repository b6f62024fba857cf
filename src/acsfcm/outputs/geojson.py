"""GeoJSON: by RFC 7946 for a georeferenced image, and otherwise in pixels, as QuPath reads it."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import NDArray
from scipy.spatial import KDTree

from acsfcm.core.image import Georeference
from acsfcm.core.output_table import Target
from acsfcm.features.sampling import scattered
from acsfcm.io.palette import label_colours
from acsfcm.measure.properties import Table
from acsfcm.measure.scale import degrees_of, globe_of
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.shapes import Shapes, class_names
from acsfcm.outputs.table import cells

# In pixels. An edge that is straight in the image is curved in degrees, and most so near a pole.
_LONGEST_EDGE, _LONGEST_POLAR_EDGE, _FINEST = 32, 2, 1e-4
_POLAR_LATITUDE = 75
_CELLS = 1024  # on each axis, of the lattice on which the earth's outline is found

Features = tuple[NDArray[Any], list[dict[str, Any]]]
"""Geometries in pixels, and the properties of each."""


def has_longitudes(place: Georeference | None) -> TypeGuard[Georeference]:
    """Not so a site's own grid, a world file alone, or another planet."""
    return place is not None and globe_of(place, to_wgs84=True) is not None


def _on_the_earth(geometries: NDArray[Any], place: Georeference) -> NDArray[Any]:
    """Without what lies in a world map's corners, or in space around a satellite's view."""
    from rasterio import Affine, features

    corners = shapely.get_coordinates(shapely.segmentize(geometries, _LONGEST_EDGE))
    if not np.isnan(degrees_of(place, *corners.T)).any():
        return geometries
    first, cell = corners.min(axis=0), np.ptp(corners, axis=0) / _CELLS
    rows, columns = np.indices((_CELLS + 1, _CELLS + 1)).reshape(2, -1)
    longitudes, _ = degrees_of(place, first[0] + cell[0] * columns, first[1] + cell[1] * rows)
    nodes = np.isfinite(longitudes).reshape(_CELLS + 1, -1)
    cells = nodes[1:, 1:] & nodes[1:, :-1] & nodes[:-1, 1:] & nodes[:-1, :-1]
    lattice = Affine(cell[0], 0, first[0], 0, cell[1], first[1])
    parts = [shapely.geometry.shape(part) for part, _ in features.shapes(cells.view("u1"), cells, 4, lattice)]
    # One cell beside a pole may span most longitudes, and a longer edge would seem to go the other way round.
    earth = shapely.segmentize(shapely.union_all(parts), cell.min() / 2) if parts else shapely.Polygon()
    clipped = geometries.copy()
    shapely.prepare(earth)
    for index in np.flatnonzero(~shapely.covers(earth, geometries)):
        pieces = shapely.get_parts(geometries[index] & earth)
        clipped[index] = shapely.MultiPolygon(list(pieces[shapely.area(pieces) > 0]))
    return clipped


def _degrees(points: NDArray[np.float64], place: Georeference) -> NDArray[np.float64]:
    """A point in a gap too thin for the lattice, where a map is interrupted, moves to the nearest other."""
    degrees = degrees_of(place, *points.T).T
    if (is_lost := np.isnan(degrees[:, 0])).any():
        degrees[is_lost] = degrees[~is_lost][KDTree(points[~is_lost]).query(points[is_lost])[1]]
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
    """For one or more Polygons or MultiPolygons. One that lies wholly off the earth becomes empty."""
    geometries = _on_the_earth(geometries, place)
    corners = shapely.get_coordinates(geometries)
    if not len(corners := corners[scattered(len(corners), 1 << 16)]):
        return geometries
    diagonals = np.hypot(*degrees_of(place, *corners.T + 0.5) - degrees_of(place, *corners.T - 0.5))
    pixel = min(float(np.median(np.nan_to_num(diagonals, nan=1))), 1) or 1
    decimals = -math.floor(math.log10(pixel * _FINEST))
    for longest in (_LONGEST_EDGE, _LONGEST_POLAR_EDGE):
        dense = shapely.segmentize(geometries, min(longest, 1 / pixel))
        degrees = _degrees(shapely.get_coordinates(dense), place).round(decimals)
        if abs(degrees[:, 1]).max() < _POLAR_LATITUDE:
            break
    placed = shapely.set_coordinates(dense, degrees)
    west, _, east, _ = shapely.bounds(placed).T
    is_folded = ~shapely.is_valid(placed)  # near a horizon, where a pixel is a long sliver
    for index in np.flatnonzero(is_folded | (east - west > 180) | (east > 180) | (west < -180)):
        placed[index] = _cut(placed[index], decimals)
    return placed


def _measurements(properties: dict[str, Any]) -> dict[str, float]:
    """A GIS reads each as a field of its own, but QuPath only from among the `measurements`."""
    return {
        name: value for name, value in properties.items() if type(value) in (int, float) and name != "label"
    }


def write_features(batches: Iterable[Features], place: Georeference | None, path: Path) -> None:
    def lines() -> Iterator[str]:
        for geometries, properties in batches:
            if not has_longitudes(place):
                properties = [own | {"measurements": _measurements(own)} for own in properties]
            elif len(geometries):
                geometries = in_degrees(geometries, place)
            texts = shapely.to_geojson(shapely.orient_polygons(geometries))
            for geometry, own in zip(
                np.where(shapely.is_empty(geometries), "null", texts), properties, strict=True
            ):
                yield f'{{"type": "Feature", "properties": {json.dumps(own)}, "geometry": {geometry}}}'

    with path.open("w", encoding="ascii") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, line in enumerate(lines()):
            file.write((",\n" if index else "\n") + line)
        file.write("\n]}\n")


def _classified(label: int, name: str, kind: str) -> dict[str, Any]:
    """The last two properties are QuPath's."""
    colour = label_colours(label)[label].tolist()
    return {
        "label": label,
        "name": name,
        "objectType": kind,
        "classification": {"name": name, "color": colour},
    }


def _object_properties(result: Segmentation, table: Table) -> list[dict[str, Any]]:
    classes = {label: _classified(label, name, "detection") for label, name in class_names(result).items()}
    rows = zip(*(cells(*column) for column in table.items()), strict=True)
    return [
        {key: cell for key, cell in zip(table, row, strict=True) if cell is not None} | classes[label]
        for row, label in zip(rows, table["label"].tolist(), strict=True)
    ]


def _label_properties(result: Segmentation, shapes: Shapes, labels: list[int]) -> list[dict[str, Any]]:
    scale, pixels = result.scale, shapes.pixels
    sizes = cells("size", scale.sizes(shapes.numbers, result.count)) if scale else []
    return [
        _classified(label, shapes.names[label], "annotation")
        | {"pixels": pixels[label]}
        | ({"size": sizes[label], "unit": scale.unit} if scale else {})
        for label in labels
    ]


def _batches(result: Segmentation) -> Iterator[Features]:
    if objects := result.objects:
        for numbers, polygons in objects.blocks.polygons():
            rows = {key: column[numbers - 1] for key, column in objects.table.items()}
            yield polygons, _object_properties(result, rows)
    else:
        shapes = Shapes.of(result)
        labels, geometries = shapes.geometries()
        yield geometries, _label_properties(result, shapes, labels)


def write_geojson(result: Segmentation, target: Target) -> None:
    write_features(_batches(result), result.source.georeference, target.path)
