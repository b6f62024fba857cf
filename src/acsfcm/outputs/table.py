"""Tables of measurements as CSV: of connected components, and of objects."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from acsfcm.core.image import Image
from acsfcm.core.output_table import Target
from acsfcm.core.windows import spans
from acsfcm.features.value_range import to_screen
from acsfcm.io.atomic import write_csv
from acsfcm.io.palette import hex_code
from acsfcm.measure.properties import (
    Table,
    Totals,
    bands_of,
    mean_names,
    place_columns,
    size_columns,
    stacked,
)
from acsfcm.measure.scale import Scale, pixel_scale
from acsfcm.methods.result import Segmentation

_ROWS_AT_ONCE = 1 << 14


def cells(name: str, column: NDArray[Any]) -> list[Any]:
    """A column as Python values, without digits that mean nothing."""
    if column.dtype.kind != "f":
        return column.tolist()
    if name.startswith("centroid"):
        return column.round(2).tolist()
    digits = 11 if name.startswith("map") else 7
    return [None if math.isnan(value) else float(f"{value:.{digits}g}") for value in column.tolist()]


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    for rows in spans(len(next(iter(table.values()))), _ROWS_AT_ONCE):
        yield from zip(*(cells(name, column[rows]) for name, column in table.items()), strict=True)


def _components(result: Segmentation, volume: Image, labels: NDArray[Any], scale: Scale | None) -> Table:
    numbers, count = connected_components(labels, connectivity=1, return_num=True)
    totals = Totals.of(numbers, count, bands_of(volume.pixels), scale or pixel_scale(labels.ndim))
    label = np.zeros(count + 1, np.int64)
    label[numbers] = labels
    names = np.array([result.findings.names.get(number, "") for number in range(result.count + 1)], object)
    table = {
        "label": label[1:],
        "name": names[label[1:]],
        "area": totals.pixels,
        **place_columns(totals, result.source),
        "color": np.array([hex_code(colour) for colour in to_screen(totals.means.T, result.levels)]),
        **dict(zip(mean_names(volume), volume.calibration.applied(totals.means), strict=True)),
        **size_columns(totals, scale),
    }
    order = np.lexsort((-table["area"], table["label"]))
    return {name: column[order] for name, column in table.items()}


def write_components(result: Segmentation, target: Target) -> None:
    source, scale = result.source, result.scale
    labels = result.labels.reshape(-1, *source.volumes[0].shape)
    tables = [_components(result, *each, scale) for each in zip(source.volumes, labels, strict=True)]
    table = stacked(tables, source)
    write_csv(target.path, list(table), _rows(table))


def write_objects(result: Segmentation, target: Target) -> None:
    assert result.objects
    write_csv(target.path, list(result.objects.table), _rows(result.objects.table))
