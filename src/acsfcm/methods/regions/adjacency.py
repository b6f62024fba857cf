"""The region adjacency graph. All its measurements are sums, so merging regions adds them up."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import F32x1, F32x2, F32x3, I32x2, I64x1, I64x2, inline, kernel
from acsfcm.measure.connected import Indices

Table = NDArray[np.float32]

REGION = np.dtype(
    [
        ("area", "f4"),
        ("lab", "f4", 3),  # relative to the image's mean
        ("lightness_squared", "f4"),
        ("chroma_squared", "f4"),
        ("position", "f4", 2),  # x and y, as shares of the width and the height
        ("probability", "f4"),  # of a boundary
        ("grain", "f4"),  # steps in colour between neighbouring pixels
        ("frame", "f4"),  # length along the image's frame
        ("histogram", "f4", 64),  # four bins in each of L, a and b
    ]
)
BORDER = np.dtype(
    [
        ("length", "f4"),
        ("strength", "f4"),  # the boundary map's probability
        ("strength_squared", "f4"),
        ("strength_root", "f4"),
        ("step", "f4"),  # in colour, across the border
        ("upright", "f4"),  # the length that runs up and down
    ]
)
Regions = Annotated[NDArray[np.void], numba.from_dtype(REGION)[::1]]
Borders = Annotated[NDArray[np.void], numba.from_dtype(BORDER)[::1]]


def as_table(records: NDArray[np.void]) -> Table:
    """A view of records of float32 fields, with a row for each."""
    return records.view(np.float32).reshape(len(records), records.itemsize // 4)


@inline
def _bin(value: np.float32, width: np.float32) -> Any:
    return (value > -width) + (value > 0) + (value > width)


@kernel
def _measure(
    labels: I32x2,
    lab: F32x3,
    probability: F32x2,
    mean: F32x1,
    bin_width: F32x1,
    regions: Regions,
    ends: I64x2,
    borders: Borders,
) -> int:
    """Fill `regions`, and write one border for each pair of unlike neighbouring pixels; returns how many."""
    height, width = labels.shape
    count = 0
    for y in range(height):
        for x in range(width):
            if labels[y, x] < 0:
                continue
            label = np.uint32(labels[y, x])
            region = regions[label]
            for upright in range(2):
                below = np.uint32(min(y + 1 - upright, height - 1))
                right = np.uint32(min(x + upright, width - 1))
                other = labels[below, right]
                step = (
                    abs(lab[0, below, right] - lab[0, y, x])
                    + abs(lab[1, below, right] - lab[1, y, x])
                    + abs(lab[2, below, right] - lab[2, y, x])
                )
                if other == label:
                    region["grain"] += step
                elif other >= 0:
                    strength = max(probability[y, x], probability[below, right])
                    ends[count, 0], ends[count, 1] = label, other
                    border = borders[count]
                    border["length"] = 1
                    border["strength"] = strength
                    border["strength_squared"] = strength * strength
                    border["strength_root"] = np.sqrt(strength)
                    border["step"] = step
                    border["upright"] = upright
                    count += 1
            light, a, b = lab[0, y, x] - mean[0], lab[1, y, x] - mean[1], lab[2, y, x] - mean[2]
            region["area"] += np.float32(1)
            region["lab"][0] += light
            region["lab"][1] += a
            region["lab"][2] += b
            region["lightness_squared"] += light * light
            region["chroma_squared"] += a * a + b * b
            region["position"][0] += np.float32(x)
            region["position"][1] += np.float32(y)
            region["probability"] += probability[y, x]
            if y == 0 or x == 0 or y == height - 1 or x == width - 1:
                region["frame"] += 1
            cell = 16 * _bin(light, bin_width[0]) + 4 * _bin(a, bin_width[1]) + _bin(b, bin_width[2])
            region["histogram"][np.uint32(cell)] += np.float32(1)
    return count


@kernel
def _add_borders(
    ends: I64x2,
    borders: F32x2,
    groups: I64x1,
    latest: I64x1,
    earlier: I64x1,
    new_ends: I64x2,
    new_borders: F32x2,
) -> int:
    """Sum the borders between each pair of groups. `latest` and `earlier` chain a group's borders."""
    count = 0
    for border in range(len(ends)):
        one, other = groups[ends[border, 0]], groups[ends[border, 1]]
        if one == other:
            continue
        one, other = max(one, other), min(one, other)
        found = latest[one]
        while found >= 0 and new_ends[found, 1] != other:
            found = earlier[found]
        if found < 0:
            found, count = count, count + 1
            new_ends[found, 0], new_ends[found, 1] = one, other
            earlier[found], latest[one] = latest[one], found
        for column in range(borders.shape[1]):
            new_borders[found, column] += borders[border, column]
    return count


@kernel
def _add_rows(rows: F32x2, groups: I64x1, totals: F32x2) -> None:
    for index in range(len(rows)):
        row, total = rows[index], totals[groups[index]]
        for column in range(len(row)):
            total[column] += row[column]


def add_rows(rows: Table, groups: Indices, count: int) -> Table:
    """The sum of the rows in each of `count` groups."""
    totals = np.zeros((count, rows.shape[1]), np.float32)
    _add_rows(rows, groups, totals)
    return totals


@dataclass(frozen=True)
class RegionGraph:
    """Areas are shares of the image's valid area, and lengths shares of its square root."""

    regions: Regions
    """A REGION record for each node: sums over its pixels."""
    ends: Indices
    """(borders, 2): the two regions at each border."""
    borders: Borders
    """A BORDER record for each edge: sums along it."""
    owners: Indices
    """The region that each basin of the watershed is in."""
    attributes: Table
    """Feature vectors side by side, each times the region's area."""
    columns: dict[str, slice]
    """Where each named vector lies in `attributes`."""

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def areas(self) -> Table:
        return self.regions["area"]

    def means(self, name: str) -> Table:
        """(regions, components): the mean of an attribute, or of a field of REGION."""
        sums = self.attributes[:, self.columns[name]] if name in self.columns else self.regions[name]
        return sums.reshape(len(self), -1) / self.areas[:, None]

    def border_means(self, name: str) -> Table:
        """The mean of a field of BORDER along each border."""
        return self.borders[name] / self.borders["length"]

    def with_attributes(self, **vectors: Table) -> "RegionGraph":
        columns, start = dict(self.columns), self.attributes.shape[1]
        for name, values in vectors.items():
            columns[name] = slice(start, start + values.shape[1])
            start += values.shape[1]
        weighted = [values * self.areas[:, None] for values in vectors.values()]
        attributes = np.ascontiguousarray(np.hstack([self.attributes, *weighted]), np.float32)
        return replace(self, attributes=attributes, columns=columns)

    def merged(self, groups: Indices, count: int) -> "RegionGraph":
        """The graph in which region i has become part of region `groups[i]`."""
        ends, borders = np.empty_like(self.ends), np.zeros_like(as_table(self.borders))
        latest, earlier = np.full(count, -1, np.int64), np.empty(len(ends), np.int64)
        used = _add_borders(self.ends, as_table(self.borders), groups, latest, earlier, ends, borders)
        return RegionGraph(
            add_rows(as_table(self.regions), groups, count).view(REGION)[:, 0],
            ends[:used],
            borders[:used].view(BORDER)[:, 0],
            groups[self.owners],
            add_rows(self.attributes, groups, count),
            self.columns,
        )


def measure_graph(basins: NDArray[np.int32], count: int, lab: Table, probability: Table) -> RegionGraph:
    """The graph of `count` basins, numbered from 0, with -1 where left out."""
    height, width = basins.shape
    usual = lab[:, ::3, ::3].reshape(3, -1)
    regions = np.zeros(count, REGION)
    ends, borders = np.empty((2 * basins.size, 2), np.int64), np.empty(2 * basins.size, BORDER)
    mean, bin_width = usual.mean(axis=1), 0.8 * usual.std(axis=1) + 1
    used = _measure(basins, lab, np.ascontiguousarray(probability), mean, bin_width, regions, ends, borders)
    area = float(regions["area"].sum())
    regions["position"] = (regions["position"] + 0.5 * regions["area"][:, None]) / (width, height)
    regions["frame"] *= area**0.5
    as_table(regions)[:] /= area
    as_table(borders[:used])[:] /= area**0.5
    everyone, no_attributes = np.arange(count), np.empty((count, 0), np.float32)
    graph = RegionGraph(regions, ends[:used], borders[:used], everyone, no_attributes, {})
    return graph.merged(everyone, count)
