"""Per-label totals, which add up across blocks, pages and tiles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment
from acsfcm.features.levels import Levels
from acsfcm.jit import F32x1, F32x2, F64x2, U16x1, kernel


@kernel
def _add_up(labels: U16x1, certainty: F32x1, planes: F32x2, totals: F64x2) -> None:
    """Columns of `totals`: pixels, certainty, then the planes, padded to a multiple of three."""
    bands = len(planes)
    for band in range(0, bands, 3):
        x, y, z = planes[band], planes[min(band + 1, bands - 1)], planes[min(band + 2, bands - 1)]
        counted, column = np.float64(band == 0), np.uint64(band + 2)
        for i in range(len(labels)):
            label, sure, first, second, third = labels[i], certainty[i], x[i], y[i], z[i]
            totals[label, 0] += counted
            totals[label, 1] += counted * sure
            totals[label, column] += first
            totals[label, column + np.uint64(1)] += second
            totals[label, column + np.uint64(2)] += third


@dataclass(frozen=True)
class Tally:
    """Arrays are indexed by label; 0 is "left out"."""

    pixels: NDArray[np.int64]
    certainty: NDArray[np.float64]
    """The sum of each pixel's membership of its own label."""
    values: NDArray[np.float64]
    """The sum of stored values, by band."""
    objective: float

    @classmethod
    def of(
        cls, found: Assignment, values: NDArray[np.generic], levels: Levels, count: int, m: float
    ) -> "Tally":
        """From an assignment with costs and the largest memberships, and the (..., bands) values it labels."""
        bands, certainty = values.shape[-1], found.memberships[0]
        totals = np.zeros((count + 1, 2 + 3 * -(-bands // 3)))
        _add_up(found.labels, certainty, levels.planes(values), totals)
        # With the best memberships put in, a point's share of J is its least cost times u ** (m - 1).
        shares = found.costs * (certainty if m == 2 else certainty ** np.float32(m - 1))
        sums = totals[:, :1] * levels.low + totals[:, 2 : 2 + bands] * (levels.high - levels.low)
        return cls(totals[:, 0].astype(np.int64), totals[:, 1], sums, float(shares.sum()))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.pixels + other.pixels,
            self.certainty + other.certainty,
            self.values + other.values,
            self.objective + other.objective,
        )

    @property
    def means(self) -> NDArray[np.float64]:
        """Mean stored values; 0 for a label without pixels."""
        return self.values / np.maximum(self.pixels, 1)[:, None]


def total(tallies: list[Tally]) -> Tally:
    return sum(tallies[1:], tallies[0])
