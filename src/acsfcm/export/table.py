"""The table of connected components."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from acsfcm.export.objects import write_tables
from acsfcm.features.display import to_screen
from acsfcm.image import Image
from acsfcm.io.palette import hex_code
from acsfcm.measure.columns import Table, bands_of, mean_names, place_columns, size_columns, stacked
from acsfcm.measure.properties import Totals
from acsfcm.measure.scale import Scale, pixel_scale, scale_of
from acsfcm.methods.result import Segmentation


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


def write_table(result: Segmentation, path: Path) -> None:
    source, scale = result.source, scale_of(result.source)
    labels = result.labels.reshape(-1, *source.volumes[0].shape)
    tables = [_components(result, *each, scale) for each in zip(source.volumes, labels, strict=True)]
    write_tables([stacked(tables, source)], path)
