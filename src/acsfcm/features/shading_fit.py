"""Estimate an image's shading from a sample of its brightness.

A free field would soak up real structure, so it is fitted in stages, and each is kept only if it makes the
brightness plainly more uniform within classes:

1. A polynomial that explains the small differences between nearby places, and ignores the large ones,
   which are edges (after Zheng and Gee, CVPR 2010).
2. The same polynomial, fitted in turn with fuzzy classes whose shares may vary from place to place (after
   Wells et al., IEEE TMI 1996).
3. For small things on one ground, such as print on paper, a finer field that follows the ground into shadows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from acsfcm.features.frame import Frame
from acsfcm.features.levels import full_scale
from acsfcm.features.sampling import neighbourhoods, scattered
from acsfcm.features.shading import ShadingField, cells_of
from acsfcm.image import Image

Floats = NDArray[np.floating[Any]]

LIGHT_SAMPLES = 1 << 15
FEWEST_SAMPLES = 200
_CELLS = {2: 96, 3: 20}  # along the longest side, by the number of dimensions
_POLYNOMIAL_SAMPLES = {2: 5000, 3: 1 << 15}
_GLANCE_PIXELS, _PLAIN_GAIN = 2000, 0.45  # to tell whether classes plainly follow the light
_DEGREES = {2: 4, 3: 3}
_TAILS = 8  # degrees of freedom of a class's t distribution, whose density has the power 4.5
_LEAST_SPREAD = 0.01  # in log brightness
_PAIR_BLOCKS, _SHARE_BLOCKS = 10, 6  # along the longest side
_SAME_SURFACE = 0.02  # a difference in log brightness that is no edge
_DEEPEST_SHADOW = 0.7  # in log brightness; the ground is not followed over a higher step
# The fall in entropy that a field must bring. Evenly lit pictures and volumes gained up to 0.14 and 0.04.
_LEAST_GAIN = {2: 0.15, 3: 0.07}
_MOST_GAIN = 16


@dataclass(frozen=True)
class LightSample:
    places: NDArray[np.float32]
    """(axes, count), from 0 to 1 across the whole image."""
    values: NDArray[Any]
    """(count, bands): the pixels there."""
    brightness: NDArray[np.float32]
    """The mean around each."""
    noise: NDArray[np.float32]
    """Of some of those means, as a share of them."""
    weight: float


def draw_light(image: Image, frame: Frame, budget: int) -> list[LightSample]:
    """Black and clipped places are left out: they say nothing of the light."""
    indices, around, weight = neighbourhoods(image, budget)
    count, size, bands = around.shape
    if not count:
        return []
    brightness = (
        around.reshape(count, -1).astype(np.float32) @ np.ones(size * bands, np.float32) / (size * bands)
    )
    darkest, brightest = (1, full_scale(image) or np.inf) if image.pixels.dtype.kind != "f" else (0, np.inf)
    usable = (brightness > darkest) & (brightness < 0.995 * brightest)
    few = np.flatnonzero(usable)[::16]
    noise = (around[few].mean(axis=2, dtype=np.float32) / brightness[few, None]).std(axis=1) / size**0.5
    places = (indices.compress(usable, axis=1) + np.array(frame.origin)[:, None] + 0.5) / np.array(
        frame.shape
    )[:, None]
    values = around[:, size // 2].compress(usable, axis=0)
    return [LightSample(places.astype(np.float32), values, brightness[usable], noise, weight)]


def _grid(frame: Frame, cells: float) -> tuple[int, ...]:
    sides = np.multiply(frame.shape, frame.steps)
    return tuple(max(round(cells * side / sides.max()), 2) for side in sides)


@lru_cache(maxsize=4)
def _polynomials(grid: tuple[int, ...], degree: int) -> Floats:
    """(terms, cells): Legendre polynomials up to a total degree, the constant first."""
    along = [legvander((np.arange(cells) + 0.5) * 2 / cells - 1, min(degree, cells - 1)).T for cells in grid]
    terms = [
        reduce(np.multiply.outer, [axis[power] for axis, power in zip(along, powers, strict=True)]).ravel()
        for powers in product(*(range(len(axis)) for axis in along))
        if sum(powers) <= degree
    ]
    return np.array(terms, np.float32)


def _solved(terms: Floats, weights: Floats, weighted_values: Floats) -> Floats:
    """Weighted least squares, with a little damping for terms that the data leave open."""
    normal = ((terms * weights) @ terms.T).astype(np.float64)
    normal += np.eye(len(terms)) * (1e-4 * np.trace(normal) / len(terms) + 1e-12)
    return np.linalg.solve(normal, terms @ weighted_values).astype(np.float32)


def _nearby_pairs(places: Floats, frame: Frame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Samples that share a block, in two grids of blocks that overlap by half."""
    grid, rng, pairs = np.array(_grid(frame, _PAIR_BLOCKS)), np.random.default_rng(0), []
    for shift in (0, 0.5):
        blocks = cells_of((places * grid[:, None] + shift) / (grid[:, None] + 1), tuple(grid + 1))
        shuffled = rng.permutation(len(blocks))
        order = shuffled[np.argsort(blocks[shuffled].astype(np.uint16), kind="stable")]
        pairs.append(np.array([order[:-1], order[1:]])[:, np.diff(blocks[order]) == 0])
    return tuple(np.hstack(pairs))


def _field_from_pairs(logs: Floats, terms: Floats, pairs: Any, noise: float) -> Floats:
    """Coefficients. The tolerance starts wide, to take in steep fields."""
    first, second = pairs
    differences, changes = logs[first] - logs[second], terms.take(first, axis=1) - terms.take(second, axis=1)
    coefficients = np.zeros(len(terms), np.float32)
    for step in range(8):
        tolerance = max(_SAME_SURFACE, noise) * max(3 - step, 1)
        left = differences - coefficients @ changes
        weights = np.square(1 / (1 + np.square(left / np.float32(tolerance))))
        coefficients += 1.7 * _solved(changes, weights, weights * left)
    return coefficients


def _field_with_classes(logs: Floats, terms: Floats, blocks: NDArray[np.intp], start: Floats) -> Floats:
    """Coefficients. Three classes settle first, in the steps below zero, and then the field moves too."""
    coefficients, evened = start.copy(), logs - start @ terms
    centres = np.quantile(evened, [0.04, 0.4, 0.85]).astype(np.float32)[:, None]
    variances = np.full_like(centres, max(evened.var() / 9, _LEAST_SPREAD**2))
    shares = np.ones((3, blocks.max() + 1), np.float32)
    for step in range(-6, 12):
        gaps = evened - centres
        nearness = 1 / (1 + gaps * gaps / (_TAILS * variances))
        memberships = (
            shares.take(blocks, axis=1)
            / np.sqrt(variances)
            * np.square(np.square(nearness))
            * np.sqrt(nearness)
            + 1e-30
        )
        memberships /= memberships.sum(axis=0)
        pulls, sizes = memberships * nearness, memberships.sum(axis=1, keepdims=True)
        centres = (pulls @ evened / (pulls.sum(axis=1) + 1e-20))[:, None]
        variances = np.maximum(
            (pulls * gaps * gaps).sum(axis=1, keepdims=True) * (1 + 1 / _TAILS) / sizes, _LEAST_SPREAD**2
        )
        # With fixed shares, the field would bend to give every place the same mix of classes.
        local = np.array([np.bincount(blocks, row) for row in memberships], np.float32)
        shares = local * (step > -3) + 2 * sizes / sizes.sum()
        if step >= 0:
            coefficients += 1.5 * _solved(terms, pulls.sum(axis=0), (pulls * (evened - centres)).sum(axis=0))
            evened = logs - coefficients @ terms
    return coefficients


@lru_cache(maxsize=32)
def _gaussian(cells: int, width: float) -> Floats:
    gaps = np.subtract.outer(np.arange(cells), np.arange(cells)) / width
    return (np.exp(-0.5 * np.square(gaps).clip(max=60)) / width).astype(np.float32)


def _blurred(plane: NDArray[Any], width: float) -> Floats:
    """By a Gaussian of this many cells, with nothing outside the grid."""
    return _gaussian(len(plane), width) @ plane.astype(np.float32) @ _gaussian(plane.shape[1], width)


def _following_the_ground(logs: Floats, cells: NDArray[np.intp], start: Floats) -> Floats:
    """From coarse to fine, move the field to the most common brightness nearby."""
    field = start + np.median(logs - start.ravel()[cells])
    for width in (8, 4, 4, 2, 2, 2, 1.2, 1.2, 1.2, 0.8, 0.8):
        left = logs - field.ravel()[cells]
        tolerance = max(1.5 * float(np.median(np.abs(left[::32]))), 0.02 * width, 0.04)
        weights = 1 / (1 + np.square(left / tolerance))
        weights /= np.square(1 + np.square(np.square(left / _DEEPEST_SHADOW)))
        totals, sums = (
            _blurred(np.bincount(cells, part, field.size).reshape(field.shape), width)
            for part in (weights, weights * left)
        )
        field = field + 1.3 * sums / (totals + 0.002 * totals.mean())
    return field


def _entropy(logs: Floats, noise: float) -> float:
    """Of the log brightness: low when it gathers in a few narrow classes."""
    step = max(noise, _LEAST_SPREAD)
    counts = np.convolve(np.bincount(((logs - logs.min()) / step).astype(np.intp)), [1, 4, 6, 4, 1])
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _separability(logs: Floats) -> float:
    """The share of the brightness's variance that two classes explain (Otsu, 1979)."""
    ordered = np.sort(np.exp(logs.astype(np.float64)))
    ordered = ordered.clip(max=ordered[int(0.999 * len(ordered))])
    below, sums = np.arange(1, len(ordered)), np.cumsum(ordered - ordered.mean())[:-1]
    return float((sums * sums / (below * (len(ordered) - below))).max() / (ordered.var() + 1e-30))


def _leaves_print_on_a_ground(logs: Floats, cells: NDArray[np.intp], field: Floats) -> bool:
    """A field that has soaked up a large thing leaves only its outline, just where the field is steep."""
    left = logs - field.ravel()[cells]
    marks, slopes = np.abs(left), np.hypot(*np.gradient(field)).ravel()[cells]
    most = 2.6 if left.mean() < 0 else 1.7  # dark print lies under sharp shadows; bright things have haloes
    follows_the_slopes = (marks * slopes).mean() > most * marks.mean() * slopes.mean()
    return bool(np.mean(marks < 0.06) > 0.6 and _separability(left) > 0.78 and not follows_the_slopes)


def _log_field(
    places: Floats, logs: Floats, noise: float, frame: Frame, grid: tuple[int, ...]
) -> Floats | None:
    cells, basis = cells_of(places, grid), _polynomials(grid, _DEGREES[len(grid)])
    few = scattered(len(logs), _POLYNOMIAL_SAMPLES[len(grid)])
    terms, blocks = basis.take(cells[few], axis=1), cells_of(places[:, few], _grid(frame, _SHARE_BLOCKS))
    rough = _field_from_pairs(logs[few], terms, _nearby_pairs(places[:, few], frame), noise)
    refined = _field_with_classes(logs[few], terms, blocks, rough)
    fields = [(coefficients @ basis).reshape(grid) for coefficients in (refined, rough)]
    before, least = _entropy(logs, noise), _LEAST_GAIN[len(grid)]
    with_classes, by_pairs = (before - _entropy(logs - field.ravel()[cells], noise) for field in fields)
    best = fields[0] if with_classes > by_pairs - 0.03 else fields[1]
    if len(grid) == 2:
        fine = _following_the_ground(logs, cells, best)
        if before - _entropy(logs - fine.ravel()[cells], noise) > least and _leaves_print_on_a_ground(
            logs, cells, fine
        ):
            return fine
    # Classes can bend a field around a large thing, so the pairs, which know no classes, must see it too.
    return best if max(with_classes, by_pairs) > least and by_pairs > 0.8 * least else None


def estimate_shading(samples: Sequence[LightSample], frame: Frame) -> ShadingField:
    """The field that brings every place to the light of the best-lit ones; flat if the light seems even."""
    even = ShadingField(np.ones((2,) * len(frame.shape), np.float32))
    if sum(len(sample.values) for sample in samples) < FEWEST_SAMPLES:
        return even
    places = np.hstack([sample.places for sample in samples])
    logs = np.log(np.concatenate([sample.brightness for sample in samples]))
    noise = float(np.median(np.concatenate([sample.noise for sample in samples])))
    grid = _grid(frame, _CELLS[len(places)])
    if (field := _log_field(places, logs, noise, frame, grid)) is None:
        return even
    seen = field.ravel()[cells_of(places, grid)]
    gains = np.exp(np.quantile(seen, 0.9) - field.clip(seen.min() - 0.1, seen.max() + 0.1))
    return ShadingField(gains.clip(max=_MOST_GAIN).astype(np.float32))


def looks_shaded(page: Image, labels: NDArray[Any]) -> bool:
    """Whether a glance at a page finds a strong field of light, and its classes lie along that field."""
    step = max(round((labels.size / _GLANCE_PIXELS) ** 0.5), 1)
    every = np.s_[step // 2 :: step, step // 2 :: step]
    grid, labels = labels[every].shape, labels[every].ravel()
    brightness = page.pixels[every].mean(axis=-1, dtype=np.float32).ravel()
    usable = (labels > 0) & (brightness > 0)
    if usable.sum() < FEWEST_SAMPLES or min(grid) < 8:
        return False
    places = np.arange(len(labels)).reshape(grid)
    pairs = np.hstack(
        [[places[:-3].ravel(), places[3:].ravel()], [places[:, :-3].ravel(), places[:, 3:].ravel()]]
    )
    terms, logs = _polynomials(grid, 4), np.log(np.where(usable, brightness, 1))
    smooth = (_field_from_pairs(logs, terms, pairs[:, usable[pairs].all(axis=0)], 0) @ terms).reshape(grid)
    cells, labels, logs = np.flatnonzero(usable), labels[usable], logs[usable]

    def explains_the_classes(field: Floats, least_gain: float) -> bool:
        light = field.ravel()[cells] - field.ravel()[cells].mean()
        between_classes = (np.square(np.bincount(labels, light)) / np.bincount(labels).clip(1)).sum()
        if between_classes <= 0.3 * np.square(light).sum():
            return False
        return bool(_entropy(logs, 0) - _entropy(logs - light, 0) > least_gain)

    if explains_the_classes(smooth, _PLAIN_GAIN):
        return True
    fine = _following_the_ground(logs, cells, smooth)
    light = fine.ravel()[cells]
    is_ink, is_lit = logs < light - 0.3, light > light.mean()
    has_print_throughout = all(
        np.count_nonzero(is_ink & side) > 0.03 * side.sum() for side in (is_lit, ~is_lit)
    )
    return (
        has_print_throughout
        and _leaves_print_on_a_ground(logs, cells, fine)
        and explains_the_classes(fine, 3 * _PLAIN_GAIN)
    )
