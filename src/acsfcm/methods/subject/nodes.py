"""A region graph as the subject's clustering sees it, and random walks on it (Grady, TPAMI 2006)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.sparse.linalg import SuperLU, splu

from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.measure.connected import Indices
from acsfcm.methods.regions.adjacency import RegionGraph, Table
from acsfcm.methods.regions.borders import border_features, fitted_classifiers
from acsfcm.methods.regions.hierarchy import FUZZINESS, unit_spread

Values = NDArray[np.floating[Any]]

_CLUSTERS = 12
_BARRIER = 7  # how sharply a likely boundary cuts a link
_PLAN = Plan(nests=2, iterations=1)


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
