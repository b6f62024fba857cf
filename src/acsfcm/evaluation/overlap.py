"""The overlap table of two label arrays, from which every score but the boundary's is derived."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.threads import spans

Labels = NDArray[np.integer[Any]]
Cells = list[list[int]]
"""A table as plain data: [predicted label, true label, pixels] for each pair that occurs."""

BLOCK = 1 << 16
_MOST_BINS = 1 << 16
_SHORTEST_RUNS = 24  # pixels, on average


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


def count_keys(keys: Labels, limit: int) -> tuple[Labels, Labels]:
    """The distinct values, all in range(limit), and how often each occurs."""
    keys = keys.ravel()
    changes = keys[1:] != keys[:-1]
    if np.count_nonzero(changes) * _SHORTEST_RUNS < len(keys):  # most masks: count runs, not pixels
        ends = np.append(np.flatnonzero(changes), len(keys) - 1)
        values, runs = np.unique(keys[ends], return_inverse=True)
        return values, np.bincount(runs, np.diff(ends, prepend=-1)).astype(np.int64)
    if limit > _MOST_BINS:
        return np.unique(keys, return_counts=True)
    counts = np.zeros(limit, np.int64)
    for part in spans(len(keys), BLOCK):  # bincount widens its input to 64 bits
        counts += np.bincount(keys[part], minlength=limit)
    values = np.flatnonzero(counts)
    return values, counts[values]


def histogram(labels: Labels) -> tuple[Labels, Labels]:
    """The distinct labels, and how many pixels each has."""
    return count_keys(labels, int(labels.max()) + 1 if labels.min() >= 0 else 2**63)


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
