"""From the pixels drawn from marks to a model, with settings chosen by cross-validation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.core.threads import one_blas_thread
from acsfcm.engine.fcm import Floats, Sample, assign
from acsfcm.engine.seeding import spread_starts
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.methods.classifier import Appearances, Projection, Recipe, TaughtClassifier
from acsfcm.methods.model import Model
from acsfcm.methods.taught.sampling import MarkSample
from acsfcm.methods.taught.training import FULL_STEPS, TRIAL_STEPS, M, TrainingSet

Confusion = NDArray[np.float64]
"""Marked pixels, by the class marked (rows) and the class found (columns)."""

_FOLDS = 3
_STRONG, _MODERATE, _MILD, _LEAST = 0.2, 0.1, 0.04, 0.005  # jitters
_FEW_OCTAVES = 2
_GOOD, _NEARLY_PERFECT = 0.85, 0.92  # mean IoU
_HIGH_COST = 0.05  # of strong jitter
_SLIGHT_GAIN, _CLEAR_GAIN, _LARGE_GAIN = 0.005, 0.02, 0.15

MAX_TAUGHT_CLASSES = 255
_APPEARANCES = 12
_CLOSE_OCTAVES = 2
_TEXTURE_WEIGHT = 0.5  # against colour, in judging what is strange
_LEAST_SPREAD = 0.002  # of the range of values; a drawing's features may not vary at all
_USUAL_SHARE, _STRANGE_BEYOND = 0.9, 1.2  # strangeness starts at this multiple of that quantile of distances
_LEAST_USUAL_DISTANCE = 1.0
_JUDGED_POINTS = 2048
_UNFAMILIAR_DOUBT = 0.15  # of the way from the examples' certainty to none
_JITTER, _STEPS = 0.02, 40
_FEW_OCTAVES = 2
_NEIGHBOURS = 16
_PLACE_WEIGHT = 10  # a tenth of the image's side counts as much as the colours' spread


def _neighbours(marks: TrainingSet, chosen: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each chosen pixel, the positions among them of those nearest in place and colour."""
    from scipy.spatial import KDTree

    bands = marks.bank.colour_count
    colours = marks.features[bands + 1 : 2 * bands + 1, chosen]  # after the first blur
    if marks.bank.color != "rgb":
        colours /= colours.std(axis=1, keepdims=True) + 1e-12
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(colours, bias=True)))
    colours = axes[:, -3:].T @ colours / (variances.mean() + 1e-20) ** 0.5
    apart = 1000 * marks.images[chosen]
    points = np.vstack([colours, _PLACE_WEIGHT * marks.places[:, chosen], apart]).T
    return KDTree(points).query(points, min(_NEIGHBOURS, len(chosen)))[1].reshape(len(chosen), -1)


def spread_strokes(marks: TrainingSet, rng: np.random.Generator) -> TrainingSet:
    """The unmarked pixels that were drawn get classes, and together as much weight as the marks."""
    between = np.flatnonzero(marks.classes == UNMARKED)
    if not len(between):
        return marks
    # A fit with little context errs inside things, and one with much errs along their outlines.
    recipes = [
        Recipe(min(octaves, marks.bank.octaves), _JITTER) for octaves in (_FEW_OCTAVES, marks.bank.octaves)
    ]
    near, far = (
        marks.memberships(marks.fit(recipe, _STEPS, False, rng), recipe, between) for recipe in recipes
    )
    classes, weights = marks.classes.copy(), marks.weights.copy()
    classes[between] = (near + far)[:, _neighbours(marks, between)].sum(axis=2).argmax(axis=0)
    weights[between] = marks.weights.sum() / len(between)
    return replace(marks, classes=classes, weights=weights).with_scores()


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


def check_classes(numbers: Sequence[int], names: Mapping[int, str | None]) -> None:
    if len(numbers) < 2:
        found = f"only one class ({names.get(numbers[0]) or numbers[0]})" if numbers else "no marked pixel"
        raise AcsfcmError(
            f"The examples have {found}. Mark at least two classes: what you want, and the background."
        )
    if len(numbers) > MAX_TAUGHT_CLASSES:
        raise AcsfcmError(
            f"The examples have {len(numbers)} classes, and at most {MAX_TAUGHT_CLASSES} can be learned. "
            "If each object has a number of its own, give all objects of one kind the same number."
        )


def _short(values: Floats) -> Floats:
    """To six digits, so that the saved model is short and is exactly what was used."""
    return np.reshape([float(f"{value:.6g}") for value in values.flat], values.shape)


def _appearances(marked: Planes, drawn: Planes, bank: FilterBank, rng: np.random.Generator) -> Appearances:
    """Typical colours and textures, both close by and at the widest scale.

    Only what was marked is familiar, since an example may hold things that nobody has named. All the pixels
    drawn tell how much a feature varies, which strokes alone would understate.
    """
    close, per_octave = (
        len(replace(bank, octaves=min(bank.octaves, _CLOSE_OCTAVES)).names),
        bank.colour_count + 2,
    )
    count = len(bank.names)
    features = sorted({*range(close - per_octave, close), *range(count - per_octave + 1, count)})
    points, is_colour = marked[features], bank.bands_of_features[features] >= 0
    variances = drawn[features].var(axis=1, dtype=np.float64)
    if bank.color == "rgb":
        variances[is_colour] = variances[is_colour].mean()
    scales = np.where(is_colour, 1, _TEXTURE_WEIGHT) / np.sqrt(variances + _LEAST_SPREAD**2)
    sample = Sample.of(points * scales[:, None])
    centres = spread_starts(sample, _APPEARANCES, 1, rng)[0]
    usual = math.sqrt(np.quantile(assign(sample.points, centres, costs=True).costs, _USUAL_SHARE))
    unit = _STRANGE_BEYOND * max(usual, _LEAST_USUAL_DISTANCE)
    return Appearances(tuple(features), _short(scales / unit), _short(centres / scales))


@one_blas_thread()
def fit_examples(
    samples: Sequence[MarkSample],
    names: Mapping[int, str | None],
    settings: Settings,
    quick: bool = False,
    recipe: Recipe | None = None,
) -> Model:
    """`names` are by the examples' own numbers.

    A `quick` fit is rougher and has no scores. It takes the `recipe` of an earlier model, or else a guess.
    """
    marks, rng = TrainingSet.of(samples), np.random.default_rng(settings.seed)
    check_classes(marks.ids, names)
    ids = dict(enumerate(marks.ids, start=1))
    notes: tuple[str, ...] = ()
    if not quick:
        validation = CrossValidation(marks, settings.seed)
        recipe = validation.best_recipe()
        titles = [names.get(number) or f"label {label} (marked {number})" for label, number in ids.items()]
        notes = validation.report(recipe, titles)
    recipe = recipe or first_guess(marks.bank)
    marks, bank = marks.with_scores(), replace(marks.bank, octaves=recipe.octaves)
    marked = marks.points(recipe, marks.draw(_JUDGED_POINTS, rng))
    if not quick:
        marks = spread_strokes(marks, rng)
    found = marks.fit(recipe, TRIAL_STEPS if quick else FULL_STEPS, not quick, rng)
    projection = Projection(*map(_short, astuple(found.projection)))
    centres = _short(found.centres)

    points, labels = marks.points(recipe, marks.draw(_JUDGED_POINTS, rng)), tuple((found.owners + 1).tolist())
    classifier = TaughtClassifier(
        centres,
        labels,
        {label: name for label, number in ids.items() if (name := names.get(number))},
        M,
        np.ones(centres.shape[1]),
        example_ids=ids,
        projection=projection,
        appearances=_appearances(marked, points, bank, rng),
        recipe=recipe,
        least_certainty=0.0,
        notes=notes,
    )
    certainty = float(classifier.assign(points, "largest").memberships.mean())
    least_certainty = certainty - _UNFAMILIAR_DOUBT * (certainty - 1 / len(marks.ids))
    features = replace(bank, shading=bool(settings.shading), deep=marks.readout)
    return Model(features, replace(classifier, least_certainty=round(least_certainty, 4)))
