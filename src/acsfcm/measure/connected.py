"""Connected components of a label image, found on its runs along rows.

Runs are few beside pixels, so this is far quicker than labelling pixel by pixel.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import I64x1, kernel

Indices = NDArray[np.int64]


class Runs(NamedTuple):
    numbers: NDArray[Any]
    starts: NDArray[np.int64]
    """Flat indices."""
    lengths: NDArray[np.int64]
    firsts: NDArray[np.int64]
    """(axes, runs): the coordinates of each one's first pixel."""

    @classmethod
    def of(cls, numbers: NDArray[Any], origin: tuple[int, ...]) -> "Runs":
        """`origin` is the place of the array's first pixel in the whole image."""
        begins = np.ones(numbers.shape, bool)
        np.not_equal(numbers[..., 1:], numbers[..., :-1], out=begins[..., 1:])
        starts = np.flatnonzero(begins)
        firsts = np.array(np.unravel_index(starts, numbers.shape)) + np.array(origin)[:, None]
        return cls(numbers[begins], starts, np.diff(starts, append=numbers.size), firsts)

    def where(self, chosen: NDArray[Any]) -> "Runs":
        return Runs(self.numbers[chosen], self.starts[chosen], self.lengths[chosen], self.firsts[:, chosen])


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


@dataclass(frozen=True)
class ComponentRuns:
    starts: Indices
    """Flat indices. Every row starts a run."""
    lengths: Indices
    values: NDArray[Any]
    width: int

    @classmethod
    def of(cls, labels: NDArray[Any]) -> "ComponentRuns":
        begins = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
        starts = np.flatnonzero(begins)
        return cls(starts, np.diff(starts, append=labels.size), labels.ravel()[starts], labels.shape[1])

    @classmethod
    def stacked(cls, strips: list["ComponentRuns"]) -> "ComponentRuns":
        """From those of an image's strips, top to bottom."""
        lengths = np.concatenate([strip.lengths for strip in strips])
        values = np.concatenate([strip.values for strip in strips])
        return cls(np.cumsum(lengths) - lengths, lengths, values, strips[0].width)

    def painted(self) -> NDArray[Any]:
        """The label image."""
        return self.values.repeat(self.lengths).reshape(-1, self.width)

    def neighbours(self) -> tuple[Indices, Indices]:
        """Pairs of runs that share a side. Of two that overlap, one starts above or below the other."""
        starts, size = self.starts, self.starts[-1] + self.lengths[-1]
        lower, upper = np.flatnonzero(starts >= self.width), np.flatnonzero(starts < size - self.width)
        beside = np.flatnonzero(starts % self.width)
        crossed = np.concatenate([starts[lower] - self.width, starts[upper] + self.width])
        return np.concatenate([lower, upper, beside]), np.concatenate(
            [np.searchsorted(starts, crossed, "right") - 1, beside - 1]
        )

    def components(self, neighbours: tuple[Indices, Indices] | None = None) -> tuple[Indices, int]:
        """The component that each run belongs to, and the number of components."""
        first, second = neighbours or self.neighbours()
        alike = self.values[first] == self.values[second]
        return components(len(self.starts), first[alike], second[alike])


def keep_connected(runs: ComponentRuns) -> Indices:
    """New labels for the runs, under which every label is connected.

    A label keeps its largest component, and its crumbs join a neighbour. Islands among left-out pixels,
    which have no neighbour, get new labels.
    """
    neighbours = runs.neighbours()
    component, count = runs.components(neighbours)
    old = np.zeros(count, np.int64)
    old[component] = runs.values
    by_size = np.argsort(-np.bincount(component, runs.lengths), kind="stable")
    largest = by_size[np.unique(old[by_size], return_index=True)[1]]
    new = np.where(old == 0, 0, -1)
    new[largest] = old[largest]
    one, other = component[np.concatenate(neighbours)], component[np.concatenate(neighbours[::-1])]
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
