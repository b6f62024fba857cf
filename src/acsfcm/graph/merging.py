"""Merge neighbouring pieces, weakest borders first, judging the borders afresh after each round."""

import numpy as np

from acsfcm.graph.connected import components
from acsfcm.graph.cues import Judge
from acsfcm.graph.graph import LENGTH, STRENGTH, Graph, Table
from acsfcm.jit import I64x1, I64x2, kernel

_CRUMB = 0.002  # of the picture's area


@kernel
def _pick(ends: I64x2, order: I64x1, most: int, fates: I64x1) -> int:
    """Move to the front of `order` up to `most` borders that can go at once, and return how many.

    A piece may take in several others in a round, but one that is taken in does nothing else.
    Each border's first end is the smaller piece.
    """
    count = 0
    for border in order:
        small, large = ends[border, 0], ends[border, 1]
        if count < most and fates[small] == 0 and fates[large] >= 0:
            fates[small], fates[large], order[count] = -1, 1, border
            count += 1
    return count


def by_strength(graph: Graph) -> Table:
    """The judge for crumbs, of which little is known but their borders: the smallest go first."""
    smaller = np.minimum(*graph.areas[graph.ends.T])
    return (graph.borders[:, STRENGTH] / graph.borders[:, LENGTH] + 0.01) * np.minimum(smaller / _CRUMB, 1)


def merge(graph: Graph, judge: Judge, fewest: int, pace: float, up_to: float = np.inf) -> Graph:
    """Merge until `fewest` pieces are left, or no border's chance is below `up_to`.

    A round looks at the weakest borders only: `pace` times as many as there are pieces.
    """
    while len(graph) > fewest and len(graph.ends):
        chances = judge(graph)
        order = np.argsort(chances, kind="stable")[: max(int(pace * len(graph)), 1)]
        order = order[chances[order] < up_to]
        if not len(order):
            break
        areas = graph.areas[graph.ends]
        ends = np.where(areas[:, :1] <= areas[:, 1:], graph.ends, graph.ends[:, ::-1])
        picked = order[: _pick(ends, order, len(graph) - fewest, np.zeros(len(graph), np.int64))]
        graph = graph.merged(*components(len(graph), *ends[picked].T))
    return graph
