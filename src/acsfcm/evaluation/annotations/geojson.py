"""Paint GeoJSON features on an image's grid: on the earth if it has a place there, and else in pixels."""

from typing import Any

import numpy as np

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.annotations.legend import Legend, following
from acsfcm.evaluation.grid import Grid
from acsfcm.evaluation.masks.stored import Stored, class_name
from acsfcm.evaluation.options import Options

_CLASS_PROPERTIES = ("classification", "class", "class_name", "category", "name", "label", "class_id")


def _category(feature: dict[str, Any]) -> str:
    properties = {key.casefold(): value for key, value in (feature.get("properties") or {}).items()}
    named = next((properties[key] for key in _CLASS_PROPERTIES if properties.get(key) is not None), None)
    return "" if named is None else class_name(named["name"] if isinstance(named, dict) else named)


def read_geojson(document: Any, grid: Grid | None, options: Options) -> Stored:
    """Without a grid, only the names are read."""
    from rasterio import Affine, features, warp

    legend = Legend(options.instances)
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
        place, transform = grid.georeference, Affine.identity()
        if place and place.transform:
            transform = Affine(*place.transform)
        if place and place.transform and place.crs:  # QGIS names its own system, which RFC 7946 leaves out
            named = document.get("crs") if isinstance(document, dict) else None
            crs = named["properties"]["name"] if named else "EPSG:4326"
            shapes = [(warp.transform_geom(crs, place.crs, shape), value) for shape, value in shapes]
        labels = features.rasterize(shapes, grid.shape[1:], transform=transform, dtype="int32")
    if any(values) and not labels.any():
        raise AcsfcmError("none of its shapes lies on the image; are its coordinates in another system?")
    return legend.mask(labels, "GeoJSON")
