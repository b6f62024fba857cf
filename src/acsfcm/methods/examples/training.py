"""From drawn pixels to classes, for one choice of settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.deep import DeepBasis
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.methods.examples.deep import MarkedPatches, fit_readout, scores_at
from acsfcm.methods.examples.prototypes import M, Prototypes, fit_prototypes
from acsfcm.methods.examples.sampling import UNMARKED, MarkSample
from acsfcm.methods.teaching import Recipe, assign_by_class

_BALANCE = 0.3  # 0 keeps the classes' own shares, and 1 makes them equal
_TAIL = 0.01  # of each feature's values lie outside the range that it is held to
_CONTRAST_JITTER, _MOST_CONTRAST_JITTER = 4, 0.15  # times the recipe's jitter; as a share of the contrast
_TEXTURE_JITTER = 0.3  # of a feature's spread
_CENTRES, _DEEP_CENTRES = 4, 2  # of a class; deep scores leave a class less to vary in
FULL_STEPS, TRIAL_STEPS = 192, 64
_POINTS_PER_STEP = 48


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
