"""Recognise flat artwork, such as a logo or a chart, and make a class of each of its inks.

Clustering weighs colours by their area, so it loses small accents, and blended edges pull its centres.
Here an ink is a colour that fills a patch somewhere, or that no blend of the others explains.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.grids import dilated
from acsfcm.core.image import Frame, Image
from acsfcm.core.settings import Settings
from acsfcm.features.colour import lightness
from acsfcm.features.levels import BYTES
from acsfcm.features.sampling import MOST_VALUES
from acsfcm.features.unmixing import MAX_INKS, InkExtractor, Inks, blend_of
from acsfcm.methods.classes.sampler import Sampler
from acsfcm.methods.classifier import Classifier
from acsfcm.methods.model import Model

_CLEAN, _COMPRESSED = 3.0, 16.0  # tolerances, as distances between 8-bit colours
_LEAST_FLAT = 0.5  # of the pixels
_LEAST_ON_INK = 0.7  # of an ink's flat pixels; a gradient has few on any one colour
_MOST_STRAY = 0.03  # of the pixels that are not the ground
_THIN_PIXELS, _THIN_MISS = 8, 18.0  # an ink without a patch needs this many, this far from any blend
_FIRST_TILES = 8  # these rule out a photo before all of it is read
_OTHER_FEATURES = ("bands", "color", "spatial", "smooth", "texture", "distance", "shading", "deep")


@dataclass(frozen=True)
class _TileInks:
    patches: list[Any]
    """The colours that fill an area. There are none unless the tile is flat artwork."""
    thin: list[Any]
    tolerance: float = _CLEAN
    has_gaps: bool = False
    """Left-out pixels are a ground, beside which a single ink makes a drawing."""
    weight: float = 1.0


def _differs(one: NDArray[np.uint8], other: NDArray[np.uint8], allowance: int) -> NDArray[np.bool_]:
    gaps = np.maximum(one, other) - np.minimum(one, other)
    return np.logical_or.reduce([gaps[..., band] > allowance for band in range(gaps.shape[-1])])


def _counted(pixels: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The distinct colours of (count, bands) pixels, the commonest first, and how often each occurs."""
    shifts = 8 * np.arange(pixels.shape[1], dtype=np.uint32)
    codes, counts = np.unique(
        sum(band << shift for band, shift in zip(pixels.T, shifts, strict=True)), return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    return (codes[order, None] >> shifts & 255).astype(np.float32), counts[order]


def _patch_inks(pixels: NDArray[np.uint8], valid: NDArray[np.bool_], tolerance: float) -> list[Any] | None:
    """The colours of flat patches; None if there are too many, or they run into each other."""
    allowance, reach, least = (0, 0, 1) if tolerance == _CLEAN else (3, 1, 6)
    is_edge = ~valid
    for lines, edges in ((pixels, is_edge), (pixels.swapaxes(0, 1), is_edge.T)):
        differs = _differs(lines[1:], lines[:-1], allowance)
        edges[1:] |= differs
        edges[:-1] |= differs
    colours, counts = _counted(pixels[~dilated(is_edge, reach)])
    inks: list[Any] = []
    while len(colours) and len(inks) <= MAX_INKS:
        distances = np.linalg.norm(colours - colours[0], axis=1)
        is_near = distances <= (2 if tolerance == _CLEAN else 1.5) * tolerance
        on_ink, near = counts[distances <= tolerance / 4].sum(), counts[is_near].sum()
        if on_ink < _LEAST_ON_INK * near and near > 0.02 * valid.sum():
            return None
        if near >= least:
            inks.append(colours[0])
        colours, counts = colours[~is_near], counts[~is_near]
    return inks if 0 < len(inks) <= MAX_INKS else None


def _thin_inks(pixels: NDArray[np.uint8], inks: list[Any], tolerance: float) -> list[Any]:
    """Of lines and dots too thin for a patch: in turn, the colour furthest from every blend so far."""
    colours, counts = _counted(pixels)
    if tolerance == _CLEAN:  # where an ink repeats exactly
        colours, counts = colours[counts >= _THIN_PIXELS], counts[counts >= _THIN_PIXELS]
    misses, found = np.full(len(colours), np.inf), list(inks)
    for index in range(MAX_INKS):
        if index == len(found):
            if counts.sum() < _THIN_PIXELS:
                break
            order = np.argsort(-misses, kind="stable")
            furthest = colours[order[np.searchsorted(np.cumsum(counts[order]), _THIN_PIXELS)]]
            is_near = np.linalg.norm(colours - furthest, axis=1) <= 2 * (tolerance - _CLEAN)
            found.append(
                np.average(colours[is_near], axis=0, weights=counts[is_near]).round().astype(np.float32)
            )
        for other in found[: index + 1]:
            misses = np.minimum(misses, blend_of(colours, found[index], other)[1])
        is_unexplained = misses > _THIN_MISS + 2 * tolerance
        colours, counts, misses = colours[is_unexplained], counts[is_unexplained], misses[is_unexplained]
    return found[len(inks) :]


def _is_evenly_inked(pixels: NDArray[np.uint8], valid: NDArray[np.bool_], inks: Inks) -> bool:
    """Whether, away from edges, all but the ground is its ink almost exactly. A photo's tones spread."""
    chosen, is_on_ink = replace(inks, tolerance=inks.tolerance / 4).nearest(pixels)
    is_interior = valid & (np.bitwise_count(dilated(np.left_shift(1, chosen, dtype=np.uint32), 2)) == 1)
    if valid.all():
        is_interior &= chosen != np.bincount(chosen.ravel()).argmax()
    return bool((is_on_ink & is_interior).sum() >= _LEAST_ON_INK * is_interior.sum())


def _as_inks(colours: list[Any], tolerance: float) -> Inks:
    dark_first = sorted(colours, key=lambda colour: lightness(colour, is_color=True))
    return Inks(tuple(tuple(map(int, colour)) for colour in dark_first), tolerance)


def _is_compressed(pixels: NDArray[np.uint8], inks: Inks) -> bool:
    """Compression leaves most inexact pixels close to an ink. Anti-aliasing spreads them evenly."""
    colours, counts = _counted(pixels)
    is_exact, is_close = (replace(inks, tolerance=near).nearest(colours)[1] for near in (0, _COMPRESSED))
    return counts[is_close & ~is_exact].sum() > 0.5 * counts[~is_exact].sum()


def _unexplained(pixels: NDArray[np.uint8], valid: NDArray[np.bool_], inks: Inks) -> NDArray[np.uint8]:
    """Pixels that are neither an ink nor, where inks meet, anything between those and the ground.

    Renderers let the ground through between shapes that abut, and some blend along a curve.
    """
    chosen, is_pure = inks.nearest(pixels)
    is_open = valid & ~is_pure
    nearby = dilated(np.left_shift(is_pure & valid, chosen, dtype=np.uint32), 2)[is_open]
    groups, group = np.unique(nearby | 1 << int(np.bincount(chosen[valid]).argmax()), return_inverse=True)
    is_member = (groups[:, None] >> np.arange(len(inks.colours)) & 1)[..., None] > 0
    low, high = np.where(is_member, inks.colours, 255).min(axis=1), (is_member * inks.colours).max(axis=1)
    # A white ground that was made transparent leaves a pale fringe.
    values, is_fringe = pixels[is_open], dilated(~valid, 2)[is_open]
    within = values.clip(low[group], np.where(is_fringe[:, None], 255, high[group]))
    is_between = (np.abs(values - within) <= inks.tolerance).all(axis=1)
    return values[~is_between | (np.bitwise_count(nearby) + is_fringe < 2)]


def _inks_within(pixels: NDArray[np.uint8], valid: NDArray[np.bool_], tolerance: float) -> _TileInks | None:
    colours = _patch_inks(pixels, valid, tolerance)
    if colours is None:
        return None
    inks = _as_inks(colours, tolerance)
    if not _is_evenly_inked(pixels, valid, inks):
        return None
    if _is_compressed(pixels[valid], inks) if tolerance == _CLEAN else len(colours) == 1:
        return None
    thin = _thin_inks(_unexplained(pixels, valid, inks), colours, tolerance)
    inks = _as_inks(colours + thin, tolerance)
    chosen, is_pure = inks.nearest(pixels)
    # Blends are narrow: hardly a pixel is far from pure ink.
    strays = np.count_nonzero(~dilated(is_pure | ~valid, 2))
    ground = np.bincount(chosen[is_pure]).max() if valid.all() else 0
    is_artwork = strays <= _MOST_STRAY * (valid.sum() - ground)
    return _TileInks(colours, thin, tolerance, not valid.all()) if is_artwork else None


def _may_be_flat(rows: NDArray[np.uint8]) -> bool:
    """Whether they are mostly even, and their runs of one colour, the ground's apart, have few colours."""
    if _differs(rows[:, 1:], rows[:, :-1], 1).mean() > 1 - _LEAST_FLAT:
        return False
    counts = _counted(rows[:, 1:][~_differs(rows[:, 1:], rows[:, :-1], 0)])[1][1:]
    return bool(counts[: 2 * MAX_INKS].sum() >= _LEAST_ON_INK * counts.sum())


def draw_inks(picture: Image, frame: Frame, budget: int) -> list[_TileInks]:
    """The inks of one tile. A few rows rule out most photos."""
    pixels, no_inks = picture.pixels, _TileInks([], [])
    if picture.is_stack or pixels.dtype != np.uint8 or not (picture.is_color or picture.bands == 1):
        return [no_inks]
    if min(picture.shape) < 2 or (picture.valid is not None and not picture.valid.any()):
        return [] if picture.shape != frame.shape else [no_inks]
    if not _may_be_flat(pixels[:: len(pixels) // 16 + 1]):
        return [no_inks]
    valid = np.ones(picture.shape, bool) if picture.valid is None else picture.valid
    return [_inks_within(pixels, valid, _CLEAN) or _inks_within(pixels, valid, _COMPRESSED) or no_inks]


def _joined(tiles: list[_TileInks]) -> Inks | None:
    """The inks of all tiles, dark to light; None unless nearly all are flat artwork."""
    flat = [tile for tile in tiles if tile.patches]
    if len(flat) < (1 - _MOST_STRAY) * len(tiles) or len({len(tile.patches[0]) for tile in flat}) > 1:
        return None
    tolerance, colours = max(tile.tolerance for tile in flat), flat[0].patches + flat[0].thin
    if len(flat) > 1:
        colours = []
        for colour in (colour for tile in flat for colour in tile.patches):
            if len(colours) < MAX_INKS and all(np.linalg.norm(colour - ink) > tolerance for ink in colours):
                colours.append(colour)
        # What one tile takes for a thin ink may be the blended edge of a patch in the next.
        for colour in (colour for tile in flat for colour in tile.thin):
            misses = (blend_of(colour[None], *pair)[1][0] for pair in product(colours, repeat=2))
            if len(colours) < MAX_INKS and min(misses) > _THIN_MISS + 2 * tolerance:
                colours.append(colour)
    fewest = 1 if any(tile.has_gaps for tile in flat) else 2
    return _as_inks(colours, tolerance) if fewest <= len(colours) < MAX_INKS else None


def fit_inks(sampler: Sampler, settings: Settings) -> Model | None:
    """For `-k auto`: a class for each ink, if colour alone counts and the image is flat artwork."""
    if isinstance(settings.classes, int) or any(getattr(settings, name) for name in _OTHER_FEATURES):
        return None
    tiles = sampler.draw(draw_inks, MOST_VALUES, _FIRST_TILES).samples
    if sampler.tiles > _FIRST_TILES and 2 * sum(bool(tile.patches) for tile in tiles) > len(tiles):
        tiles = sampler.draw(draw_inks, MOST_VALUES, sampler.tiles).samples
    if (inks := _joined(tiles)) is None:
        return None
    like = Image(np.array([inks.colours], np.uint8), is_color=len(inks.colours[0]) == 3, white=BYTES.high)
    features = InkExtractor("lab" if like.is_color else "bands", like.bands, BYTES.high, BYTES, inks=inks)
    centres = features.colours(like.pixels, like).T.astype(np.float64)
    return Model(features, Classifier.of(features, centres, settings.m or 2.0))
