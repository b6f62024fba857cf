"""The table of connected pieces."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.export.summary import value_decimals
from acsfcm.features.display import to_screen
from acsfcm.graph.connected import Runs
from acsfcm.io.spreadsheet import write_csv
from acsfcm.methods.result import Segmentation

_HEADER = ["label", "name", "area", "centroid_x", "centroid_y", "left", "top", "width", "height", "color"]


def _page_rows(result: Segmentation, index: int) -> Iterator[tuple[Any, ...]]:
    page = result.pages[index]
    width = page.labels.shape[1]
    runs = Runs.of(page.labels)
    piece, count = runs.pieces()
    lengths, (rows, lefts) = runs.lengths, np.divmod(runs.starts, width)

    def extreme(values: np.ndarray, pick: np.ufunc) -> np.ndarray:
        found = np.empty(count, values.dtype)
        found[piece] = values
        pick.at(found, piece, values)
        return found

    area = np.bincount(piece, lengths)
    label, left, top = extreme(runs.values, np.minimum), extreme(lefts, np.minimum), extreme(rows, np.minimum)
    box = [left, top, extreme(lefts + lengths, np.maximum) - left, extreme(rows, np.maximum) + 1 - top]
    centroid = [
        (np.bincount(piece, lengths * middle) / area).round(2) for middle in (lefts + (lengths - 1) / 2, rows)
    ]
    with np.errstate(all="ignore"):  # left-out pixels may hold anything
        bands = page.picture.pixels.reshape(-1, page.picture.bands).T
        means = np.stack(
            [
                np.bincount(piece, np.add.reduceat(band, runs.starts, dtype=np.float64)) / area
                for band in bands
            ]
        )
        means = means.round(value_decimals(result.levels))
    order = np.lexsort((-area, label))
    order = order[label[order] > 0]
    shown = to_screen(means.T[order], result.levels).tobytes().hex()
    labels = label[order].tolist()
    names = result.findings.names
    columns = [labels, [names.get(number, "") for number in labels]]
    columns += [column[order].tolist() for column in (area.astype(np.int64), *centroid, *box)]
    columns += [
        ["#" + shown[start : start + 6] for start in range(0, len(shown), 6)],
        *means[:, order].tolist(),
    ]
    return zip(*([[index + 1] * len(order)] if len(result.pages) > 1 else []), *columns, strict=True)


def write_table(result: Segmentation, path: Path) -> None:
    picture = result.pages[0].picture
    bands = ["red", "green", "blue"] if picture.is_color else range(1, picture.bands + 1)
    header = ["page"] * (len(result.pages) > 1) + _HEADER + [f"mean_{band}" for band in bands]
    write_csv(path, header, (row for index in range(len(result.pages)) for row in _page_rows(result, index)))
