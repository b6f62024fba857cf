"""What a model that was taught by examples holds besides its centres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acsfcm.engine.fcm import Assignment, Floats, assign
from acsfcm.features.levels import Planes
from acsfcm.jit import F32x1, F32x2, I64x1, U16x1, allocating_kernel, exact_kernel
from acsfcm.methods.labelling import Memberships

_BLOCK = 512
_WHOLLY_STRANGE = 2.5
_MOST_DOUBT = 0.98  # below 1, so that the label keeps the largest membership
_f32 = np.float32


@exact_kernel
def _project(features: F32x2, low: F32x1, high: F32x1, weights: F32x2, held: F32x2, places: F32x2) -> None:
    """`held` and `weights` are padded with zeros to a multiple of four features, which one sweep takes."""
    for start in range(0, places.shape[1], _BLOCK):
        size = min(_BLOCK, places.shape[1] - start)
        for feature in range(len(low)):
            values, row, least, most = features[feature, start:], held[feature], low[feature], high[feature]
            for i in range(size):
                row[i] = min(max(values[i], least), most) - least
        for axis in range(len(weights)):
            place = places[axis, start:]
            for i in range(size):
                place[i] = 0
            for first in range(0, len(held), 4):
                a, b, c, d = held[first], held[first + 1], held[first + 2], held[first + 3]
                four = weights[axis, first:]
                wa, wb, wc, wd = four[0], four[1], four[2], four[3]
                for i in range(size):
                    place[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])


@allocating_kernel
def _add_by_class(of_centres: F32x2, rows: I64x1, shares: F32x2, largest: F32x1, labels: U16x1) -> None:
    """Add each centre's memberships to its row of `shares`, and find each point's largest."""
    best = np.empty(_BLOCK, np.float32)
    for start in range(0, len(labels), _BLOCK):
        size, most, block_labels = min(_BLOCK, len(labels) - start), largest[start:], labels[start:]
        for centre in range(len(rows)):
            part, total = of_centres[centre, start:], shares[rows[centre], start:]
            for i in range(size):
                total[i] += part[i]
        for i in range(size):
            most[i], best[i] = -1, 0
        for row in range(len(shares)):
            total, label = shares[row, start:], _f32(row + 1)
            for i in range(size):
                best[i] = max(best[i], label * _f32(total[i] > most[i]))
                most[i] = abs(max(most[i], total[i]))
        for i in range(size):
            block_labels[i] = np.int32(best[i])


def assign_by_class(
    places: Planes, centres: Floats, labels: Sequence[int], m: float
) -> tuple[Assignment, Planes]:
    """The class whose centres' memberships add up to most, with that sum; and every class's sum."""
    nearest, costs, of_centres = assign(places, centres, m, "all", costs=True)
    shares, largest = np.zeros((max(labels), len(costs)), np.float32), np.empty_like(costs)
    _add_by_class(of_centres, np.array(labels, np.int64) - 1, shares, largest, nearest)
    return Assignment(nearest, costs, largest[None]), shares


@dataclass(frozen=True, eq=False)
class Projection:
    """Weighted sums of features. Each is first held within the examples' range, so none is extrapolated."""

    low: Floats
    high: Floats
    weights: Floats
    """(axes, features), for what a feature has above `low`."""

    def places(self, features: Planes) -> Planes:
        """(axes, count) from (features, count). A point's place does not depend on the others."""
        weights = np.pad(self.weights, [(0, 0), (0, -len(self.low) % 4)]).astype(np.float32, order="C")
        held = np.zeros((weights.shape[1], _BLOCK), np.float32)
        places = np.empty((len(weights), features.shape[1]), np.float32)
        _project(features, self.low.astype(np.float32), self.high.astype(np.float32), weights, held, places)
        return places


@dataclass(frozen=True, eq=False)
class Appearances:
    """What the examples look like, whatever their class, in a few of the features."""

    features: tuple[int, ...]
    scales: Floats
    """Multiply those features, so that a pixel further than 1 from every centre begins to be strange."""
    centres: Floats

    def strangeness(self, features: Planes) -> Planes:
        """From 0 for a pixel like some example to 1 for one unlike any."""
        points = features[list(self.features)]
        points *= self.scales.astype(np.float32)[:, None]
        squares = assign(points, self.centres * self.scales, costs=True).costs
        # It rises slowly at first, since classes are learned to withstand some change of light or stain.
        return np.square(np.square(((np.sqrt(squares) - 1) / (_WHOLLY_STRANGE - 1)).clip(0, 1)))


class Recipe(NamedTuple):
    """The settings that are chosen from the examples."""

    octaves: int
    jitter: float
    """The shift of colour that the classes were made to withstand, as a share of the colours' spread."""


@dataclass(frozen=True, eq=False)
class Teaching:
    ids: dict[int, int]
    """The examples' own number for each label."""
    projection: Projection
    appearances: Appearances
    recipe: Recipe
    least_certainty: float
    """A picture whose mean largest membership is below this is unlike any example."""
    notes: tuple[str, ...] = ()
    """How the marks were read, and how well marks left out of the fit are recognised."""

    def assign(
        self, features: Planes, centres: Floats, labels: Sequence[int], m: float, memberships: Memberships
    ) -> Assignment:
        """Label (features, count) points. The stranger a point, the more evenly classes share it."""
        found, shares = assign_by_class(self.projection.places(features), centres, labels, m)
        if memberships == "none":
            return found._replace(memberships=shares[:0])
        used = np.unique(labels) - 1
        strangeness = _f32(_MOST_DOUBT) * self.appearances.strangeness(features)
        for row in found.memberships if memberships == "largest" else (shares[index] for index in used):
            row += strangeness * (_f32(1 / len(used)) - row)
        return found if memberships == "largest" else found._replace(memberships=shares)
