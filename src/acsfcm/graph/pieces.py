"""From a canvas to a few hundred measured pieces that do not cross its boundaries."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.backbone import Patches
from acsfcm.graph.canvas import Canvas
from acsfcm.graph.graph import PLACE, Graph, Table, measure_graph
from acsfcm.graph.merging import by_strength, merge
from acsfcm.graph.network import find_edges
from acsfcm.graph.superpixels import find_superpixels

PIECES = 500


class Pieces(NamedTuple):
    superpixels: NDArray[np.int32]
    """On the canvas; -1 where left out."""
    graph: Graph

    def painted(self, values: NDArray[Any], graph: Graph | None = None) -> NDArray[Any]:
        """The canvas with each piece of `graph` filled with its value, and 0 where left out."""
        by_superpixel = values[(self.graph if graph is None else graph).owners]
        return np.append(by_superpixel, values.dtype.type(0)).take(self.superpixels)


def read_at(grid: Table, places: Table) -> Table:
    """Bilinear values of a (rows, columns, features) grid that covers the picture, at (x, y) shares of it."""
    size = np.array(grid.shape[1::-1])
    at = (places * size - 0.5).clip(0, size - 1)
    low = at.astype(np.intp)
    (left, top), (right, bottom) = low.T, np.minimum(low + 1, size - 1).T
    across, down = (at - low).T.astype(np.float32)[..., None]
    upper, lower = (grid[row, left] * (1 - across) + grid[row, right] * across for row in (top, bottom))
    return upper * (1 - down) + lower * down


def find_pieces(canvas: Canvas, patches: Patches | None = None, at_least: int = 0) -> Pieces:
    """With a vision model's `patches`, edges are found with their help, and pieces carry them as traits."""
    edges = find_edges(canvas, patches)
    superpixels, count = find_superpixels(canvas, edges.chance, at_least)
    graph = measure_graph(superpixels, count, canvas.lab, edges.chance)
    graph = graph.with_traits(looks=read_at(np.moveaxis(edges.looks, 0, -1), graph.means(PLACE)))
    graph = merge(graph, by_strength, max(PIECES, at_least), pace=1.0)
    if patches:
        places = graph.means(PLACE)
        graph = graph.with_traits(
            parts=read_at(patches.parts, places), things=read_at(patches.things, places)
        )
    return Pieces(superpixels, graph)
