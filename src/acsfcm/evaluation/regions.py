"""Scores of a partition, which need no matching of labels: PRI, VI, covering and ARI."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.evaluation.overlap import BLOCK, Overlap
from acsfcm.threads import spans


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
