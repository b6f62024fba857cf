"""Paint GeoJSON features on an image's grid: on the earth if it has a place there, and else in pixels."""

from itertools import product
from typing import Any

import numpy as np

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.annotations.legend import Legend, following
from acsfcm.evaluation.grid import Grid
from acsfcm.evaluation.masks.stored import Stored, class_name
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.overlap import Labels

_CLASS_PROPERTIES = ("classification", "class", "class_name", "category", "name", "label", "class_id")


def _category(feature: dict[str, Any]) -> str:
    properties = {key.casefold(): value for key, value in (feature.get("properties") or {}).items()}
    named = next((properties[key] for key in _CLASS_PROPERTIES if properties.get(key) is not None), None)
    return "" if named is None else class_name(named["name"] if isinstance(named, dict) else named)


def _painted(shapes: list[tuple[Any, int]], grid: Grid, system: str, is_qupaths: bool) -> Labels:
    """Where a grid is not on the earth, QuPath's features and ours are in pixels, and others in its units."""
    from rasterio import Affine, features, warp
    from rasterio.crs import CRS

    def paint(transform: Any) -> Labels:
        return features.rasterize(shapes, (height, width), transform=transform, dtype="int32")

    place, (_, height, width) = grid.georeference, grid.shape
    if place is None:
        return paint(Affine.identity())
    crs = CRS.from_wkt(place.crs) if place.crs else CRS()
    if not (crs.is_geographic or crs.is_projected):
        return paint(Affine.identity() if is_qupaths or not place.transform else Affine(*place.transform))
    if not place.transform:
        raise AcsfcmError("the image is placed only by control points; put it on a grid with gdalwarp")
    shapes = [(warp.transform_geom(system, crs, shape), value) for shape, value in shapes]
    transform = Affine(*place.transform)
    labels = paint(transform)
    if crs.is_geographic:  # its longitudes may run past 180 degrees, where GeoJSON's start again
        longitudes = [(transform * corner)[0] for corner in product((0, width), (0, height))]
        for turn in {round(longitude / 360) for longitude in longitudes} - {0}:
            labels = np.maximum(labels, paint(Affine.translation(-360 * turn, 0) * transform))
    return labels


def read_geojson(document: Any, grid: Grid | None, options: Options) -> Stored:
    """Without a grid, only the names are read."""
    from rasterio import features

    legend = Legend(options.instances, None if options.instances else "blank")
    with following("GeoJSON"):
        listed = document if isinstance(document, list) else document.get("features", [document])
        names = list(map(_category, listed))
        if any(names) and not all(names):
            raise AcsfcmError(f"feature {names.index('') + 1} has no class; give each a property named class")
        values = [legend.value(name or "object", index) for index, name in enumerate(names)]
        shapes = [(each["geometry"], value) for each, value in zip(listed, values, strict=True)]
        shapes = [shape for shape in shapes if shape[0] and features.is_valid_geom(shape[0])]
        legend.has_empty_shape = len(shapes) < len(listed)
        if grid is None:
            return legend.mask(np.unique([0, *values])[None], "GeoJSON")
        named = document.get("crs") if isinstance(document, dict) else None  # by QGIS; not in RFC 7946
        is_qupaths = any("objectType" in (each.get("properties") or {}) for each in listed)
        labels = _painted(shapes, grid, named["properties"]["name"] if named else "EPSG:4326", is_qupaths)
    if any(values) and not labels.any():
        raise AcsfcmError("none of its shapes lies on the image; are its coordinates in another system?")
    return legend.mask(labels, "GeoJSON")
