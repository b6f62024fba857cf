"""From the pixels drawn from marks to a model, with scores by cross-validation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.core.threads import one_blas_thread
from acsfcm.engine.fcm import Floats, Sample
from acsfcm.engine.seeding import spread_starts
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.methods.classifier import Appearances, Projection, TaughtClassifier, mean_certainty
from acsfcm.methods.model import Model
from acsfcm.methods.taught.sampling import MarkSample
from acsfcm.methods.taught.training import FULL_STEPS, TRIAL_STEPS, M, TrainingSet

MAX_TAUGHT_CLASSES = 255
_FOLDS = 3
_OFTEN_CONFUSED, _MOSTLY_CONFUSED = 0.1, 0.5  # swapped pixels, as a share of those and the right ones

# What is strange. These were fitted to tell eight public sets from one another.
_APPEARANCES = 20
_CLOSE, _CLOSE_WEIGHT = 4, 0.6  # pixels; the weight of their colour
_WIDE_WEIGHT, _EXTREME_WEIGHT = 0.7, 1.4  # of colour and roughness, and of extremes, at the widest scale
_WITHOUT_LIGHT = 1.5  # for the levels of other images than photos, which no change of light excuses
_LEAST_SPREAD, _LEAST_ROUGHNESS = 0.09, 0.015  # however alike the examples are
_JUDGED_POINTS = 2048
_UNFAMILIAR_DOUBT = 0.2  # of the way from the examples' certainty to none


def _folds(marks: TrainingSet) -> tuple[NDArray[np.intp], bool]:
    """The fold of each pixel, and whether whole images are left out for every class."""
    folds, by_image = marks.images % _FOLDS, True
    for index in range(len(marks.ids)):
        if np.ptp(folds[marks.classes == index]) == 0:
            by_image = False
            for kind in (False, True):  # pixels are in the order of the rows, so folds are stretches of marks
                members = np.flatnonzero((marks.classes == index) & (marks.is_spliced == kind))
                folds[members] = np.arange(len(members)) * _FOLDS // max(len(members), 1)
    return folds, by_image


def _report(marks: TrainingSet, names: Sequence[str]) -> tuple[str, ...]:
    """Sentences on how well each class is recognised where it was left out of the fit, by class number."""
    (folds, by_image), count = _folds(marks), len(marks.ids)
    confusion = np.zeros((count, count))
    for fold in range(_FOLDS):
        tested, weights = np.flatnonzero((folds == fold) & ~marks.is_spliced), marks.weights * (folds != fold)
        if len(tested) and weights.any():
            rest = replace(marks, weights=weights).with_scores()
            found = rest.memberships(rest.fit(TRIAL_STEPS), tested).argmax(axis=0)
            np.add.at(confusion, (marks.classes[tested], found), marks.weights[tested])
    if not confusion.any():
        return ()
    confusion = confusion[np.ix_(np.argsort(marks.ids), np.argsort(marks.ids))]
    hits, marked = confusion.diagonal(), confusion.sum(axis=1)
    ious = hits / (confusion.sum(axis=0) + marked - hits).clip(1e-9)
    scores = ", ".join(f"{name} {iou:.2f}" for name, iou in zip(names, ious, strict=True))
    notes = [f"IoU on {'images' if by_image else 'marks'} left out of the fit, where 1 is perfect: {scores}."]
    # Against the smaller class, which a large one would otherwise hide.
    swaps = confusion + confusion.T
    swapped = np.triu(swaps / (swaps + np.minimum(hits, hits[:, None])).clip(1e-9), 1)
    first, second = np.unravel_index(swapped.argmax(), swapped.shape)
    if swapped.max() >= _OFTEN_CONFUSED:
        notes.append(f"Most often confused: {names[first]} and {names[second]}.")
    if swapped.max() >= _MOSTLY_CONFUSED and marks.bank.dimensions == 2 and not marks.patches:
        notes[-1] += " Colour and texture hardly part them: try --deep, which also sees shapes."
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


def _appearances(marked: Planes, bank: FilterBank) -> Appearances:
    """Typical colours close by, and typical colours, roughness and extremes at the widest scale."""
    scales, variances = {}, marked.var(axis=1, dtype=np.float64)
    for index, (name, reach, band) in enumerate(bank.layout):
        if reach == bank.halo and name.startswith("roughness"):
            scales[index] = _WIDE_WEIGHT / math.hypot(variances[index] ** 0.5, _LEAST_ROUGHNESS)
        elif band is not None and (reach == bank.halo or (reach == _CLOSE and band >= 0)):
            weight = _EXTREME_WEIGHT if band < 0 else _WIDE_WEIGHT if reach == bank.halo else _CLOSE_WEIGHT
            colours = variances[: bank.colour_count]
            spread = (colours.mean() if band < 0 or bank.color == "rgb" else colours[band]) ** 0.5
            weight *= 1 if bank.color == "rgb" else _WITHOUT_LIGHT
            scales[index] = weight / math.hypot(spread, _LEAST_SPREAD)
    factors = np.array(list(scales.values()))
    sample = Sample.of(marked[list(scales)] * factors[:, None])
    centres = spread_starts(sample, _APPEARANCES, 1, np.random.default_rng(0))[0]
    return Appearances(tuple(scales), _short(factors), _short(centres / factors))


@one_blas_thread()
def fit_examples(
    samples: Sequence[MarkSample], names: Mapping[int, str | None], settings: Settings, quick: bool = False
) -> Model:
    """`names` are by the examples' own numbers. A `quick` fit is rougher, and has no scores."""
    marks = TrainingSet.of(samples)
    check_classes(marks.ids, names)
    ids = dict(enumerate(sorted(marks.ids), start=1))
    titles = [names.get(number) or f"label {label} (marked {number})" for label, number in ids.items()]
    notes = () if quick else _report(marks, titles)
    if marks.bank.is_scale_free:
        notes += ("The examples differ in brightness, so each image's is matched to theirs first.",)
    marks = marks.with_scores()
    found = marks.fit(TRIAL_STEPS) if quick else marks.fit(FULL_STEPS, settings.seed)
    labels = np.searchsorted(sorted(marks.ids), marks.ids)[found.owners] + 1
    order, judged = labels.argsort(kind="stable"), marks.points(marks.draw(_JUDGED_POINTS))
    classifier = TaughtClassifier(
        _short(found.centres[order]),
        tuple(labels[order].tolist()),
        {label: name for label, number in ids.items() if (name := names.get(number))},
        M,
        np.ones(found.centres.shape[1]),
        example_ids=ids,
        projection=Projection(*map(_short, astuple(found.projection))),
        appearances=_appearances(judged, marks.bank),
        least_certainty=0.0,
        notes=notes,
    )
    own, _, (largest,) = classifier.assign(judged, "largest")
    certainty = mean_certainty(np.bincount(own, largest), np.bincount(own))
    least_certainty = certainty - _UNFAMILIAR_DOUBT * (certainty - 1 / len(ids))
    features = replace(marks.bank, shading=bool(settings.shading), deep=marks.readout)
    return Model(features, replace(classifier, least_certainty=round(least_certainty, 4)))
