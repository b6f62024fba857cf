"""Features that say how much each node looks like a photo's main subject, before any hint.

Every node has several neighbourhoods: the nodes that look like it, those that walks from it reach, and the
regions that it is merged into. A subject's neighbourhood keeps off the frame (Zhu et al., CVPR 2014), and is
compact and distinct (Perazzi et al., CVPR 2012).
"""

import numpy as np

from acsfcm.methods.regions.adjacency import RegionGraph, Table, add_rows
from acsfcm.methods.regions.borders import fitted_classifiers
from acsfcm.methods.regions.merging import merge
from acsfcm.methods.subject.nodes import Nodes, Values, factorise, meanings, squared_distances

_LEAKS = (0.3, 0.01)  # walks of about a part's and an object's length
_REGION_COUNTS = (40, 14, 5)
_ALIKE = 0.4  # a squared distance within a space


def _traits(graph: RegionGraph, nodes: Nodes) -> Table:
    """What is averaged over a node's neighbourhood, in the order that `_of_neighbourhood` expects."""
    x, y = (nodes.positions - 0.5).T
    on_frame = nodes.frames / nodes.areas
    is_top, is_bottom = -y > abs(x), y > abs(x)
    is_left, is_right = -x >= abs(y), x >= abs(y)
    return np.column_stack(
        [
            *(on_frame * side for side in (is_top, is_bottom, is_left, is_right)),
            *(x, y, x * x, y * y),
            *(graph.means("grain"), graph.means("probability"), nodes.spaces["colour"]),
        ]
    )


def _of_neighbourhood(means: Values, size: Values) -> list[Values]:
    top, bottom, left, right, x, y, x_squared, y_squared, grain, edginess, *colour = means.T
    frames = (top, bottom, np.minimum(left, right), np.maximum(left, right))
    spreads = (x_squared - x * x, y_squared - y * y)
    return [
        *(np.log(frame.clip(0) + 0.05) for frame in frames),
        *(np.sqrt(spread.clip(0)) for spread in spreads),
        *(abs(x), y, np.log(size + 1e-4), np.log(grain + 0.3), edginess),
        np.sqrt(np.square(colour).sum(axis=0)),
    ]


def saliency_features(graph: RegionGraph, nodes: Nodes, lab_mean: Table, deep: bool) -> Table:
    """`lab_mean` is the picture's mean colour, which the graph's colours are relative to."""
    traits, areas = _traits(graph, nodes), nodes.areas
    weighted = traits * areas[:, None]
    lab = graph.means("lab") + lab_mean
    columns: list[Values] = [*_of_neighbourhood(traits, areas), lab, np.hypot(lab[:, 1], lab[:, 2])]
    columns.append(graph.means("embedding"))
    for name, space in nodes.spaces.items():
        distances = squared_distances(space, space)
        likeness = 1 / (1 + (distances / _ALIKE) ** 2) ** 2
        size = likeness @ areas
        columns += _of_neighbourhood(likeness @ weighted / size[:, None], size)
        if name != "position":
            columns += [np.log(np.sqrt(distances) @ by + 0.01) for by in (areas, nodes.frames / 4)]
    for leak in _LEAKS:
        means = factorise(nodes.ends, nodes.links, leak * areas).solve(leak * weighted.astype(np.float64))
        columns += _of_neighbourhood(means, areas)
    merged, first_basins = graph, np.unique(graph.owners, return_index=True)[1]
    scorer = fitted_classifiers(deep).early.__call__
    for count in _REGION_COUNTS:
        merged, _ = merge(merged, scorer, count, pace=0.5)
        regions = merged.owners[first_basins]
        means = add_rows(weighted, regions, len(merged)) / merged.areas[:, None]
        columns += _of_neighbourhood(means[regions], merged.areas[regions])
    columns += meanings(graph).values()
    return np.column_stack(columns).astype(np.float32)
