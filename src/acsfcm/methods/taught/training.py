"""Fit several centres for each class, in a space that separates the classes.

Discriminant analysis gives the first axes, and ACSFCM each class's centres. Axes and centres then move
together so that a marked pixel's memberships, added up by class, favour its mark. That is learning vector
quantisation with a learned metric (Seo and Obermayer, 2003; Schneider, Biehl and Hammer, 2009), with the
memberships of fuzzy c-means.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats, Sample
from acsfcm.engine.fit import Plan, fit_centres
from acsfcm.engine.seeding import spread_starts
from acsfcm.features.extractor import DeepBasis
from acsfcm.features.filter_bank import MAX_OCTAVES, FilterBank
from acsfcm.features.levels import Planes
from acsfcm.methods.classifier import Projection, assign_by_class
from acsfcm.methods.taught.deep import MarkedPatches, fit_readout, scores_at
from acsfcm.methods.taught.sampling import MarkSample

M = 1.125
_POWER = 8  # 1 / (M - 1)
_AXES, _MOST_AXES = 8, 24
_MOST_CENTRES = 72
_SEARCH = Plan(m=1.3, nests=16, iterations=20, tolerance=1e-9)  # enough for all seeds to agree
_SEARCHED_POINTS = 256  # of each class
_SOFTENING = 3.0  # added to squared distances, so that a point on a centre still has a gradient
_WHITENING_FLOOR, _RIDGE = 0.5, 0.05  # of a feature's variance
_BATCH, _AXIS_RATE, _CENTRE_RATE = 256, 0.03, 0.09

_BALANCE = 0.25  # 0 keeps the classes' own shares, and 1 makes them equal
_TAIL = 0.004  # of each feature's values lie outside the range that it is held to
_CENTRES, _DEEP_CENTRES = 4, 2  # of a class; deep scores leave a class less to vary in
FULL_STEPS, TRIAL_STEPS = 384, 64
_POINTS_PER_STEP = 64

# How the next image may differ, as standard deviations. These were fitted on nine public sets together.
_PHOTO_EXPOSURE, _EXPOSURE, _CONTRAST, _SHARPNESS = 0.14, 0.02, 0.07, 0.15  # of a gain's logarithm
_TINT, _GRAIN = 0.05, 0.25  # as shares of the spread
_SCORE_NOISE = 0.15  # deep scores are surer on the examples that they were fitted to than elsewhere
# The share of points that get another's surroundings, and from which octave on. Strokes show few.
_ELSEWHERE_IN_MASKS, _ELSEWHERE_IN_STROKES = (0.07, 3), (0.5, 1)
_ALONE, _WIDE = 0.008, 8  # the share that get surroundings like themselves, and from which reach on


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
    centres_per_class: int,
    steps: int,
    search: bool,
    rng: np.random.Generator,
) -> Prototypes:
    """From (features, count) points in random order.

    Without `search`, centres start as a spread of the points themselves, which is quicker.
    """
    limits = _limits(features, classes)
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
    classes: NDArray[np.intp]
    """Counted from 0 in the order that they are met, so that their own numbers change nothing."""
    weights: NDArray[np.float64]
    """0 for a pixel that is not to be learned from."""
    is_spliced: NDArray[np.bool_]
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
        ids, firsts, classes = np.unique(numbers, return_index=True, return_inverse=True)
        return cls(
            samples[0].bank,
            np.hstack([sample.features for sample in samples]),
            firsts.argsort().argsort()[classes],
            np.concatenate([sample.weights for sample in samples]),
            np.concatenate([sample.is_spliced for sample in samples]),
            np.repeat(np.arange(len(samples)), [len(sample.numbers) for sample in samples]),
            tuple(ids[firsts.argsort()].tolist()),
            tuple(page for sample in samples for page in sample.patches),
        )

    def with_scores(self) -> "TrainingSet":
        """With deep features, fit their read-out to the pixels that have weight."""
        if not self.patches:
            return self
        readout = fit_readout(self.patches, self.classes, self.weights, len(self.ids))
        return replace(self, readout=readout, scores=scores_at(readout, self.patches))

    def points(self, chosen: NDArray[np.intp]) -> Planes:
        """The chosen pixels' features, followed by any deep scores."""
        points = self.features.take(chosen, axis=1)
        return points if self.scores is None else np.vstack([points, self.scores.take(chosen, axis=1)])

    def draw(self, count: int) -> NDArray[np.intp]:
        """About so many pixels, spread evenly over each class. Small classes get more than their share."""
        shares, chosen = np.bincount(self.classes, self.weights) ** (1 - _BALANCE), []
        for index in np.flatnonzero(shares):
            members = np.flatnonzero(self.classes == index)
            size = max(round(count * shares[index] / shares.sum()), count // (32 * len(shares)) + 1)
            totals = np.cumsum(self.weights[members])
            chosen.append(members[np.searchsorted(totals / totals[-1], (np.arange(size) + 0.5) / size)])
        return np.concatenate(chosen)

    def _jitter(self, points: Planes, rng: np.random.Generator) -> None:
        """In place: change each point as if its image had another light, stain, focus or layout."""
        count, colours, is_photo = points.shape[1], points[: self.bank.colour_count], self.bank.color == "rgb"
        # Most points change little, so classes that lie close stay apart, and those that can bear more do.
        amounts = rng.standard_exponential(count, np.float32)
        exposure, contrast, sharpness, *tints = rng.standard_normal((3 + len(colours), count), np.float32)
        exposure = np.exp((_PHOTO_EXPOSURE if is_photo else _EXPOSURE) * amounts * exposure)
        contrast = np.exp(_CONTRAST * amounts * contrast)
        variances = colours.var(axis=1, keepdims=True)
        spread = np.sqrt(variances.mean() if is_photo else variances)  # other bands need not share a unit
        shifts = _TINT * spread * amounts * tints + colours.mean(axis=1, keepdims=True) * (1 - contrast)
        shifts = np.vstack([shifts, shifts.mean(axis=0)])
        roots = np.sqrt(contrast * exposure) * np.exp(_SHARPNESS * sharpness)
        share, nearest = _ELSEWHERE_IN_STROKES if self.is_spliced.any() else _ELSEWHERE_IN_MASKS
        moved, marked = np.flatnonzero(rng.random(count) < share), self.weights[~self.is_spliced].sum()
        changed_from = 2 ** rng.integers(nearest, MAX_OCTAVES + 1, len(moved))
        # A class may fill a whole image, as plants do in a closed canopy, although it fills no example.
        alone = np.flatnonzero(rng.random(count) < _ALONE)
        own = points[len(colours) + 1 : 2 * len(colours) + 1, alone]  # after the first blur
        for row, (name, reach, band) in zip(points, self.bank.layout, strict=False):
            far = moved[reach >= changed_from]
            row[far] = row[far - 1]
            if reach >= _WIDE and not name.startswith("roughness"):
                row[alone] = 0 if band is None else own[band] if band >= 0 else own.mean(axis=0)
            # A few marks say nothing of features that reach farther than they do.
            grain = row.std() * np.float32(2 * reach / max(marked, 1) + _GRAIN * (band is None))
            row[:] = row * roots if band is None else (row * contrast + shifts[band]) * exposure
            row += grain * rng.standard_normal(count, np.float32)
        scores = points[len(self.features) :]
        scores += _SCORE_NOISE * rng.standard_normal(scores.shape, np.float32)

    def fit(self, steps: int, seed: int | None = None) -> Prototypes:
        """With a `seed`, ACSFCM searches for the first centres. The jitter is the same for every seed."""
        rng = np.random.default_rng(0)
        chosen = rng.permutation(self.draw(_POINTS_PER_STEP * steps))
        points, count = self.points(chosen), _DEEP_CENTRES if self.patches else _CENTRES
        self._jitter(points, rng)
        rng = rng if seed is None else np.random.default_rng(seed)
        return fit_prototypes(points, self.classes[chosen], count, steps, seed is not None, rng)

    def memberships(self, prototypes: Prototypes, chosen: NDArray[np.intp]) -> Planes:
        """(classes, count), up to the last class that the fit had pixels of."""
        places = prototypes.projection.places(self.points(chosen))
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
