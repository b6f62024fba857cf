"""Pieces of a picture and the borders between them. All measurements are sums, so merging adds them up."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.graph.connected import Indices
from acsfcm.jit import F32x2, F32x3, I32x2, I64x1, I64x2, kernel

Table = NDArray[np.float32]

# Columns of a piece's sums. Lab is relative to the picture's mean; x and y run over about 0..1.
AREA, LAB, LAB_SQUARES, PLACE, CHANCE, GRAIN, RIM = 0, slice(1, 4), slice(4, 6), slice(6, 8), 8, 9, 10
HISTOGRAM = slice(11, 75)
# Columns of a border's sums.
LENGTH, STRENGTH, SQUARED_STRENGTH, ROOT_STRENGTH, STEP, UPRIGHT = range(6)


@kernel
def _measure(
    labels: I32x2, lab: F32x3, chance: F32x2, bins: F32x2, sums: F32x2, ends: I64x2, borders: F32x2
) -> int:
    """Fill `sums`, and write one border for each pair of unlike neighbouring pixels; returns how many."""
    height, width = labels.shape
    count = 0
    for y in range(height):
        for x in range(width):
            if labels[y, x] < 0:
                continue
            piece, edge = np.uint32(labels[y, x]), chance[y, x]
            light, a, b = lab[0, y, x] - bins[0, 0], lab[1, y, x] - bins[0, 1], lab[2, y, x] - bins[0, 2]
            shade = (light > -bins[1, 0]) + (light > 0) + (light > bins[1, 0])
            redness = (a > -bins[1, 1]) + (a > 0) + (a > bins[1, 1])
            yellowness = (b > -bins[1, 2]) + (b > 0) + (b > bins[1, 2])
            grain = np.float32(0)
            for upright in range(2):
                below, right = (
                    np.uint32(min(y + 1 - upright, height - 1)),
                    np.uint32(min(x + upright, width - 1)),
                )
                other = labels[below, right]
                step = (
                    abs(lab[0, below, right] - lab[0, y, x])
                    + abs(lab[1, below, right] - lab[1, y, x])
                    + abs(lab[2, below, right] - lab[2, y, x])
                )
                if other == piece:
                    grain += step
                elif other >= 0:
                    strength = max(edge, chance[below, right])
                    ends[count, 0], ends[count, 1] = piece, other
                    borders[count, 0], borders[count, 1], borders[count, 2] = 1, strength, strength * strength
                    borders[count, 3], borders[count, 4], borders[count, 5] = np.sqrt(strength), step, upright
                    count += 1
            is_rim = (y == 0) | (x == 0) | (y == height - 1) | (x == width - 1)
            sums[piece, 0] += 1
            sums[piece, 1] += light
            sums[piece, 2] += a
            sums[piece, 3] += b
            sums[piece, 4] += light * light
            sums[piece, 5] += a * a + b * b
            sums[piece, 6] += x
            sums[piece, 7] += y
            sums[piece, 8] += edge
            sums[piece, 9] += grain
            sums[piece, 10] += is_rim
            sums[piece, np.uint32(11 + 16 * shade + 4 * redness + yellowness)] += 1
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
            new_ends[found, 0], new_ends[found, 1], earlier[found], latest[one] = (
                one,
                other,
                latest[one],
                found,
            )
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
    totals = np.zeros((count, rows.shape[1]), np.float32)
    _add_rows(rows, groups, totals)
    return totals


@dataclass(frozen=True)
class Graph:
    sums: Table
    """(pieces, columns); areas are shares of the picture, and lengths shares of the root of its area."""
    traits: dict[str, slice]
    """Further columns of `sums`: feature vectors, each times the piece's area."""
    ends: Indices
    """(borders, 2)."""
    borders: Table
    owners: Indices
    """The piece that each superpixel is in."""

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def areas(self) -> Table:
        return self.sums[:, AREA]

    def means(self, columns: slice | str) -> Table:
        return self.sums[:, self.traits[columns] if isinstance(columns, str) else columns] / self.sums[:, :1]

    def with_traits(self, **vectors: Table) -> "Graph":
        traits, start = dict(self.traits), self.sums.shape[1]
        for name, values in vectors.items():
            traits[name], start = slice(start, start + values.shape[1]), start + values.shape[1]
        weighted = [values * self.sums[:, :1] for values in vectors.values()]
        return replace(
            self, sums=np.ascontiguousarray(np.hstack([self.sums, *weighted]), np.float32), traits=traits
        )

    def merged(self, groups: Indices, count: int) -> "Graph":
        ends, borders = np.empty_like(self.ends), np.zeros_like(self.borders)
        used = _add_borders(
            self.ends, self.borders, groups, np.full(count, -1), np.empty(len(ends), np.int64), ends, borders
        )
        return Graph(
            add_rows(self.sums, groups, count), self.traits, ends[:used], borders[:used], groups[self.owners]
        )


def measure_graph(labels: NDArray[np.int32], count: int, lab: Table, chance: Table) -> Graph:
    """The graph of superpixels. PLACE is each one's centroid as a share of the width and of the height."""
    height, width = labels.shape
    usual = lab[:, ::3, ::3].reshape(3, -1)
    bins = np.array([usual.mean(axis=1), 0.8 * usual.std(axis=1) + 1], np.float32)
    sums = np.zeros((count, HISTOGRAM.stop), np.float32)
    ends, borders = np.empty((2 * labels.size, 2), np.int64), np.empty((2 * labels.size, 6), np.float32)
    used = _measure(labels, lab, np.ascontiguousarray(chance), bins, sums, ends, borders)
    area = float(sums[:, AREA].sum())
    sums[:, PLACE] = (sums[:, PLACE] + 0.5 * sums[:, :1]) / (width, height)
    sums[:, RIM] *= area**0.5
    everyone = np.arange(count)
    graph = Graph(sums / area, {}, ends[:used], borders[:used], everyone).merged(everyone, count)
    return replace(graph, borders=graph.borders / area**0.5)
