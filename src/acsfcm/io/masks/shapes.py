"""Paint the shapes of labelme and GeoJSON files as labels. labelme's are drawn as its export does."""

import base64
import io
import json
import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.text import some_of
from acsfcm.io.images.read import open_file
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.stored import BACKGROUND, Grid, Labels, Stored, class_name, narrowed
from acsfcm.io.palette import NO_DATA

IGNORE = "__ignore__"

_LINE_WIDTH = 10
_POINT_RADIUS = 5

_CLASS_PROPERTIES = ("classification", "class", "class_name", "category", "name", "label", "class_id")


@contextmanager
def following(form: str) -> Iterator[None]:
    """Report a document that lacks a field of its format, or holds the wrong type in one."""
    try:
        yield
    except AcsfcmError:
        raise
    except KeyError as error:
        raise AcsfcmError(f"not valid {form}: {error} is missing") from error
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise AcsfcmError(f"not valid {form} ({error})") from error


def read_json(path: Path) -> Any:
    with open_file(path) as file, following("JSON"):
        return json.loads(file.read())


def _has_only_gaps(labels: Labels) -> bool:
    """Polygons that tile a picture leave a few pixels between them, which are no background."""
    is_blank = labels == 0
    if not 0 < np.count_nonzero(is_blank) < labels.size / 1000:
        return False
    from scipy.ndimage import binary_erosion

    return not binary_erosion(is_blank, np.ones((3, 3))).any()


class Legend:
    """Gives each category, or each object, the value to paint it with. What no shape covers is 0."""

    def __init__(self, instances: bool, blank: Hashable = None) -> None:
        """With `blank`, shapes that are named background are told from what no shape covers."""
        self._instances = instances
        self._values: dict[tuple[str, Hashable], int] = {(BACKGROUND, blank): 0}
        self.has_empty_shape = False

    def value(self, category: str, identity: Hashable) -> int:
        key = category, identity if self._instances and category != BACKGROUND else None
        return NO_DATA if category == IGNORE else self._values.setdefault(key, len(self._values))

    def mask(self, labels: Labels, form: str, numbers: Mapping[str, int] | None = None) -> Stored:
        notes = ["a shape has no area"] if self.has_empty_shape else []
        if not self._instances and _has_only_gaps(labels):
            labels = np.where(labels == 0, NO_DATA, labels)
            notes.append("the few pixels between its shapes are void")
        return Stored(
            narrowed(labels)[None],
            f"{form} by {'instance' if self._instances else 'category'}",
            frozenset({NO_DATA}),
            names={} if self._instances else {value: name for (name, _), value in self._values.items()},
            numbers=numbers or {},
            notes=tuple(notes),
        )


def _embedded(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)))


def _draw(canvas: Image.Image, shape: dict[str, Any], value: int) -> bool:
    """Returns whether the shape has enough points to be drawn."""
    draw, kind = ImageDraw.Draw(canvas), shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not np.isfinite(points).all():
        raise AcsfcmError(f"the shape {shape['label']!r} has a point that is not a number")
    if len(points) < {"point": 1, "polygon": 3}.get(kind, 2):
        return False
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        draw.polygon(points, fill=value, outline=value)
    elif kind == "rectangle":
        draw.rectangle((*np.min(points, axis=0), *np.max(points, axis=0)), fill=value, outline=value)
    elif kind in ("circle", "point"):
        (x, y), radius = points[0], math.dist(*points) if kind == "circle" else _POINT_RADIUS
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=value, outline=value)
    elif kind in ("line", "linestrip"):
        draw.line(points, fill=value, width=_LINE_WIDTH)
    elif kind == "mask":
        patch = Image.fromarray(np.asarray(_embedded(shape["mask"]).convert("L")) != 0)
        canvas.paste(value, (int(points[0][0]), int(points[0][1])), patch)
    else:
        raise AcsfcmError(f"the shape {shape['label']!r} is of type {kind!r}, which has no area to score")
    return True


def read_labelme(document: dict[str, Any], options: MaskOptions) -> Stored:
    legend = Legend(options.instances)
    with following("labelme JSON"):
        if document.get("imageData") and not document.get("imageHeight"):  # early versions give no size
            width, height = _embedded(document["imageData"]).size
        else:
            height, width = int(document["imageHeight"]), int(document["imageWidth"])
        options.check_size(height * width)
        canvas = Image.new("I", (width, height))
        for index, shape in enumerate(document["shapes"]):
            identity = index if shape.get("group_id") is None else f"group {shape['group_id']}"
            if not _draw(canvas, shape, legend.value(class_name(shape["label"]), identity)):
                legend.has_empty_shape = True
    return legend.mask(np.asarray(canvas), "labelme JSON")


def _category(feature: dict[str, Any], field: str | None) -> str:
    properties = {key.casefold(): value for key, value in (feature.get("properties") or {}).items()}
    keys = (field.casefold(),) if field else _CLASS_PROPERTIES
    named = next((properties[key] for key in keys if properties.get(key) is not None), None)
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


def read_geojson(document: Any, grid: Grid | None, options: MaskOptions) -> Stored:
    """Without a grid, only the names are read."""
    from rasterio import features

    legend = Legend(options.instances, None if options.instances else "blank")
    with following("GeoJSON"):
        listed = document if isinstance(document, list) else document.get("features", [document])
        names = [_category(each, options.class_field) for each in listed]
        if (options.class_field or any(names)) and not all(names):
            own = some_of(list(listed[names.index("")].get("properties") or ["none"]), 12)
            raise AcsfcmError(
                f"feature {names.index('') + 1} has no {options.class_field or 'class'}; its properties are "
                f"{own}, and --class-field names the one with the class"
            )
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
