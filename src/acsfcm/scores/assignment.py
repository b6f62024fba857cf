"""The one-to-one assignment with the largest gain, on a sparse table.

Rows are added one at a time along a shortest augmenting path (Jonker and Volgenant, 1987). A row may
also stay unassigned, which ends most searches within a few steps. SciPy's sparse solver clears its
work arrays for every row, and so takes quadratic time however local the overlaps are.
"""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import F64x1, I64x1, exact_kernel
from acsfcm.io.masks.stored import Labels

_FREE = -1


@exact_kernel
def _assign(order: I64x1, starts: I64x1, columns: I64x1, costs: F64x1, owners: I64x1) -> None:
    prices, distances = np.zeros(len(owners)), np.full(len(owners), np.inf)
    reached_from, is_settled = np.empty_like(owners), np.zeros(len(owners), np.bool_)
    potentials, owned = np.zeros(len(order)), np.full(len(order), _FREE)
    for first in order:
        # Of equally near columns, a free one comes first and ends the search.
        heap, touched = [(np.inf, True, 0)], [0]
        row, length, column = first, 0.0, 0
        while row != _FREE:
            for edge in range(starts[row], starts[row + 1]):
                column = columns[edge]
                distance = length + costs[edge] - potentials[row] - prices[column]
                if distance < distances[column] and not is_settled[column]:
                    distances[column], reached_from[column] = distance, row
                    heapq.heappush(heap, (distance, owners[column] != _FREE, column))
                    touched.append(column)
            length, _, column = heapq.heappop(heap)
            while is_settled[column]:
                length, _, column = heapq.heappop(heap)
            is_settled[column], row = True, owners[column]
        potentials[first] += length
        for each in touched:
            if is_settled[each] and owners[each] != _FREE:
                potentials[owners[each]] += length - distances[each]
                prices[each] -= length - distances[each]
            distances[each], is_settled[each] = np.inf, False
        while row != first:
            row = reached_from[column]
            owners[column] = row
            owned[row], column = column, owned[row]


def best_assignment(rows: Labels, columns: Labels, gains: NDArray[Any]) -> tuple[Labels, Labels]:
    """The rows and columns of the chosen cells. Every row from 0 to the last must have a cell."""
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    best = np.zeros(height)
    np.maximum.at(best, rows, gains)
    # Each row gets a spare column of its own, which stands for no match.
    rows = np.concatenate([rows, np.arange(height)])
    by_row = np.argsort(rows, kind="stable")
    reached = np.concatenate([columns, width + np.arange(height)], dtype=np.int64)[by_row]
    costs = np.concatenate([-gains, np.zeros(height)])[by_row]
    starts = np.searchsorted(rows[by_row], np.arange(height + 1))
    owners = np.full(width + height, _FREE)
    # Large labels first: the small ones then seldom have reason to search past them.
    _assign(np.argsort(-best, kind="stable"), starts, reached, costs, owners)
    taken = np.flatnonzero(owners[:width] != _FREE)
    return owners[taken], taken
