"""Choose the settings, and score the classes, on marks that are left out of the fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.filter_bank import FilterBank
from acsfcm.methods.examples.training import TRIAL_STEPS, TrainingSet
from acsfcm.methods.teaching import Recipe

Confusion = NDArray[np.float64]
"""Marked pixels, by the class marked (rows) and the class found (columns)."""

_FOLDS = 3
_STRONG, _MODERATE, _MILD, _LEAST = 0.2, 0.1, 0.04, 0.005  # jitters
_FEW_OCTAVES = 2
_GOOD, _NEARLY_PERFECT = 0.85, 0.92  # mean IoU
_HIGH_COST = 0.05  # of strong jitter
_SLIGHT_GAIN, _CLEAR_GAIN, _LARGE_GAIN = 0.005, 0.02, 0.15


def first_guess(bank: FilterBank) -> Recipe:
    return Recipe(min(_FEW_OCTAVES, bank.octaves), _MILD)


def _folds(marks: TrainingSet) -> tuple[NDArray[np.intp], bool]:
    """The fold of each pixel, or -1; and whether whole images are left out for every class."""
    folds, by_image = np.full(len(marks.classes), -1), True
    for index in range(len(marks.ids)):
        members = np.flatnonzero(marks.classes == index)
        folds[members] = marks.images[members] % _FOLDS
        if np.ptp(folds[members]) == 0:
            # Pixels are in the order of the image's rows, so these are three stretches of the marks.
            folds[members], by_image = np.arange(len(members)) * _FOLDS // len(members), False
    return folds, by_image


def class_ious(confusion: Confusion) -> NDArray[np.float64]:
    hits = confusion.diagonal()
    return hits / (confusion.sum(axis=0) + confusion.sum(axis=1) - hits).clip(1e-9)


class CrossValidation:
    def __init__(self, marks: TrainingSet, seed: int) -> None:
        folds, self.is_by_image = _folds(marks)
        self._marks, self._seed = marks, seed
        self._splits = []
        self._confusions: dict[Recipe, Confusion] = {}
        for fold in range(_FOLDS):
            tested, weights = np.flatnonzero(folds == fold), marks.weights * (folds != fold)
            if len(tested) and weights.any():
                rest = replace(marks, weights=weights).with_scores()
                self._splits.append((rest, tested))

    def confusion(self, recipe: Recipe) -> Confusion:
        if recipe not in self._confusions:
            count = len(self._marks.ids)
            cells = np.zeros(count * count)
            for rest, tested in self._splits:
                # Every recipe gets the same draws, so that luck does not choose between them.
                prototypes = rest.fit(recipe, TRIAL_STEPS, False, np.random.default_rng(self._seed))
                found = rest.memberships(prototypes, recipe, tested).argmax(axis=0)
                pairs = self._marks.classes[tested] * count + found
                cells += np.bincount(pairs, self._marks.weights[tested], count * count)
            self._confusions[recipe] = cells.reshape(count, count)
        return self._confusions[recipe]

    def score(self, recipe: Recipe) -> float:
        return float(class_ious(self.confusion(recipe)).mean())

    def best_recipe(self) -> Recipe:
        """Other images will differ more than the few examples do, so the safer recipe wins a near tie."""
        plain, octaves = first_guess(self._marks.bank), self._marks.bank.octaves
        sharp, robust = Recipe(octaves, _MILD), Recipe(octaves, _STRONG)
        cost = self.score(sharp) - self.score(robust)
        wide = robust if cost <= 0 else sharp if cost > _HIGH_COST else Recipe(octaves, _MODERATE)
        # Where colour tells a pixel's class, its surroundings can only mislead, as in a closed canopy.
        suffices = self.score(plain) > _NEARLY_PERFECT
        suffices |= bool(self._marks.patches)  # deep scores bring their own surroundings
        lead = self.score(plain) - self.score(wide)
        best = plain if lead > (-_SLIGHT_GAIN if suffices else _LARGE_GAIN) else wide
        # Classes that differ only a little in value, as tissues do in MRI, cannot bear any jitter.
        # A photo's colours always vary with the light, so there the evidence must be stronger.
        exact = plain._replace(jitter=_LEAST)
        margin = _LARGE_GAIN if self._marks.bank.color == "rgb" else _CLEAR_GAIN
        return exact if self.score(exact) > max(self.score(best) + margin, _GOOD) else best

    def report(self, recipe: Recipe, names: Sequence[str]) -> tuple[str, ...]:
        """Sentences on how well each class is recognised, and on the pair most often confused."""
        confusion = self.confusion(recipe)
        if not confusion.any():
            return ()
        scores = ", ".join(
            f"{name} {iou:.2f}" for name, iou in zip(names, class_ious(confusion), strict=True)
        )
        left_out = "images" if self.is_by_image else "marks"
        notes = [f"IoU on {left_out} left out of the fit, where 1 is perfect: {scores}."]
        marked = confusion.sum(axis=1)
        swapped = np.triu(confusion + confusion.T, 1) / (marked + marked[:, None]).clip(1e-9)
        first, second = np.unravel_index(swapped.argmax(), swapped.shape)
        if swapped.any():
            notes.append(
                f"Most often confused: {names[first]} and {names[second]}, "
                f"in {swapped.max():.1%} of their marked pixels."
            )
        return tuple(notes)
