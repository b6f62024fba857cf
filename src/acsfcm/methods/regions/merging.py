"""Merge neighbouring regions, weakest borders first, scoring the borders afresh after each round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acsfcm.core.jit import F32x1, I64x1, I64x2, kernel
from acsfcm.measure.connected import Indices, components
from acsfcm.methods.regions.adjacency import RegionGraph, Table

Scorer = Callable[[RegionGraph], Table]
"""Gives each border a score; the lowest go first."""
_CRUMB = 0.002  # of the image's area


@dataclass(frozen=True)
class Merges:
    """Merges in the order that they were made."""

    pairs: Indices
    """(merges, 2): one basin from each of the two regions that were joined."""
    scores: Table


@kernel
def _pick(ends: I64x2, areas: F32x1, order: I64x1, most: int, fates: I64x1, picked: I64x2) -> int:
    """Choose up to `most` borders of `order` that can go at once, and move them to its front.

    A region may take in several smaller ones in a round, but one that is taken in does nothing else.
    """
    count = 0
    for border in order:
        small, large = ends[border, 0], ends[border, 1]
        if areas[small] > areas[large]:
            small, large = large, small
        if count < most and fates[small] == 0 and fates[large] >= 0:
            fates[small], fates[large] = -1, 1
            order[count], picked[count, 0], picked[count, 1] = border, small, large
            count += 1
    return count


def by_strength(graph: RegionGraph) -> Table:
    """Scores for crumbs, of which little is known but their borders: the smallest go first."""
    smaller = np.minimum(*graph.areas[graph.ends.T])
    return (graph.border_means("strength") + 0.01) * np.minimum(smaller / _CRUMB, 1)


def merge(
    graph: RegionGraph, scorer: Scorer, fewest: int, pace: float, up_to: float = np.inf
) -> tuple[RegionGraph, Merges]:
    """Merge until `fewest` regions are left, or no border's score is below `up_to`.

    A round looks at the weakest borders only: `pace` times as many as there are regions.
    """
    pairs, scores = [np.empty((0, 2), np.int64)], [np.empty(0, np.float32)]
    while len(graph) > fewest and len(graph.ends):
        score = scorer(graph)
        order = np.argsort(score, kind="stable")[: max(int(pace * len(graph)), 1)]
        order = order[score[order] < up_to]
        if not len(order):
            break
        fates, picked = np.zeros(len(graph), np.int64), np.empty((len(order), 2), np.int64)
        count = _pick(graph.ends, graph.areas.copy(), order, len(graph) - fewest, fates, picked)
        a_basin = np.empty(len(graph), np.int64)
        a_basin[graph.owners] = np.arange(len(graph.owners))
        pairs.append(a_basin[picked[:count]])
        scores.append(score[order[:count]])
        graph = graph.merged(*components(len(graph), *picked[:count].T))
    return graph, Merges(np.concatenate(pairs), np.concatenate(scores))
