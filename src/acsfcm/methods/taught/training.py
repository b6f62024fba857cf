"""Fit several centres for each class, in a space that separates the classes, for one choice of settings.

Discriminant analysis gives the first axes, and ACSFCM each class's centres. Axes and centres then move
together so that a marked pixel's memberships, added up by class, favour its mark. That is learning vector
quantisation with a learned metric (Seo and Obermayer, 2003; Schneider, Biehl and Hammer, 2009), with the
memberships of fuzzy c-means.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats, Sample
from acsfcm.engine.fit import Plan, fit_centres
from acsfcm.engine.seeding import spread_starts
from acsfcm.features.extractor import DeepBasis
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.methods.classifier import Projection, Recipe, assign_by_class
from acsfcm.methods.taught.deep import MarkedPatches, fit_readout, scores_at
from acsfcm.methods.taught.sampling import MarkSample

M = 1.125
_POWER = 8  # 1 / (M - 1)
_AXES, _MOST_AXES = 8, 24
_MOST_CENTRES = 72
_SEARCH = Plan(m=1.3, nests=4, iterations=2, tolerance=1e-3)
_SEARCHED_POINTS = 256  # of each class
_SOFTENING = 3.0  # added to squared distances, so that a point on a centre still has a gradient
_WHITENING_FLOOR, _RIDGE = 0.1, 0.05  # of a feature's variance
_BATCH, _AXIS_RATE, _CENTRE_RATE = 256, 0.03, 0.09

_BALANCE = 0.3  # 0 keeps the classes' own shares, and 1 makes them equal
_TAIL = 0.01  # of each feature's values lie outside the range that it is held to
_CONTRAST_JITTER, _MOST_CONTRAST_JITTER = 4, 0.15  # times the recipe's jitter; as a share of the contrast
_TEXTURE_JITTER = 0.3  # of a feature's spread
_CENTRES, _DEEP_CENTRES = 4, 2  # of a class; deep scores leave a class less to vary in
FULL_STEPS, TRIAL_STEPS = 192, 64
_POINTS_PER_STEP = 48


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


@dataclass(frozen=True)
class TrainingSet:
    bank: FilterBank
    features: Planes
    """The bank's."""
    places: NDArray[np.float64]
    classes: NDArray[np.intp]
    """Counted from 0, or UNMARKED."""
    weights: NDArray[np.float64]
    """0 for a pixel that is not to be learned from."""
    images: NDArray[np.intp]
    """Which image each pixel is from."""
    ids: tuple[int, ...]
    """The examples' own number for each class."""
    patches: tuple[MarkedPatches, ...]
    readout: DeepBasis | None = None
    scores: Planes | None = None

    @classmethod
    def of(cls, samples: Sequence[MarkSample]) -> "TrainingSet":
        numbers = np.concatenate([sample.numbers for sample in samples])
        ids = np.unique(numbers[numbers != UNMARKED])
        return cls(
            samples[0].bank,
            np.hstack([sample.features for sample in samples]),
            np.hstack([sample.places for sample in samples]),
            np.where(numbers == UNMARKED, UNMARKED, np.searchsorted(ids, numbers)),
            np.concatenate([sample.weights for sample in samples]),
            np.repeat(np.arange(len(samples)), [len(sample.numbers) for sample in samples]),
            tuple(ids.tolist()),
            tuple(page for sample in samples for page in sample.patches),
        )

    def with_scores(self) -> "TrainingSet":
        """With deep features, fit their read-out to the pixels that have weight."""
        if not self.patches:
            return self
        readout = fit_readout(self.patches, self.classes, self.weights, len(self.ids))
        return replace(self, readout=readout, scores=scores_at(readout, self.patches))

    def points(self, recipe: Recipe, chosen: NDArray[np.intp]) -> Planes:
        """The chosen pixels' features in this recipe, followed by any deep scores."""
        count = len(replace(self.bank, octaves=recipe.octaves).names)
        points = self.features[:count].take(chosen, axis=1)
        return points if self.scores is None else np.vstack([points, self.scores.take(chosen, axis=1)])

    @cached_property
    def _cumulative_chances(self) -> NDArray[np.float64]:
        classes = self.classes.clip(0)
        chances = np.cumsum(
            self.weights * np.bincount(classes, self.weights).clip(1e-9)[classes] ** -_BALANCE
        )
        return chances / chances[-1]

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """Pixels to learn from, in random order. Small classes get more than their share."""
        chosen = np.searchsorted(self._cumulative_chances, (np.arange(count) + 0.5) / count)
        sizes = np.bincount(self.classes[chosen], minlength=len(self.ids))
        least = count // (16 * len(self.ids)) + 1
        for index in np.flatnonzero(sizes < least):
            members = np.flatnonzero((self.classes == index) & (self.weights > 0))
            if len(members):
                chosen = np.append(chosen, rng.choice(members, least - sizes[index]))
        return rng.permutation(chosen)

    def fit(self, recipe: Recipe, steps: int, search: bool, rng: np.random.Generator) -> Prototypes:
        chosen = self.draw(_POINTS_PER_STEP * steps, rng)
        points, classes = self.points(recipe, chosen), self.classes[chosen]
        limits = _limits(points, classes)
        bank = replace(self.bank, octaves=recipe.octaves)
        _jitter(points[: len(bank.names)], bank, recipe.jitter, rng)
        return fit_prototypes(
            points, classes, limits, _DEEP_CENTRES if self.patches else _CENTRES, steps, search, rng
        )

    def memberships(self, prototypes: Prototypes, recipe: Recipe, chosen: NDArray[np.intp]) -> Planes:
        """(classes, count), up to the last class that the fit had pixels of."""
        places = prototypes.projection.places(self.points(recipe, chosen))
        return assign_by_class(places, prototypes.centres, (prototypes.owners + 1).tolist(), M)[1]


def _limits(points: Planes, classes: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each feature's range without its tails, and with the middle of every class, however small."""
    ordered = np.sort(points[:, :2048], axis=1)
    skipped = int(_TAIL * ordered.shape[1])
    members = (np.unique(classes) == classes[:, None]).astype(np.float32)
    means = points @ members / members.sum(axis=0)
    low = np.minimum(ordered[:, skipped], means.min(axis=1))
    high = np.maximum(ordered[:, -1 - skipped], means.max(axis=1))
    return low.astype(np.float64), high.astype(np.float64)


def _jitter(points: Planes, bank: FilterBank, amount: float, rng: np.random.Generator) -> None:
    """In place: change each point as if its image had another light, stain or focus."""
    bands, colours = bank.bands_of_features, points[: bank.colour_count]
    is_colour, variances = bands >= 0, colours.var(axis=1, keepdims=True)
    # Red, green and blue are in one unit. Other bands need not be.
    spread = np.sqrt(variances.mean() if bank.color == "rgb" else variances)
    middle = colours.mean(axis=1, keepdims=True)
    contrast = min(_CONTRAST_JITTER * amount, _MOST_CONTRAST_JITTER)
    gain = np.exp(contrast * rng.standard_normal(points.shape[1], np.float32))
    shift = amount * spread * rng.standard_normal(colours.shape, np.float32) + middle * (1 - gain)
    points[is_colour] = points[is_colour] * gain + shift[bands[is_colour]]
    textures = points[~is_colour]
    noise = rng.standard_normal(textures.shape, np.float32) * textures.std(axis=1, keepdims=True)
    points[~is_colour] = textures * np.sqrt(gain) + _TEXTURE_JITTER * noise
