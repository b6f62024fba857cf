"""Measure numbered parts of an image, through totals that add up across tiles.

The definitions are those of scikit-image's `regionprops`, which measures one part at a time and takes
minutes for 100,000.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.measure.hull import hull_pixels
from acsfcm.measure.runs import Runs
from acsfcm.measure.scale import Floats, Scale

Indices = NDArray[np.int64]


def directions(dimensions: int) -> Indices:
    """One of each pair of opposite moves to a neighbouring pixel: 4 in a picture, 13 in a volume."""
    moves = list(itertools.product((-1, 0, 1), repeat=dimensions))
    return np.array(moves[len(moves) // 2 + 1 :])


def count_entries(surrounded: NDArray[Any], count: int) -> Floats:
    """(directions, parts): how often lines enter each part. `surrounded` has one pixel more on every side."""

    def moved(move: Any) -> NDArray[Any]:
        return surrounded[
            tuple(slice(1 + by, end - 1 + by) for by, end in zip(move, surrounded.shape, strict=True))
        ]

    numbers = moved([0] * surrounded.ndim)
    entered = (numbers[numbers != moved(move)] for move in directions(surrounded.ndim))
    return np.array([np.bincount(part, minlength=count + 1)[1:] for part in entered], np.float64)


@dataclass(frozen=True)
class Totals:
    """Parts are counted from 0, along the last axis of every array."""

    sums: dict[str, Floats]
    """"pixels", "size", "places" by axis, "products" of two axes, "values" by plane, and any "entries"."""
    line_parts: Indices
    lines: Indices
    """([z,] y, first x, last x) of each row of each part, in the order of parts and then of rows."""

    @classmethod
    def of(
        cls,
        numbers: NDArray[Any],
        count: int,
        planes: Sequence[NDArray[Any]],
        scale: Scale,
        origin: tuple[int, ...] | None = None,
    ) -> "Totals":
        """Of the parts numbered 1 to `count`, over `planes` of values, in a tile that starts at `origin`."""
        every = Runs.of(numbers, origin or (0,) * numbers.ndim)
        is_part = every.numbers > 0
        runs = every.where(is_part)
        parts, lengths = runs.numbers.astype(np.int64) - 1, runs.lengths
        middles = runs.firsts.astype(np.float64)
        middles[-1] += (lengths - 1) / 2

        def added(values: Any) -> Floats:
            return np.bincount(parts, values, count).astype(np.float64)

        products = np.array([[added(lengths * one * other) for one in middles] for other in middles])
        products[-1, -1] += added(lengths * (lengths**2 - 1.0) / 12)
        with np.errstate(all="ignore"):  # left-out pixels may hold anything
            values = [
                np.add.reduceat(plane.ravel(), every.starts, dtype=np.float64)[is_part] for plane in planes
            ]
        sums = {
            "pixels": added(lengths),
            "size": added(scale.run_sizes(runs)),
            "places": np.array([added(lengths * middle) for middle in middles]),
            "products": products,
            "values": np.array([added(value) for value in values]),
        }
        order = np.argsort(parts, kind="stable")
        lines = np.vstack([runs.firsts, runs.firsts[-1] + lengths - 1])
        return cls(sums, *_one_line_a_row(parts[order], lines[:, order]))

    @classmethod
    def joined(cls, several: Sequence["Totals"]) -> "Totals":
        """All their parts, one after another."""
        firsts = np.cumsum([0] + [len(totals) for totals in several])
        return cls(
            {name: np.concatenate([totals.sums[name] for totals in several], -1) for name in several[0].sums},
            np.concatenate(
                [totals.line_parts + first for totals, first in zip(several, firsts, strict=False)]
            ),
            np.hstack([totals.lines for totals in several]),
        )

    def __len__(self) -> int:
        return len(self.sums["pixels"])

    def regrouped(self, numbers: Indices, count: int) -> "Totals":
        """Each part goes into the one that `numbers` gives it, from 1 to `count`; with 0 it is dropped."""

        def added(values: Floats) -> Floats:
            rows = values.reshape(math.prod(values.shape[:-1]), len(self))
            return np.reshape(
                [np.bincount(numbers, row, count + 1)[1:] for row in rows], (*values.shape[:-1], count)
            )

        parts = numbers[self.line_parts] - 1
        order = np.lexsort((*self.lines[-2::-1], parts))
        order = order[parts[order] >= 0]
        sums = {name: added(values) for name, values in self.sums.items()}
        return Totals(sums, *_one_line_a_row(parts[order], self.lines[:, order]))

    @property
    def pixels(self) -> Indices:
        return self.sums["pixels"].astype(np.int64)

    @property
    def centroids(self) -> Floats:
        return self.sums["places"] / self.sums["pixels"]

    @property
    def means(self) -> Floats:
        return self.sums["values"] / self.sums["pixels"]

    @property
    def boxes(self) -> tuple[Indices, Indices]:
        """The first and the last coordinate on each axis."""
        starts = np.searchsorted(self.line_parts, np.arange(len(self)))
        lows, highs = (pick.reduceat(self.lines, starts, axis=1) for pick in (np.minimum, np.maximum))
        return lows[:-1], np.delete(highs, -2, axis=0)

    @property
    def solidity(self) -> Floats:
        return self.sums["pixels"] / hull_pixels(self.line_parts, self.lines, len(self))

    def axes(self, edges: Floats) -> Floats:
        """The lengths of the ellipse or ellipsoid with the same second moments, longest first.

        `edges` is (parts, axes, axes): a row for each edge of a pixel, as a vector in real space.
        """
        centroids = self.centroids
        covariance = self.sums["products"] / self.sums["pixels"] - centroids * centroids[:, None]
        variances = np.linalg.eigvalsh(edges.mT @ covariance.T @ edges).T[::-1]
        return 2 * np.sqrt((len(centroids) + 2) * variances.clip(0))

    def boundary(self, edges: Floats) -> Floats:
        """The perimeter, or in a volume the surface area, by Crofton's formula.

        Lehmann and Legland, "Efficient N-dimensional surface estimation using Crofton formula and
        run-length encoding", Insight Journal, 2012.
        """
        moves = directions(edges.shape[1]) @ edges
        shadows = self.sums["entries"] * abs(np.linalg.det(edges)) / np.linalg.norm(moves, axis=2).T
        return (math.pi if edges.shape[1] == 2 else 4) * (shadows * _direction_shares(moves)).sum(axis=0)


def _one_line_a_row(parts: Indices, lines: Indices) -> tuple[Indices, Indices]:
    starts = np.flatnonzero(np.diff(np.vstack([parts, lines[:-2]]), prepend=-1).any(axis=0))
    return parts[starts], np.vstack([lines[:-1, starts], np.maximum.reduceat(lines[-1], starts)])


def _direction_shares(moves: Floats) -> Floats:
    """(directions, parts): the share of all directions nearest to each of (parts, directions, axes) moves."""
    if moves.shape[2] == 2:
        units = moves / np.linalg.norm(moves, axis=2, keepdims=True)
        # In order of their angle, the directions are right, down and right, down, down and left, and left.
        fan = np.concatenate([units[:, [0, 3, 2, 1]], -units[:, :1]], axis=1)
        gaps = np.arccos(np.vecdot(fan[:, :-1], fan[:, 1:]).clip(-1, 1)).T
        return (gaps + np.roll(gaps, 1, axis=0))[[0, 3, 2, 1]] / (2 * math.pi)
    # Voxels are all alike. Even steps in height and in angle are even over the half sphere.
    height, angle = np.meshgrid(np.arange(0.5, 200) / 200, np.arange(0.5, 400) / 400 * 2 * math.pi)
    around = np.sqrt(1 - height**2)
    spread = np.reshape([height, around * np.sin(angle), around * np.cos(angle)], (3, -1))
    moves = moves[0] if len(moves) else directions(3)
    nearest = np.abs(moves / np.linalg.norm(moves, axis=1, keepdims=True) @ spread).argmax(axis=0)
    return np.bincount(nearest, minlength=len(moves))[:, None] / len(nearest)
