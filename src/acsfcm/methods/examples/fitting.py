"""From the pixels drawn from marks to a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace

import numpy as np

from acsfcm.blas import one_blas_thread
from acsfcm.engine.fcm import Floats, Sample, assign
from acsfcm.engine.seeding import spread_starts
from acsfcm.errors import AcsfcmError
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.methods.examples.prototypes import M
from acsfcm.methods.examples.sampling import MarkSample
from acsfcm.methods.examples.spreading import spread_strokes
from acsfcm.methods.examples.training import FULL_STEPS, TRIAL_STEPS, TrainingSet
from acsfcm.methods.examples.validation import CrossValidation, first_guess
from acsfcm.methods.model import Model
from acsfcm.methods.teaching import Appearances, Projection, Recipe, Teaching
from acsfcm.settings import Settings

MAX_TAUGHT_CLASSES = 255
_APPEARANCES = 12
_CLOSE_OCTAVES = 2
_TEXTURE_WEIGHT = 0.5  # against colour, in judging what is strange
_LEAST_SPREAD = 0.002  # of the range of values; a drawing's features may not vary at all
_USUAL_SHARE, _STRANGE_BEYOND = 0.9, 1.2  # strangeness starts at this multiple of that quantile of distances
_LEAST_USUAL_DISTANCE = 1.0
_JUDGED_POINTS = 2048
_UNFAMILIAR_DOUBT = 0.15  # of the way from the examples' certainty to none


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
    taught = Teaching(ids, projection, _appearances(marked, points, bank, rng), recipe, 0.0, notes)
    certainty = float(taught.assign(points, centres, labels, M, "largest").memberships.mean())
    least_certainty = certainty - _UNFAMILIAR_DOUBT * (certainty - 1 / len(marks.ids))
    return Model(
        bank,
        centres,
        labels,
        {label: name for label, number in ids.items() if (name := names.get(number))},
        M,
        np.ones(centres.shape[1]),
        marks.readout,
        bool(settings.shading),
        replace(taught, least_certainty=round(least_certainty, 4)),
    )
