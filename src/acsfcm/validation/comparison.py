"""Summaries of repeated runs, and the rank-sum test between two methods."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from acsfcm.engine.cuckoo import Floats

SIGNIFICANCE = 0.05


class RankSumTest(NamedTuple):
    outcome: Literal["better", "level", "worse"]
    p: float


def compare(ours: Floats, theirs: Floats, resolution: float = 1e-8) -> RankSumTest:
    """Two-sided rank-sum test; lower is better.

    Values are rounded to `resolution` first, or rounding noise would rank runs that found the same optimum.
    """
    least = min(ours.min(), theirs.min())
    ours, theirs = (np.round((values - least) / resolution) for values in (ours, theirs))
    if not (ours.any() or theirs.any()):
        return RankSumTest("level", 1.0)
    losses, p = mannwhitneyu(ours, theirs)
    if p >= SIGNIFICANCE:
        return RankSumTest("level", float(p))
    return RankSumTest("better" if 2 * losses < len(ours) * len(theirs) else "worse", float(p))


def spread(values: Floats) -> float:
    """The sample standard deviation; exactly 0 for equal values."""
    return float((values - values[0]).std(ddof=1))
