"""Random walks on a weighted graph, as linear systems in its Laplacian (Grady, TPAMI 2006)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.sparse.linalg import SuperLU, splu

from acsfcm.graph.connected import Indices

Values = NDArray[np.floating[Any]]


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
