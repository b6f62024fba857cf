"""Fit several centres for each class, in a space that separates the classes.

Discriminant analysis gives the first axes, and ACSFCM each class's centres. Axes and centres then move
together so that a marked pixel's memberships, added up by class, favour its mark. That is learning vector
quantisation with a learned metric (Seo and Obermayer, 2003; Schneider, Biehl and Hammer, 2009), with the
memberships of fuzzy c-means.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats, Sample
from acsfcm.engine.fit import Plan, fit_centres
from acsfcm.engine.seeding import spread_starts
from acsfcm.features.levels import Planes
from acsfcm.methods.teaching import Projection

M = 1.125
_POWER = 8  # 1 / (M - 1)
_AXES, _MOST_AXES = 8, 24
_MOST_CENTRES = 72
_SEARCH = Plan(m=1.3, nests=4, iterations=2, tolerance=1e-3)
_SEARCHED_POINTS = 256  # of each class
_SOFTENING = 3.0  # added to squared distances, so that a point on a centre still has a gradient
_WHITENING_FLOOR, _RIDGE = 0.1, 0.05  # of a feature's variance
_BATCH, _AXIS_RATE, _CENTRE_RATE = 256, 0.03, 0.09


class Prototypes(NamedTuple):
    projection: Projection
    centres: Floats
    owners: NDArray[np.intp]
    """The class of each centre."""


def _whitening(covariance: Floats, floor: float) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    return axes.T / np.sqrt(variances.clip(0) + floor)[:, None]


def _discriminant_axes(points: Planes, classes: NDArray[np.intp], ridge: Floats) -> Floats:
    """Fisher's axes for centred points, best first. Along each, classes have a variance of about 1."""
    members = (np.unique(classes)[:, None] == classes).astype(np.float32)
    sums, sizes = members @ points.T, members.sum(axis=1, keepdims=True)
    total = (points @ points.T).astype(np.float64) / len(classes)
    within = _whitening(total - sums.T @ (sums / sizes) / len(classes) + ridge, 1e-6)
    axes = np.linalg.eigh(within @ total @ within.T)[1].T[::-1] @ within
    axes[len(members) - 1 :] /= 2  # these tell only the centres of one class apart, so far
    return axes[: min(max(_AXES, len(members)), _MOST_AXES)]


def _class_centres(points: Planes, count: int, search: bool, rng: np.random.Generator) -> Floats:
    sample = Sample.of(points[:, :_SEARCHED_POINTS])
    if search:
        return fit_centres(sample, count, _SEARCH, rng).centres
    return spread_starts(sample, min(count, len(sample)), 1, rng)[0]


def _gradients(points: Planes, own: Planes, axes: Planes, centres: Planes) -> tuple[Planes, Planes]:
    """Of the mean of -log(membership of the marked class). `own` is 1 for a centre of a point's class."""
    places = axes @ points
    distances = np.square(centres).sum(axis=1, keepdims=True) - 2 * centres @ places
    distances += np.square(places).sum(axis=0) + _SOFTENING
    affinities = distances.min(axis=0) / distances
    for _ in range(3):  # to _POWER
        affinities *= affinities
    own = own * affinities
    pulls = own / (own.sum(axis=0) + 1e-9) - affinities / affinities.sum(axis=0)
    pulls /= distances
    pulls *= 2 * _POWER / points.shape[1]
    by_place = pulls.sum(axis=0) * places - centres.T @ pulls
    return by_place @ points.T, pulls.sum(axis=1, keepdims=True) * centres - pulls @ places.T


def _refine(points: Planes, own: Planes, axes: Planes, centres: Planes, steps: int) -> None:
    """Move the axes and centres, in place, by Adam (Kingma and Ba, 2015) at a falling rate."""
    moments = [np.zeros((2, *values.shape), np.float32) for values in (axes, centres)]
    for step in range(steps):
        start = step * _BATCH % points.shape[1]
        batch = np.s_[:, start : start + _BATCH]
        pace = (1 - step / steps) * (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        gradients = _gradients(points[batch], own[batch], axes, centres)
        for values, gradient, (mean, square), rate in zip(
            (axes, centres), gradients, moments, (_AXIS_RATE, _CENTRE_RATE), strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            values -= rate * pace * mean / (np.sqrt(square) + 1e-8)


def fit_prototypes(
    features: Planes,
    classes: NDArray[np.intp],
    limits: tuple[Floats, Floats],
    centres_per_class: int,
    steps: int,
    search: bool,
    rng: np.random.Generator,
) -> Prototypes:
    """From (features, count) points in random order, each feature held within `limits`.

    Without `search`, centres start as a spread of the points themselves, which is quicker.
    """
    low, high = (limit.astype(np.float32)[:, None] for limit in limits)
    points = features.clip(low, high) - low
    mean = points.mean(axis=1, keepdims=True)
    points -= mean
    covariance = (points @ points.T).astype(np.float64) / len(classes)
    spread = np.sqrt(covariance.diagonal())
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
    # Descent is slow along features as alike as one colour at two scales, unless they are whitened.
    whitening = _whitening(covariance * np.outer(per_spread, per_spread), _WHITENING_FLOOR)
    points = (whitening * per_spread).astype(np.float32) @ points
    axes = _discriminant_axes(points, classes, _RIDGE * whitening @ whitening.T).astype(np.float32)

    places, present = axes @ points, np.unique(classes)
    count = max(min(centres_per_class, _MOST_CENTRES // len(present)), 1)
    by_class = [_class_centres(places[:, classes == index], count, search, rng) for index in present]
    centres = np.vstack(by_class).astype(np.float32)
    owners = np.repeat(present, [len(part) for part in by_class])
    _refine(points, (owners[:, None] == classes).astype(np.float32), axes, centres, steps)

    weights = axes @ whitening * per_spread
    return Prototypes(Projection(*limits, weights), centres + (weights @ mean).T, owners)
