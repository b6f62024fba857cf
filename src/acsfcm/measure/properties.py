"""Measure numbered parts of an image, through totals that add up across tiles, as a table's columns.

The definitions are those of scikit-image's `regionprops`, which measures one part at a time and takes
minutes for 100,000. As there, a convex hull is around the middles of the pixels' sides.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.jit import I64x1, exact_kernel
from acsfcm.measure.connected import Runs
from acsfcm.measure.scale import Floats, Scale, map_coordinates_of, pixel_scale
from acsfcm.measure.skeleton import directions

Indices = NDArray[np.int64]

Table = dict[str, NDArray[Any]]

_MOST_STRETCH = 1.25  # of a map between an object's centroid and its box's corners, for lengths to be given


@exact_kernel
def _sum_right_edges(starts: I64x1, rows: I64x1, columns: I64x1, sums: I64x1) -> None:
    """Add up each row's last column in its object's hull, by Andrew's monotone chain in half pixels."""
    ys, xs = np.empty(3 * len(rows), np.int64), np.empty(3 * len(rows), np.int64)
    for number in range(len(sums)):
        count = 0
        for line in range(starts[number], starts[number + 1]):
            for side in range(-1, 2):
                y, x = 2 * rows[line] + side, 2 * columns[line] + 1 - abs(side)
                if count and y == ys[count - 1]:
                    count -= 1
                    x = max(x, xs[count])
                while count > 1:
                    rise, run = ys[count - 1] - ys[count - 2], xs[count - 1] - xs[count - 2]
                    if run * (y - ys[count - 2]) > (x - xs[count - 2]) * rise:
                        break
                    count -= 1
                ys[count], xs[count] = y, x
                count += 1
        for edge in range(count - 1):
            rise, run = ys[edge + 1] - ys[edge], xs[edge + 1] - xs[edge]
            for y in range(ys[edge] + ys[edge] % 2, ys[edge + 1], 2):
                sums[number] += (xs[edge] * rise + run * (y - ys[edge])) // (2 * rise)


def _voxels_in_hull(ends: NDArray[np.int64]) -> int:
    from scipy.spatial import ConvexHull

    ends = ends - ends.min(axis=0)
    faces = (ends[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3)
    normal_z, normal_y, normal_x, offset = ConvexHull(faces).equations.T
    depth, height, width = ends.max(axis=0)
    total = 0
    for z in range(depth + 1):
        # Each facet bounds each row of voxels on one side.
        room = 1e-9 - offset - normal_z * z - np.outer(np.arange(height + 1), normal_y)
        with np.errstate(divide="ignore"):
            bounds = room / np.abs(normal_x)
        last = np.floor(bounds.min(axis=1, where=normal_x >= 0, initial=width))
        first = -np.floor(bounds.min(axis=1, where=normal_x < 0, initial=0))
        total += int((last - first + 1).clip(0).sum())
    return total


def hull_pixels(numbers: NDArray[np.int64], ends: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """For objects 0 to `count` − 1, from each one's rows in order: ([z,] y, first x, last x) in `ends`."""
    starts = np.searchsorted(numbers, np.arange(count + 1))
    if len(ends) == 4:
        both = np.stack([ends[[0, 1, 2]].T, ends[[0, 1, 3]].T], axis=1)
        return np.array(
            [_voxels_in_hull(part.reshape(-1, 3)) for part in np.split(both, starts[1:])[:-1]], int
        )
    rows, firsts, lasts = np.ascontiguousarray(ends)
    pixels = np.diff(starts)
    for edge in (lasts, -firsts):
        _sum_right_edges(starts, rows, edge, pixels)
    return pixels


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
    """"pixels", "size", "places" by axis, "products" of two axes, "values" by plane, and any others."""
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
        runs = Runs.of(numbers)
        is_part = runs.values > 0
        parts, lengths = runs.values[is_part].astype(np.int64) - 1, runs.lengths[is_part]
        firsts = np.add(np.unravel_index(runs.starts[is_part], numbers.shape), np.c_[list(origin or [0])])
        middles = firsts.astype(np.float64)
        middles[-1] += (lengths - 1) / 2

        def added(values: Any) -> Floats:
            return np.bincount(parts, values, count).astype(np.float64)

        products = np.array([[added(lengths * one * other) for one in middles] for other in middles])
        products[-1, -1] += added(lengths * (lengths**2 - 1.0) / 12)
        with np.errstate(all="ignore"):  # left-out pixels may hold anything
            values = [
                np.add.reduceat(plane.ravel(), runs.starts, dtype=np.float64)[is_part] for plane in planes
            ]
        sums = {
            "pixels": added(lengths),
            "size": added(scale.run_sizes(firsts[-2], firsts[-1], lengths)),
            "places": np.array([added(lengths * middle) for middle in middles]),
            "products": products,
            "values": np.array([added(value) for value in values]),
        }
        order = np.argsort(parts, kind="stable")
        lines = np.vstack([firsts, firsts[-1] + lengths - 1])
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
    def first_pixels(self) -> Indices:
        """(axes, parts): the coordinates of each part's first pixel in reading order."""
        return self.lines[:-1, np.searchsorted(self.line_parts, np.arange(len(self)))]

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

    def skeleton_length(self, edges: Floats) -> Floats:
        """Exact for square pixels, and for a straight line on any. Otherwise it is a close upper bound."""
        tensor = self.sums["skeleton"].T
        return np.sqrt(np.linalg.trace(tensor) * np.linalg.trace(edges.mT @ tensor @ edges))

    def thickness(self, length: Floats) -> Floats:
        """Of a rod with round ends that has the part's size, and an axis of this length."""
        size = self.sums["size"]
        if len(self.sums["places"]) == 2:
            return (np.sqrt(length**2 + math.pi * size) - length) * 2 / math.pi
        width = np.cbrt(6 * size / math.pi)
        for _ in range(20):  # Newton's method, from the ball's width down
            width -= (width**3 / 6 + length * width**2 / 4 - size / math.pi) / (width * (width + length) / 2)
        return width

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
    axes = moves[0] if len(moves) else directions(3)
    closest = np.abs(axes / np.linalg.norm(axes, axis=1, keepdims=True) @ spread).argmax(axis=0)
    return np.bincount(closest, minlength=len(axes))[:, None] / len(closest)


def bands_of(pixels: NDArray[Any]) -> list[NDArray[Any]]:
    return list(np.moveaxis(pixels, -1, 0))


def stacked(tables: list[Table], image: Image) -> Table:
    """The tables of a stack's pages or volumes as one, with a column that tells them apart."""
    if len(tables) == 1:
        return tables[0]
    places = np.repeat(np.arange(len(tables)) + 1, [len(next(iter(table.values()))) for table in tables])
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return {"page" if image.depth == 1 else "time_point": places} | columns


def size_columns(totals: Totals, scale: Scale | None) -> Table:
    return {"size": totals.sums["size"], "unit": np.full(len(totals), scale.unit)} if scale else {}


def place_columns(totals: Totals, image: Image) -> Table:
    """The centroid and the box, in pixels. For NIfTI, x, y and z are the file's own i, j and k."""

    def as_stored(places: NDArray[Any]) -> NDArray[Any]:
        if image.nifti is None:
            return places[::-1]
        return image.nifti.stored_index(np.pad(places, [(3 - len(places), 0), (0, 0)]).T).T

    corners = [as_stored(corner) for corner in totals.boxes]
    first, last = np.minimum(*corners), np.maximum(*corners)
    return {
        **dict(zip(("centroid_x", "centroid_y", "centroid_z"), as_stored(totals.centroids), strict=False)),
        **dict(zip(("left", "top", "front"), first, strict=False)),
        **dict(zip(("width", "height", "depth"), last - first + 1, strict=False)),
    }


def map_columns(totals: Totals, image: Image) -> Table:
    """The centroid in a georeferenced image's own coordinates."""
    if image.georeference is None:
        return {}
    rows, columns = totals.centroids[-2:] + 0.5
    return dict(zip(("map_x", "map_y"), map_coordinates_of(image.georeference, columns, rows), strict=True))


def mean_names(image: Image) -> list[str]:
    names: Any = ("red", "green", "blue") if image.is_color else image.band_names
    if len({*names} - {"", "membership"}) != image.bands:
        names = range(1, image.bands + 1)
    return [f"mean_{name}" for name in names]


def length_columns(totals: Totals, scale: Scale) -> Table:
    """By the shape of a pixel at the centroid. NaN where a map's scale changes much within the object."""
    metric, (first, last) = scale.metric_at(totals.centroids), totals.boxes
    is_known = np.linalg.det(np.nan_to_num(metric)) > 0
    edges = np.linalg.cholesky(np.where(is_known[:, None, None], metric, np.eye(len(first))))
    if not scale.is_uniform:
        back = np.linalg.inv(edges)
        for corner in product(*zip(first, last, strict=True)):
            squares = np.linalg.eigvalsh(back @ np.nan_to_num(scale.metric_at(np.array(corner))) @ back.mT)
            is_known &= (squares[:, 0] > _MOST_STRETCH**-2) & (squares[:, 1] < _MOST_STRETCH**2)
    flat, solid = "perimeter major_axis minor_axis", "surface_area major_axis middle_axis minor_axis"
    names = [*(flat if len(first) == 2 else solid).split(), "skeleton_length", "thickness"]
    axis = totals.skeleton_length(edges)
    lengths = [totals.boundary(edges), *totals.axes(edges), axis, totals.thickness(axis)]
    return dict(zip(names, np.where(is_known, lengths, np.nan), strict=True))


def object_columns(totals: Totals, image: Image, scale: Scale | None, shape: tuple[int, ...]) -> Table:
    """`totals` are of the bands and then the membership; `shape` is the whole picture's or volume's."""
    first, last = totals.boxes
    return {
        "pixels": totals.pixels,
        **(size_columns(totals, scale) or {"size": totals.pixels, "unit": np.full(len(totals), "px")}),
        **place_columns(totals, image),
        **map_columns(totals, image),
        **length_columns(totals, scale or pixel_scale(len(shape))),
        "branch_points": totals.sums["branch_points"].astype(np.int64),
        "solidity": totals.solidity,
        **dict(zip(mean_names(image), image.calibration.applied(totals.means[:-1]), strict=True)),
        "mean_membership": totals.means[-1],
        "touches_frame": ((first == 0) | (last + 1 == np.array(shape)[:, None])).any(axis=0),
    }
