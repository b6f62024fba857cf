"""GeoJSON: by RFC 7946 for a georeferenced image, and otherwise in pixels, as QuPath reads it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from acsfcm.export.objects import cells
from acsfcm.export.vectors.longitudes import has_longitudes, in_degrees
from acsfcm.export.vectors.shapes import Shapes
from acsfcm.image import Georeference
from acsfcm.io.palette import label_colours
from acsfcm.measure.columns import Table
from acsfcm.measure.scale import scale_of
from acsfcm.methods.result import Segmentation

Features = tuple[NDArray[Any], list[dict[str, Any]]]
"""Geometries in pixels, and the properties of each."""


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


def object_properties(table: Table, label: int, name: str) -> list[dict[str, Any]]:
    shared = _classified(label, name, "detection")
    rows = zip(*(cells(*column) for column in table.items()), strict=True)
    return [
        shared | {key: cell for key, cell in zip(table, row, strict=True) if cell is not None} for row in rows
    ]


def _label_properties(result: Segmentation, shapes: Shapes, labels: list[int]) -> list[dict[str, Any]]:
    scale = scale_of(result.source)
    pixels = np.bincount(shapes.numbers.ravel())
    sizes = cells("size", scale.sizes(shapes.numbers, result.count)) if scale else []
    return [
        _classified(label, shapes.names[label], "annotation")
        | {"pixels": int(pixels[label])}
        | ({"size": sizes[label], "unit": scale.unit} if scale else {})
        for label in labels
    ]


def write_geojson(result: Segmentation, path: Path) -> None:
    shapes, objects = Shapes.of(result), result.objects
    numbers, geometries = shapes.geometries()
    if objects:
        properties = object_properties(objects.table, objects.label, shapes.names[objects.label])
    else:
        properties = _label_properties(result, shapes, numbers)
    write_features([(geometries, properties)], result.source.georeference, path)
