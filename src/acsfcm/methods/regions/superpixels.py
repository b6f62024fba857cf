"""Watershed superpixels, and the merging of neighbouring regions, weakest borders first.

Flooding from seeds with a bucket queue follows Meyer, "Topographic distance and watershed lines", 1994.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.grids import bilinear
from acsfcm.core.jit import F32x1, F32x2, I32x1, I32x2, I64x1, I64x2, kernel
from acsfcm.features.working_image import WorkingImage
from acsfcm.measure.connected import Indices, components
from acsfcm.methods.regions.adjacency import RegionGraph, Table, measure_graph
from acsfcm.networks.backbone import Patches
from acsfcm.networks.boundaries import BoundaryMap

Scorer = Callable[[RegionGraph], Table]
"""Gives each border a score; the lowest go first."""
_CRUMB = 0.002  # of the image's area

_HEIGHTS = 256
_STEP_COST = 3.0  # heights for each unit of Lab difference between two pixels
_UNSEEN, _DONE = 1 << 20, -1

SUPERPIXELS = 500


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


@kernel
def _flood(
    heights: F32x1,
    lab: F32x2,
    width: int,
    step_cost: float,
    seeds: I64x1,
    offers: I32x1,
    queue: I32x2,
    heads: I32x1,
    labels: I32x1,
) -> int:
    """Grow the seeds, cheapest step first, from buckets of linked entries. Returns the number of basins.

    `offers` holds each pixel's cheapest offer so far, or _DONE. Pixels that no seed reaches start basins too.
    """
    light, green_red, blue_yellow = lab[0], lab[1], lab[2]
    count = used = unreached = 0
    for seed in seeds:
        labels[seed], offers[seed] = count, 0
        queue[used, 0], queue[used, 1], heads[0] = seed, heads[0], used
        count, used = count + 1, used + 1
    level = 0
    while True:
        if level == len(heads):
            while unreached < len(offers) and offers[unreached] == _DONE:
                unreached += 1
            if unreached == len(offers):
                return count
            pixel, level = unreached, 0
            labels[pixel], count = count, count + 1
        elif heads[level] < 0:
            level += 1
            continue
        else:
            pixel, heads[level] = queue[heads[level], 0], queue[heads[level], 1]
            if offers[pixel] == _DONE:
                continue
        offers[pixel] = _DONE
        here = np.uint64(pixel)
        for step in (-1, 1, -width, width):
            there = np.uint64(pixel + step)
            if offers[there] > level:
                change = (
                    abs(light[there] - light[here])
                    + abs(green_red[there] - green_red[here])
                    + abs(blue_yellow[there] - blue_yellow[here])
                )
                cost = min(max(int(heights[there] + np.float32(step_cost) * change), level), len(heads) - 1)
                if cost < offers[there]:
                    offers[there], labels[there] = cost, labels[here]
                    queue[used, 0], queue[used, 1], heads[cost] = there, heads[cost], used
                    used += 1


def _seeds(heights: NDArray[np.float32], cell: int, only_hollows: bool) -> NDArray[np.int64]:
    """The lowest pixel of each cell, as flat indices. `heights` is infinite outside the valid pixels."""
    height, width = heights.shape
    padded = np.pad(heights, [(0, -height % cell), (0, -width % cell)], constant_values=np.inf)
    cells = padded.reshape(-1, cell, padded.shape[1] // cell, cell).swapaxes(1, 2)
    down, across = np.divmod(cells.reshape(*cells.shape[:2], -1).argmin(axis=2), cell)
    seeds = (
        (down + cell * np.arange(len(cells))[:, None]) * width + across + cell * np.arange(cells.shape[1])
    ).ravel()
    flat = heights.ravel()
    seeds = seeds[flat[seeds] < np.inf]
    if only_hollows:
        for step in (1, width - 1, width, width + 1):
            seeds = seeds[flat[seeds] <= np.minimum(flat[seeds - step], flat[seeds + step])]
    return seeds


def watershed(
    working: WorkingImage, probability: NDArray[np.float32], at_least: int = 0
) -> tuple[NDArray[np.int32], int]:
    """Labels from 0, with -1 where left out, and their number: `at_least`, if there are that many pixels."""
    valid = np.pad(working.valid, 1)
    heights = np.where(valid, np.pad(np.sqrt(probability) * _HEIGHTS, 1), np.float32(np.inf))
    cell = max(round(probability.size**0.5 / 64), 1)
    seeds = _seeds(heights, cell, only_hollows=True)
    while len(seeds) < at_least and cell:
        seeds, cell = _seeds(heights, cell, only_hollows=False), cell - 1
    offers = np.where(valid, np.int32(_UNSEEN), np.int32(_DONE)).ravel()
    labels = np.full(valid.shape, -1, np.int32)
    lab = np.pad(working.lab, [(0, 0), (1, 1), (1, 1)]).reshape(3, -1)
    queue, heads = np.empty((3 * valid.size, 2), np.int32), np.full(4 * _HEIGHTS, -1, np.int32)
    count = _flood(
        heights.ravel(), lab, valid.shape[1], _STEP_COST, seeds, offers, queue, heads, labels.ravel()
    )
    return labels[1:-1, 1:-1].copy(), count


class Superpixels(NamedTuple):
    basins: NDArray[np.int32]
    """The watershed of the working image, numbered from 0, with -1 where left out."""
    graph: RegionGraph
    """A node for each superpixel. Its attributes are "embedding", and "context" or "parts" and "things"."""
    merges: Merges
    """How the basins were joined into superpixels."""
    basin_areas: Table

    def painted(self, values: NDArray[Any], graph: RegionGraph | None = None) -> NDArray[Any]:
        """The working image with each node filled with its value, and 0 where left out.

        The nodes are the superpixels, or those of a `graph` that was merged from them.
        """
        by_basin = values[(self.graph if graph is None else graph).owners]
        return np.append(by_basin, values.dtype.type(0)).take(self.basins)

    def labels(self) -> NDArray[np.int32]:
        """The superpixel at each pixel of the working image, with -1 where left out."""
        return self.painted(np.arange(1, len(self.graph) + 1, dtype=np.int32)) - 1


def read_at(grid: Table, positions: Table) -> Table:
    """Bilinear values of a (rows, columns, features) grid that covers the image, at (x, y) shares of it."""
    columns, rows = (positions * np.array(grid.shape[1::-1]) - 0.5).T
    return bilinear(grid, rows, columns)


def find_superpixels(
    working: WorkingImage, boundaries: BoundaryMap, patches: Patches | None = None, least_basins: int = 0
) -> Superpixels:
    basins, count = watershed(working, boundaries.probability, least_basins)
    graph = measure_graph(basins, count, working.lab, boundaries.probability)
    graph = graph.with_attributes(embedding=read_at(boundaries.embedding, graph.means("position")))
    basin_areas = graph.areas.copy()
    graph, merges = merge(graph, by_strength, SUPERPIXELS, pace=1.0)
    positions = graph.means("position")
    if boundaries.context is not None:
        context = boundaries.context - boundaries.context.mean(axis=(0, 1))
        graph = graph.with_attributes(context=read_at(context, positions))
    if patches:
        graph = graph.with_attributes(
            parts=read_at(patches.parts, positions), things=read_at(patches.things, positions)
        )
    return Superpixels(basins, graph, merges, basin_areas)
