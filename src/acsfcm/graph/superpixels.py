"""Watershed superpixels: a few hundred measured regions that do not cross the image's boundaries."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.backbone import Patches
from acsfcm.graph.adjacency import RegionGraph, Table, measure_graph
from acsfcm.graph.boundaries import BoundaryMap
from acsfcm.graph.merging import Merges, by_strength, merge
from acsfcm.graph.watershed import watershed
from acsfcm.graph.working_image import WorkingImage

SUPERPIXELS = 500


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
    size = np.array(grid.shape[1::-1])
    at = (positions * size - 0.5).clip(0, size - 1)
    low = at.astype(np.intp)
    (left, top), (right, bottom) = low.T, np.minimum(low + 1, size - 1).T
    across, down = (at - low).T.astype(np.float32)[..., None]
    upper, lower = (grid[row, left] * (1 - across) + grid[row, right] * across for row in (top, bottom))
    return upper * (1 - down) + lower * down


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
