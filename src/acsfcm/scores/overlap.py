"""The overlap table of two label arrays, and the scores that it gives: PRI, VI, covering, ARI, object F1."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.windows import spans
from acsfcm.io.masks.stored import BLOCK, Labels, count_keys, histogram

Cells = list[list[int]]
"""A table as plain data: [predicted label, true label, pixels] for each pair that occurs."""


@dataclass(frozen=True)
class Overlap:
    """A sparse table: `counts[n]` pixels are `predicted[rows[n]]` and `truth[columns[n]]`."""

    predicted: Labels
    truth: Labels
    rows: Labels
    columns: Labels
    counts: Labels

    @classmethod
    def of_pairs(cls, predicted: Labels, truth: Labels, counts: Labels) -> "Overlap":
        """The table of distinct label pairs."""
        row_labels, rows = _numbered(predicted)
        column_labels, columns = _numbered(truth)
        return cls(row_labels, column_labels, rows, columns, counts)

    @classmethod
    def of_cells(cls, cells: Cells | Labels) -> "Overlap":
        """The table of cells that may repeat a label pair."""
        predicted, truth, counts = np.asarray(cells, np.int64).reshape(-1, 3).T
        table = cls.of_pairs(predicted, truth, counts)
        keys, cell = np.unique(table.rows * np.int64(len(table.truth)) + table.columns, return_inverse=True)
        rows, columns = np.divmod(keys, len(table.truth))
        return cls(table.predicted, table.truth, rows, columns, np.bincount(cell, counts).astype(np.int64))

    def cells(self) -> Cells:
        return np.column_stack([self.predicted[self.rows], self.truth[self.columns], self.counts]).tolist()

    @cached_property
    def total(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def row_sums(self) -> NDArray[Any]:
        return np.bincount(self.rows, self.counts)

    @cached_property
    def column_sums(self) -> NDArray[Any]:
        return np.bincount(self.columns, self.counts)

    def iou(self, part: slice = slice(None)) -> NDArray[Any]:
        """Intersection over union of each cell's two labels."""
        shared = self.counts[part]
        return shared / (self.row_sums[self.rows[part]] + self.column_sums[self.columns[part]] - shared)


def _numbered(labels: Labels) -> tuple[Labels, Labels]:
    values = np.unique(labels)
    return values.astype(np.int64), np.searchsorted(values, labels).astype(np.int32)


def _codes(labels: Labels) -> tuple[Labels, int, Labels | None]:
    """Labels as codes below a limit, and the label of each code where the two differ."""
    top = int(labels.max())
    if labels.min() >= 0 and top < 2**31:
        return labels.ravel(), top + 1, None
    values, codes = _numbered(labels.ravel())
    return codes, len(values), values


def overlap(predicted: Labels, truth: Labels, void: Collection[int] = ()) -> Overlap:
    """Count the label pairs of two arrays of one shape, except where the truth is one of `void`."""
    row_codes, height, row_labels = _codes(predicted)
    column_codes, width, column_labels = _codes(truth)
    keys = row_codes.astype(np.min_scalar_type(height * width))
    keys *= width
    np.add(keys, column_codes, out=keys, dtype=keys.dtype, casting="unsafe")
    keys, counts = count_keys(keys, height * width)
    rows, columns = np.divmod(keys, width)
    rows = rows if row_labels is None else row_labels[rows]
    columns = columns if column_labels is None else column_labels[columns]
    if void:
        kept = ~np.isin(columns, list(void))
        rows, columns, counts = rows[kept], columns[kept], counts[kept]
    return Overlap.of_pairs(rows, columns, counts)


@dataclass(frozen=True)
class RegionSums:
    """One image's scores. The first three are means over its people, the others sums."""

    pri: float
    vi: float
    ari: float
    covered: float
    scored: int


def _pairs_within(sizes: NDArray[Any]) -> int:
    """Ordered pairs of pixels that share a group. Python integers keep later products exact."""
    whole = sizes.astype(np.int64, copy=False)
    return int(whole @ whole) - int(whole.sum())


def _size_bits(sizes: NDArray[Any]) -> float:
    return sum(float(np.sum(sizes[part] * np.log2(sizes[part]))) for part in spans(len(sizes), BLOCK))


def _rand_indices(table: Overlap) -> tuple[float, float]:
    """The Rand index and its chance-adjusted form."""
    predicted, truth, both = map(_pairs_within, (table.row_sums, table.column_sums, table.counts))
    if predicted == truth == both:
        return 1.0, 1.0
    pairs = table.total * (table.total - 1)
    adjusted = 2 * (both * pairs - predicted * truth) / ((predicted + truth) * pairs - 2 * predicted * truth)
    return 1 - (predicted + truth - 2 * both) / pairs, adjusted


def _variation_of_information(table: Overlap) -> float:
    if len(table.counts) == len(table.predicted) == len(table.truth):
        return 0.0  # the same partition, which rounding would leave a hair away from zero
    bits = _size_bits(table.row_sums) + _size_bits(table.column_sums) - 2 * _size_bits(table.counts)
    return bits / table.total


def _covered(table: Overlap, left_out: Collection[int]) -> float:
    best = np.zeros(len(table.truth))
    is_segment = ~np.isin(table.predicted, list(left_out))
    for part in spans(len(table.counts), BLOCK):
        np.maximum.at(best, table.columns[part], np.where(is_segment[table.rows[part]], table.iou(part), 0))
    return float(np.sum(best * table.column_sums))


def region_sums(tables: Sequence[Overlap], left_out: Collection[int]) -> RegionSums:
    """Score one table per person. The predicted labels in `left_out` cover nothing."""
    plain, adjusted = zip(*map(_rand_indices, tables), strict=True)
    return RegionSums(
        pri=fmean(plain),
        vi=fmean(map(_variation_of_information, tables)),
        ari=fmean(adjusted),
        covered=sum(_covered(table, left_out) for table in tables),
        scored=sum(table.total for table in tables),
    )


@dataclass(frozen=True)
class ObjectCounts:
    """One image's objects, as means over its people."""

    found: float
    true: float
    predicted: float


def count_objects(tables: Sequence[Overlap], predicted: Labels, left_out: Collection[int]) -> ObjectCounts:
    """Every label but 0 is an object. As in COCO, a spare one that lies mostly on void is not counted."""
    labels, sizes = histogram(predicted)
    counts = []
    for table in tables:
        is_object = ~np.isin(table.predicted, [0, *left_out])
        is_hit = (table.iou() >= 0.5) & is_object[table.rows] & (table.truth != 0)[table.columns]
        # At an IoU of exactly a half, an object can have two partners.
        found = min(len(np.unique(table.rows[is_hit])), len(np.unique(table.columns[is_hit])))
        is_counted = 2 * table.row_sums >= sizes[np.searchsorted(labels, table.predicted)]
        is_counted[table.rows[is_hit]] = True
        counts.append((found, int(np.count_nonzero(table.truth)), int(np.sum(is_object & is_counted))))
    return ObjectCounts(*(counts[0] if len(counts) == 1 else np.mean(counts, axis=0).tolist()))
