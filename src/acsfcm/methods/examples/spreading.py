"""Give classes to the pixels between strokes.

Strokes keep away from outlines, so alone they do not show what one looks like. Within their own image they
tell the other pixels well enough for those to be learned from too (self-training: Scudder, 1965).
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.methods.examples.sampling import UNMARKED
from acsfcm.methods.examples.training import TrainingSet
from acsfcm.methods.teaching import Recipe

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
