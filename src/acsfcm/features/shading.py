"""Shading: a smooth gain on every band, from uneven light or a bias field, estimated from a sample.

Up to three fields are tried:

1. A polynomial that explains the small differences between nearby places, and ignores the large ones,
   which are edges (after Zheng and Gee, CVPR 2010).
2. The same polynomial, fitted in turn with fuzzy classes whose shares may vary from place to place (after
   Wells et al., IEEE TMI 1996).
3. For small things on one ground, such as print on paper, a finer field that follows the ground into shadows.

A field that soaks up real things makes the brightness more uniform too, so uniformity alone cannot judge
them. A field must also keep the classes apart, and leave no outlines where it is steep.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from acsfcm.core.image import Frame, Image
from acsfcm.core.jit import ConstU8x2, F32x1, F32x2, U8x2, exact_kernel
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans
from acsfcm.features.levels import full_scale
from acsfcm.features.sampling import scattered

_BLOCK_PIXELS = 1 << 19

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
# Fitted on drawn scenes, pages, micrographs and MRI, in even and uneven light. All are in nats.
_SEPARATION_WEIGHT, _LEAST_GAIN = 1.5, {2: 0.15, 3: 0.08}
_SHADOW_GAIN, _PRINT_SEPARATION = 0.5, 0.75
_MOST_GAIN = 16


@exact_kernel
def _scale_bytes(values: ConstU8x2, above: F32x1, below: F32x1, shares: F32x1, out: U8x2) -> None:
    """Multiply each row by gains that lie its share of the way from `above` to `below`."""
    for row in range(len(values)):
        source, target, share = values[row], out[row], shares[row]
        for i in range(len(source)):
            gain = above[i] + share * (below[i] - above[i])
            target[i] = np.int32(min(np.float32(source[i]) * gain + np.float32(0.5), np.float32(255)))


def _between_cells(first: int, count: int, length: int, cells: int) -> tuple[NDArray[np.intp], F32x1]:
    """For pixels along an axis: the cell centre before each, and its share of the way to the next."""
    place = (np.arange(first, first + count) + 0.5) * (cells / length) - 0.5
    before = np.floor(place).astype(np.intp).clip(0, cells - 2)
    return before, (place - before).astype(np.float32)


def cells_of(places: NDArray[Any], grid: tuple[int, ...]) -> NDArray[np.intp]:
    """The flat index of the grid's cell under each of (axes, count) places, which run from 0 to 1."""
    return np.ravel_multi_index(tuple((places * np.array(grid)[:, None]).astype(np.intp)), grid, mode="clip")


@dataclass(frozen=True, eq=False)
class ShadingField:
    gains: NDArray[np.float32]
    """What evens the light, at the centres of a grid of cells over the whole image; two or more a side."""

    def at(self, places: NDArray[np.float32]) -> NDArray[np.float32]:
        """The gain of the cell under each of (axes, count) places, which run from 0 to 1."""
        return self.gains.ravel()[cells_of(places, self.gains.shape)]

    def evened(self, image: Image, frame: Frame, threads: int | None = 1) -> Image:
        """The page, tile or volume as it would be in even light, in its own number type."""
        if (self.gains == 1).all():
            return image
        gains, pixels = self.gains, np.empty_like(image.pixels)
        axes = list(map(_between_cells, frame.origin, image.shape, frame.shape, gains.shape))
        before, shares = axes[-1]
        gains = (gains[..., before] + shares * (gains[..., before + 1] - gains[..., before])).repeat(
            image.bands, -1
        )
        if not image.is_stack:
            _scale_page(image.pixels, gains, *axes[0], pixels, threads)
            return replace(image, pixels=pixels)
        for page, (cell, share) in enumerate(zip(*axes[0], strict=True)):
            lines = gains[cell] + share * (gains[cell + 1] - gains[cell])
            _scale_page(image.pixels[page], lines, *axes[1], pixels[page], 1)
        return replace(image, pixels=pixels)


def _scale_page(
    page: NDArray[Any],
    lines: F32x2,
    before: NDArray[np.intp],
    shares: F32x1,
    out: NDArray[Any],
    threads: int | None,
) -> None:
    """`lines` has the gains along each row of cells, for every value of a row of the page."""
    values, target = page.reshape(len(page), -1), out.reshape(len(page), -1)
    lines = np.ascontiguousarray(lines)

    def scale(rows: slice) -> None:
        cells = before[rows]
        for cell in np.unique(cells):
            run = slice(*(rows.start + np.searchsorted(cells, [cell, cell + 1])))
            if page.dtype == np.uint8:
                _scale_bytes(values[run], lines[cell], lines[cell + 1], shares[run], target[run])
                continue
            scaled = values[run] * (lines[cell] + shares[run, None] * (lines[cell + 1] - lines[cell]))
            if page.dtype.kind != "u":  # a negative value is no light, and a gain would make it an outlier
                np.copyto(scaled, values[run], where=values[run] < 0)
            if page.dtype.kind != "f":
                scaled = scaled.round().clip(np.iinfo(page.dtype).min, np.iinfo(page.dtype).max)
            target[run] = scaled

    map_threads(scale, spans(len(page), math.ceil(_BLOCK_PIXELS / page.shape[1])), threads)


class LightSample(NamedTuple):
    """Squares or cubes of side 3 around the points of a lattice. NaN marks pixels that are not at hand."""

    centres: NDArray[np.intp]
    """Flat indices into the whole image."""
    brightness: NDArray[np.float32]
    """(count, pixels): the mean of the bands."""
    values: NDArray[np.float32]
    """(count, bands): the pixels at the centres."""

    @classmethod
    def joined(cls, parts: Sequence["LightSample"]) -> "LightSample":
        """Those with a valid centre, in order. Squares that straddle tiles are put together again."""
        centres, brightness, values = map(np.concatenate, zip(*parts, strict=True))
        if len(parts) > 1:
            order = np.argsort(centres)
            centres, starts = np.unique(centres[order], return_index=True)
            brightness, values = (np.fmax.reduceat(part[order], starts) for part in (brightness, values))
        return cls(
            *(part.compress(~np.isnan(values[:, 0]), axis=0) for part in (centres, brightness, values))
        )


def draw_light(tile: Image, frame: Frame, points: int) -> list[LightSample]:
    """The tile's part of a lattice of about so many points over the whole image, however that is cut."""
    spacing = (math.prod(frame.shape) / points) ** (1 / len(frame.shape))
    lines, reaches = [], [int(whole > 2) for whole in frame.shape]
    for first, length, whole, reach in zip(frame.origin, tile.shape, frame.shape, reaches, strict=True):
        line = np.unique(scattered(whole - 2 * reach, math.ceil(whole / spacing))) + reach - first
        lines.append(line[(line >= -reach) & (line < length + reach)])
    valid = np.broadcast_to(True, tile.shape) if tile.valid is None else tile.valid
    nearest = np.ix_(*(line.clip(0, length - 1) for line, length in zip(lines, tile.shape, strict=True)))
    centres = [line[kept] for line, kept in zip(lines, np.nonzero(valid[nearest]), strict=True)]
    steps = np.ix_(*(np.arange(-reach, reach + 1) for reach in reaches))
    flat, is_valid = np.zeros((), np.intp), np.ones((), bool)
    for centre, step, length in zip(centres, steps, tile.shape, strict=True):
        index = centre + step[..., None]
        flat = flat * length + index.clip(0, length - 1)
        is_valid = is_valid & ((index >= 0) & (index < length))
    around = tile.pixels.reshape(-1, tile.bands).take(flat, axis=0).astype(np.float32, copy=False)
    around[~(is_valid if tile.valid is None else is_valid & tile.valid.ravel()[flat])] = np.nan
    around = around.reshape(3 ** sum(reaches), -1, tile.bands)
    brightness = reduce(np.add, around.T) / np.float32(tile.bands)
    in_whole = np.ravel_multi_index(tuple(map(np.add, centres, frame.origin)), frame.shape)
    return [LightSample(in_whole, brightness, around[len(around) // 2].copy())]


def places_of(centres: NDArray[np.intp], frame: Frame) -> NDArray[np.float32]:
    """(axes, count), from 0 to 1 across the whole image."""
    indices = np.array(np.unravel_index(centres, frame.shape))
    return ((indices + 0.5) / np.array(frame.shape)[:, None]).astype(np.float32)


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
        likelihoods = np.square(np.square(nearness)) * np.sqrt(nearness) / np.sqrt(variances)
        memberships = shares.take(blocks, axis=1) * likelihoods + 1e-30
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


def _entropy(logs: Floats, noise: float, weights: Floats | None = None) -> float:
    """Of the log brightness: low when it gathers in a few narrow classes."""
    step = max(noise, _LEAST_SPREAD)
    counts = np.convolve(np.bincount(((logs - logs.min()) / step).astype(np.intp), weights), [1, 4, 6, 4, 1])
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _separations(brightness: Floats) -> tuple[float, float]:
    """Log of the whole spread over that within the best two classes, and the best three (Otsu, 1979)."""
    low, high = np.quantile(brightness, [0.002, 0.998])
    bins = ((brightness.clip(low, high) - low) * (127.9 / (high - low + 1e-30))).astype(np.intp)
    counts = np.bincount(bins, minlength=128)
    gaps = np.arange(128) - bins.mean()
    below, sums = (np.append(0, np.cumsum(part)) for part in (counts, counts * gaps))
    sizes = below - below[:, None]
    between = (sizes > 0) * np.square(sums - sums[:, None]) / sizes.clip(1)  # of a class from bin to bin
    two = (between[0, :, None] + between).max(axis=0)
    explained = np.array([two[-1], (two + between[:, -1]).max()]) / (counts @ np.square(gaps) + 1e-30)
    return tuple(-0.5 * np.log(1.0001 - explained))


def _follows_a_shadow(
    logs: Floats, pixels: Floats, noise: float, cells: NDArray[np.intp], fine: Floats, smooth: Floats
) -> bool:
    """Whether the fine field beats the smooth one just where it is steep, and leaves distinct print.

    One that has soaked up a thing leaves the thing's outline there.
    """
    steepness = np.square(np.gradient(fine)).sum(axis=0).ravel()[cells] + 1e-18
    before, after = (logs - field.ravel()[cells] for field in (smooth, fine))
    gain = _entropy(before, noise, steepness) - _entropy(after, noise, steepness)
    return gain > _SHADOW_GAIN and _separations(pixels / np.exp(fine.ravel()[cells]))[0] > _PRINT_SEPARATION


def _log_field(places: Floats, logs: Floats, pixels: Floats, noise: float, frame: Frame) -> Floats:
    """`pixels` is the brightness of single pixels, which is what classes must tell apart."""
    grid = _grid(frame, _CELLS[len(places)])
    cells, basis = cells_of(places, grid), _polynomials(grid, _DEGREES[len(grid)])
    few = scattered(len(logs), _POLYNOMIAL_SAMPLES[len(grid)])
    terms, blocks = basis.take(cells[few], axis=1), cells_of(places[:, few], _grid(frame, _SHARE_BLOCKS))
    coefficients = _field_from_pairs(logs[few], terms, _nearby_pairs(places[:, few], frame), noise)
    rough = (coefficients @ basis).reshape(grid)
    smooth = np.zeros_like(rough)

    def merit(field: Floats) -> float:
        light = field.ravel()[cells]
        return _SEPARATION_WEIGHT * sum(_separations(pixels / np.exp(light))) - _entropy(logs - light, noise)

    even, by_pairs = merit(smooth), merit(rough)
    # Classes can bend a field around a large thing, so they do not refine one that is already a loss.
    if by_pairs > even - 0.01:
        refined = (_field_with_classes(logs[few], terms, blocks, coefficients) @ basis).reshape(grid)
        with_classes = merit(refined)
        if max(by_pairs, with_classes) > even + _LEAST_GAIN[len(grid)]:
            smooth = refined if with_classes > by_pairs - 0.03 else rough
    if len(grid) == 3:
        return smooth
    fine = _following_the_ground(logs, cells, rough)
    return fine if _follows_a_shadow(logs, pixels, noise, cells, fine, smooth) else smooth


def estimate_shading(sample: LightSample, like: Image, frame: Frame) -> ShadingField:
    """The field that brings every place to the light of the best-lit ones; flat if the light seems even."""
    # A median ignores stray pixels, and does not turn an edge into a slope, as a mean would.
    ordered, size = np.sort(sample.brightness, axis=1), sample.brightness.shape[1]
    medians = ordered[:, size // 2]
    # Black and clipped places say nothing of the light. NaN sorts last.
    darkest, brightest = (1, full_scale(like) or np.inf) if like.pixels.dtype.kind != "f" else (0, np.inf)
    usable = np.flatnonzero((medians > darkest) & (medians < 0.995 * brightest) & ~np.isnan(ordered[:, -1]))
    if len(usable) < FEWEST_SAMPLES:
        return ShadingField(np.ones((2,) * len(frame.shape), np.float32))
    places, medians = places_of(sample.centres[usable], frame), medians[usable]
    noise = float(np.median((ordered[usable[::16]] / medians[::16, None]).std(axis=1))) / size**0.5
    # Between its neighbourhood's quartiles, a thin stroke stays and a stray pixel goes.
    pixels = sample.brightness[:, size // 2].clip(ordered[:, size // 4], ordered[:, -1 - size // 4])[usable]
    field = _log_field(places, np.log(medians), pixels, noise, frame)
    seen = field.ravel()[cells_of(places, field.shape)]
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
        and _follows_a_shadow(logs, np.exp(logs), 0, cells, fine, 0 * smooth)
        and explains_the_classes(fine, 3 * _PLAIN_GAIN)
    )
