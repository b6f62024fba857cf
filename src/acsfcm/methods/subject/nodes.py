"""A region graph as the subject's clustering sees it: random walks (Grady, TPAMI 2006), and saliency.

Every node has several neighbourhoods: the nodes that look like it, those that walks from it reach, and the
regions that it is merged into. A subject's neighbourhood keeps off the frame (Zhu et al., CVPR 2014), and is
compact and distinct (Perazzi et al., CVPR 2012).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.sparse.linalg import SuperLU, splu

from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.measure.connected import Indices
from acsfcm.methods.regions.adjacency import RegionGraph, Table, add_rows
from acsfcm.methods.regions.borders import border_features, fitted_classifiers
from acsfcm.methods.regions.hierarchy import FUZZINESS, unit_spread
from acsfcm.methods.regions.superpixels import merge

Values = NDArray[np.floating[Any]]

_CLUSTERS = 12
_BARRIER = 7  # how sharply a likely boundary cuts a link
_PLAN = Plan(nests=2, iterations=1)

_LEAKS = (0.3, 0.01)  # walks of about a part's and an object's length
_REGION_COUNTS = (40, 14, 5)
_ALIKE = 0.4  # a squared distance within a space


def factorise(ends: Indices, links: Values, leaks: Values) -> SuperLU:
    """The Laplacian plus the diagonal `leaks`, which must be positive.

    Solving it for `leaks × values` gives each node the mean value of where walks from it come to rest.
    """
    count, (one, other) = len(leaks), ends.T
    degrees = np.bincount(one, links, count) + np.bincount(other, links, count)
    nodes = np.arange(count)
    entries = np.concatenate([-links, -links, degrees + leaks], dtype=np.float64)
    places = np.concatenate([one, other, nodes]), np.concatenate([other, one, nodes])
    matrix = csc_array((entries, places), shape=(count, count))
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def walk(ends: Indices, links: Values, leaks: Values, sources: list[Values]) -> Values:
    """(nodes, sources): the solution for each source."""
    return factorise(ends, links, leaks).solve(np.column_stack(sources).astype(np.float64))


def neighbours_mean(ends: Indices, weights: Values, values: Values) -> Values:
    """The weighted mean of each node's neighbours; its own value if it has none."""
    nodes, others, weights = ends.ravel(), ends[:, ::-1].ravel(), weights.repeat(2)
    own = 1e-9
    totals = np.bincount(nodes, weights * values[others], len(values)) + own * values
    return totals / (np.bincount(nodes, weights, len(values)) + own)


@dataclass(frozen=True)
class Nodes:
    areas: Table
    frames: Table
    """Each node's length along the picture's frame."""
    spaces: dict[str, Table]
    """Several descriptions of each node, each with a total variance of 1."""
    clusters: Table
    """(nodes, clusters): ACSFCM memberships over all the spaces together."""
    positions: Table
    """x and y as shares of the width and the height."""
    ends: Indices
    lengths: Table
    boundaries: Table
    """The probability that each border is a true boundary."""
    border_features: Table

    def __len__(self) -> int:
        return len(self.areas)

    @property
    def links(self) -> Table:
        """How readily a walk crosses each border."""
        ease: Table = np.exp(-_BARRIER * self.boundaries)
        return self.lengths * (ease + np.float32(1e-4))


def squared_distances(points: Table, centres: Table) -> Table:
    lengths = np.einsum("ij,ij->i", points, points)[:, None] + np.einsum("ij,ij->i", centres, centres)
    lengths -= 2 * points @ centres.T
    return np.maximum(lengths, 0, out=lengths)


def _principal_components(features: Table, areas: Table, count: int) -> Table:
    """By subspace iteration (Halko, Martinsson and Tropp, 2011), from a fixed start."""
    centred = unit_spread(features, areas)
    weighted = centred * np.sqrt(areas)[:, None]
    axes = np.random.default_rng(0).standard_normal((features.shape[1], count), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(weighted.T @ (weighted @ axes))[0]
    return centred @ axes


def meanings(graph: RegionGraph) -> dict[str, Table]:
    """What each node is part of: the pretrained model's features, or the small network's guess at them."""
    return {name: graph.means(name) for name in ("context", "parts", "things") if name in graph.columns}


def describe_nodes(graph: RegionGraph, deep: bool) -> Nodes:
    areas, positions = graph.areas.copy(), graph.means("position")
    spaces = {
        "position": positions,
        "colour": graph.means("lab") * np.array([0.5, 1, 1], np.float32),  # shading spares hue
        "histogram": _principal_components(np.sqrt(graph.means("histogram")), areas, 12),
        "embedding": graph.means("embedding"),
    }
    spaces |= {name: _principal_components(meaning, areas, 32) for name, meaning in meanings(graph).items()}
    spaces = {name: unit_spread(space, areas) for name, space in spaces.items()}
    sample = Sample.of(np.hstack(list(spaces.values())).T, areas)
    found = search_centres(sample, min(_CLUSTERS, len(graph)), FUZZINESS, _PLAN, np.random.default_rng(0))
    return Nodes(
        areas,
        graph.regions["frame"].copy(),
        spaces,
        assign(sample.points, found.nests[0], FUZZINESS, "all").memberships.T,
        positions,
        graph.ends.copy(),
        graph.borders["length"].copy(),
        fitted_classifiers(deep).early(graph),
        border_features(graph),
    )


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
