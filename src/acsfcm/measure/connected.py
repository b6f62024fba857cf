"""Connected components of a label image, found on its runs along rows.

Runs are few beside pixels, so this is far quicker than labelling pixel by pixel.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import I64x1, I64x2, kernel

Indices = NDArray[np.int64]


@kernel
def _unite(first: I64x1, second: I64x1, groups: I64x1) -> int:
    """Union-find. `groups` starts as 0, 1, 2... and ends as group numbers, in order of first member."""
    for pair in range(len(first)):
        one, other = first[pair], second[pair]
        while groups[one] != groups[other]:
            if groups[one] < groups[other]:
                one, other = other, one
            parent = groups[one]
            groups[one] = groups[other]
            one = parent
    count = 0
    for item in range(len(groups)):
        if groups[item] == item:
            groups[item] = count
            count += 1
        else:
            groups[item] = groups[groups[item]]
    return count


def components(count: int, first: Indices, second: Indices) -> tuple[Indices, int]:
    """The group of each of `count` items when the pairs given are joined, and the number of groups."""
    groups = np.arange(count, dtype=np.int64)
    return groups, _unite(np.ascontiguousarray(first), np.ascontiguousarray(second), groups)


@kernel
def _list_neighbours(starts: I64x1, width: int, reach: int, pairs: I64x2) -> int:
    """Pair each run with the one before it and those above it. `starts` ends with the picture's size."""
    count = above = row = 0
    for run in range(1, len(starts) - 1):
        if starts[run] == row + width:
            row += width
        else:
            pairs[0, count], pairs[1, count] = run, run - 1
            count += 1
        first, last = max(starts[run] - reach, row) - width, min(starts[run + 1] + reach, row + width) - width
        while starts[above + 1] <= first:
            above += 1
        other = above
        while starts[other] < last:
            pairs[0, count], pairs[1, count] = run, other
            count, other = count + 1, other + 1
    return count


@dataclass(frozen=True)
class Runs:
    """A label image as stretches of one value along its rows. Components are for two dimensions."""

    starts: Indices
    """Flat indices. Every row starts a run."""
    lengths: Indices
    values: NDArray[Any]
    width: int

    @classmethod
    def of(cls, labels: NDArray[Any]) -> "Runs":
        begins = np.ones(labels.shape, bool)
        np.not_equal(labels[..., 1:], labels[..., :-1], out=begins[..., 1:])
        starts = np.flatnonzero(begins)
        return cls(starts, np.diff(starts, append=labels.size), labels.ravel()[starts], labels.shape[-1])

    @classmethod
    def stacked(cls, strips: list["Runs"]) -> "Runs":
        """From those of an image's strips, top to bottom."""
        lengths = np.concatenate([strip.lengths for strip in strips])
        values = np.concatenate([strip.values for strip in strips])
        return cls(np.cumsum(lengths) - lengths, lengths, values, strips[0].width)

    def painted(self) -> NDArray[Any]:
        """The label image."""
        return self.values.repeat(self.lengths).reshape(-1, self.width)

    def neighbours(self, corners: bool = False) -> Indices:
        """(2, pairs) of runs that share a side or, with `corners`, just a corner."""
        pairs = np.empty((2, 5 * len(self.starts)), np.int64)
        starts = np.append(self.starts, self.starts[-1] + self.lengths[-1])
        return pairs[:, : _list_neighbours(starts, self.width, corners, pairs)]

    def components(self, neighbours: Indices) -> tuple[Indices, int]:
        """Each run's component, in the reading order of their first pixels, and how many there are."""
        first, second = neighbours
        alike = np.flatnonzero(self.values[first] == self.values[second])
        return components(len(self.starts), first[alike], second[alike])

    def component_values(self, component: Indices, count: int) -> NDArray[Any]:
        """The value of each of the `components`."""
        values = np.zeros(count, self.values.dtype)
        values[component] = self.values
        return values


def number_type(count: int) -> type[np.unsignedinteger[Any]]:
    return np.uint16 if count <= np.iinfo(np.uint16).max else np.uint32


def renumbering(is_kept: NDArray[np.bool_]) -> NDArray[Any]:
    """By old number, the new one, when those from 1 that are not kept become 0."""
    return np.append(0, np.cumsum(is_kept) * is_kept).astype(number_type(int(is_kept.sum())))


def keep_connected(runs: Runs) -> Indices:
    """New labels for the runs, under which every label is connected.

    A label keeps its largest component, and its crumbs join a neighbour. Islands among left-out pixels,
    which have no neighbour, get new labels.
    """
    neighbours = runs.neighbours()
    component, count = runs.components(neighbours)
    old = runs.component_values(component, count).astype(np.int64)
    by_size = np.argsort(-np.bincount(component, runs.lengths), kind="stable")
    largest = by_size[np.unique(old[by_size], return_index=True)[1]]
    new = np.where(old == 0, 0, -1)
    new[largest] = old[largest]
    one, other = component[np.hstack([neighbours, neighbours[::-1]])]
    while True:
        is_open = (new[one] < 0) & (new[other] != 0)
        one, other = one[is_open], other[is_open]
        joins = new[other] > 0
        if not joins.any():
            break
        new[one[joins]] = new[other[joins]]
    islands = components(count, one, other)[0][new < 0]
    new[new < 0] = old.max() + 1 + np.unique(islands, return_inverse=True)[1]
    return new[component]
