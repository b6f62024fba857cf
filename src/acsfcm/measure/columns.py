"""Measurements as the named columns of a table."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.image import Image
from acsfcm.measure.properties import Totals
from acsfcm.measure.scale import Scale, map_coordinates_of, pixel_scale

Table = dict[str, NDArray[Any]]

_MOST_STRETCH = 1.25  # of a map between an object's centroid and its box's corners, for lengths to be given


def dimensions_of(image: Image) -> int:
    return 2 if image.depth == 1 else 3


def bands_of(pixels: NDArray[Any]) -> list[NDArray[Any]]:
    return list(np.moveaxis(pixels, -1, 0))


def stacked(tables: list[Table], image: Image) -> Table:
    """The tables of a stack's pages or volumes as one, with a column that tells them apart."""
    if len(tables) == 1:
        return tables[0]
    places = np.repeat(np.arange(len(tables)) + 1, [len(next(iter(table.values()))) for table in tables])
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return {"page" if image.depth == 1 else "time_point": places} | columns


def size_columns(totals: Totals, scale: Scale | None) -> Table:
    return {"size": totals.sums["size"], "unit": np.full(len(totals), scale.unit)} if scale else {}


def place_columns(totals: Totals, image: Image) -> Table:
    """The centroid and the box, in pixels. For NIfTI, x, y and z are the file's own i, j and k."""

    def as_stored(places: NDArray[Any]) -> NDArray[Any]:
        if image.nifti is None:
            return places[::-1]
        return image.nifti.stored_index(np.pad(places, [(3 - len(places), 0), (0, 0)]).T).T

    corners = [as_stored(corner) for corner in totals.boxes]
    first, last = np.minimum(*corners), np.maximum(*corners)
    return {
        **dict(zip(("centroid_x", "centroid_y", "centroid_z"), as_stored(totals.centroids), strict=False)),
        **dict(zip(("left", "top", "front"), first, strict=False)),
        **dict(zip(("width", "height", "depth"), last - first + 1, strict=False)),
    }


def map_columns(totals: Totals, image: Image) -> Table:
    """The centroid in a georeferenced image's own coordinates."""
    if image.georeference is None:
        return {}
    rows, columns = totals.centroids[-2:] + 0.5
    return dict(zip(("map_x", "map_y"), map_coordinates_of(image.georeference, columns, rows), strict=True))


def mean_names(image: Image) -> list[str]:
    names: Any = ("red", "green", "blue") if image.is_color else image.band_names
    if len({*names} - {"", "membership"}) != image.bands:
        names = range(1, image.bands + 1)
    return [f"mean_{name}" for name in names]


def length_columns(totals: Totals, scale: Scale) -> Table:
    """By the shape of a pixel at the centroid. NaN where a map's scale changes much within the object."""
    metric, (first, last) = scale.metric_at(totals.centroids), totals.boxes
    is_known = np.linalg.det(np.nan_to_num(metric)) > 0
    edges = np.linalg.cholesky(np.where(is_known[:, None, None], metric, np.eye(len(first))))
    if not scale.is_uniform:
        back = np.linalg.inv(edges)
        for corner in product(*zip(first, last, strict=True)):
            squares = np.linalg.eigvalsh(back @ np.nan_to_num(scale.metric_at(np.array(corner))) @ back.mT)
            is_known &= (squares[:, 0] > _MOST_STRETCH**-2) & (squares[:, 1] < _MOST_STRETCH**2)
    flat, solid = "perimeter major_axis minor_axis", "surface_area major_axis middle_axis minor_axis"
    lengths = np.where(is_known, [totals.boundary(edges), *totals.axes(edges)], np.nan)
    return dict(zip((flat if len(first) == 2 else solid).split(), lengths, strict=True))


def object_columns(totals: Totals, image: Image, scale: Scale | None, shape: tuple[int, ...]) -> Table:
    """`totals` are of the bands and then the membership; `shape` is the whole picture's or volume's."""
    first, last = totals.boxes
    return {
        "pixels": totals.pixels,
        **(size_columns(totals, scale) or {"size": totals.pixels, "unit": np.full(len(totals), "px")}),
        **place_columns(totals, image),
        **map_columns(totals, image),
        **length_columns(totals, scale or pixel_scale(len(shape))),
        "solidity": totals.solidity,
        **dict(zip(mean_names(image), image.calibration.applied(totals.means[:-1]), strict=True)),
        "mean_membership": totals.means[-1],
        "touches_frame": ((first == 0) | (last + 1 == np.array(shape)[:, None])).any(axis=0),
    }
