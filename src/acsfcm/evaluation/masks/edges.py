"""Give crisp classes to a mask with soft or JPEG edges, a matte or a cut-out. Each file is judged alone.

A label keeps to areas or lines of its own. A blend lies mostly between two other values, or a level
or two off its surroundings. A mask is soft if most of its distinct values are blends.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.colors import TRANSPARENT, colors_of, distances
from acsfcm.evaluation.masks.stored import Stored, narrowed
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.overlap import Labels

LARGEST_CLASS_NUMBER = 31  # a mask whose values are all higher is painted in grey levels
_RINGING = 24  # levels; JPEG's errors mostly stay this close to the true value
_MOST_CLASSES = 32


def _unclear(reason: str, options: Options) -> AcsfcmError:
    if not options.is_scoring:
        return AcsfcmError(f"{reason}; save it as PNG, with hard edges")
    return AcsfcmError(
        f"{reason}; pass --threshold 0.5 if it has two classes, or --as-stored if all are labels"
    )


def _blends(labels: Labels, values: Labels, counts: Labels) -> NDArray[np.bool_]:
    found = np.zeros(labels.shape, bool)
    for axis in (1, 2):
        lines = np.moveaxis(labels, axis, 0)
        before, here, after = lines[:-2], lines[1:-1], lines[2:]
        is_near = np.maximum(before, here) - np.minimum(before, here) <= 2
        np.moveaxis(found, axis, 0)[1:-1] |= (
            (here != before) & (here != after) & ((before != after) | is_near)
        )
    return np.bincount(np.searchsorted(values, labels[found]), minlength=len(values)) >= 0.4 * counts


def _went_through_jpeg(page: Labels) -> bool:
    """JPEG gives its own 8×8 blocks back unchanged. Drawn ramps survive too, but off its grid as well."""
    from imagecodecs import jpeg8_decode, jpeg8_encode

    def unchanged(shift: int) -> tuple[int, int]:
        rows, columns = ((side - shift) // 8 for side in page.shape)
        grid = page[shift : shift + 8 * rows, shift : shift + 8 * columns].reshape(rows, 8, columns, 8)
        blocks = grid.swapaxes(1, 2).reshape(-1, 64)
        blocks = blocks[(blocks != blocks[:, :1]).any(axis=1)][:4096]
        blocks = blocks[(np.diff(np.sort(blocks)) > 0).sum(axis=1) > 1]  # of three values or more
        patterns = np.ascontiguousarray(blocks - blocks.min(axis=1, keepdims=True)).view("V64")
        blocks = blocks[np.sort(np.unique(patterns, return_index=True)[1])[:64]]
        qualities = (50, 60, 70, 75, 80, 85, 90, 92, 95) if len(blocks) else ()
        again = (jpeg8_decode(jpeg8_encode(blocks.reshape(-1, 8), level=level)) for level in qualities)
        return max(((each.reshape(-1, 64) == blocks).all(axis=1).sum() for each in again), default=0), len(
            blocks
        )

    kept, tried = unchanged(0) if min(page.shape) >= 16 else (0, 0)
    if kept < 3 + tried / 4:
        return False
    kept_off_grid, tried_off_grid = np.sum([unchanged(shift) for shift in range(1, 8)], axis=0)
    return kept / tried > 2 * kept_off_grid / max(tried_off_grid, 1)


def _is_soft(stored: Stored, blends: NDArray[np.bool_]) -> bool:
    labels, (values, counts) = stored.layers[0], stored.histogram
    ends_dominate = min(counts[0], counts[-2:].max()) > 5 * np.median(counts)
    if not stored.colored and values[-1] > 255 and not ends_dominate:
        return False  # object numbers
    if not stored.colored and len(values) > 200 and ends_dominate:  # a wide ramp repeats each of its levels
        steps = np.abs(np.diff(labels.astype(np.int32)))
        if np.median(steps[steps > 0] if steps.any() else 0) < values[-1] / 8:
            return True
    # A clustering of single pixels is scattered too, but its few values each cover much of the picture.
    is_speckled = (
        len(values) <= 100 and counts[blends].sum() > 0.15 * labels.size and values[-1] != TRANSPARENT
    )
    is_speckled &= stored.colored or 254 not in values
    are_numbers = values[-1] < 64 or (values[-2] < 64 and blends.sum() < 8)
    return 2 * blends.sum() >= len(values) and not is_speckled and not are_numbers


def _plateaus(stored: Stored, blends: NDArray[np.bool_], options: Options) -> list[int]:
    """The values that fill areas, largest first. Of colours that nearly agree, only one is kept."""
    values, counts = stored.histogram
    beside = np.pad(counts, 1, "reflect")
    stands_out = (counts > 5 * np.minimum(beside[:-2], beside[2:])) | (values == 0) | stored.colored
    order = np.argsort(-counts, kind="stable")
    left = values[order][(stands_out & ~blends & (counts >= 16))[order]]
    plateaus: list[int] = []
    while len(left) and len(plateaus) <= _MOST_CLASSES:
        plateaus.append(int(left[0]))
        is_close = distances(left, left[:1])[:, 0] <= _RINGING
        if is_close.sum() > 1 and not stored.colored and left[0] < 255 - _RINGING:
            raise _unclear(
                "its class numbers are mixed with the false values of JPEG or a soft brush", options
            )
        left = left[~is_close]
    return plateaus


def _nearest_classes(stored: Stored, classes: list[int]) -> Labels | None:
    """Each pixel's nearest class; None if some pixels are neither close to one, nor between two."""
    from scipy.ndimage import binary_erosion, maximum_filter

    values = stored.histogram[0]
    value_at, apart = np.searchsorted(values, stored.layers[0]), distances(values, classes)
    # JPEG keeps brightness at full resolution and colour at half, so brightness counts for more.
    differences = colors_of(values)[:, None] - colors_of(classes).astype(np.float32)
    costs = 4 * np.square(differences @ [0.299, 0.587, 0.114]) + np.square(apart, dtype=np.float32) / 2
    best, classes_near = np.zeros((2, *value_at.shape), np.uint8)
    lowest = np.full(value_at.shape, np.inf, np.float32)
    for index in range(len(classes)):
        # A blend of two classes can look like a third, which then fills no area nearby.
        area = binary_erosion((apart[:, index] <= _RINGING)[value_at], np.ones((1, 2, 2)))
        is_near = maximum_filter(area, (1, 9, 9))
        cost = costs[:, index].astype(np.float32)[value_at] + np.where(is_near, 0, np.float32(1e6))
        best[cost < lowest] = index
        np.minimum(lowest, cost, out=lowest)
        classes_near += is_near
    unexplained = (apart.min(axis=1) > 2 * _RINGING)[value_at] & (classes_near < 2)
    return narrowed(np.array(classes))[best] if unexplained.sum() < 8 else None


def _cut(stored: Stored, inside: NDArray[np.bool_], note: str, levels: Any = (0, 255)) -> Stored:
    labels = np.where(inside, np.uint8(levels[1]), np.uint8(levels[0]))
    return replace(stored, layers=(labels,), colored=False, palette=None, notes=(*stored.notes, note))


def by_alpha(stored: Stored) -> Stored:
    labels = stored.layers[0] if stored.palette is None else stored.palette[stored.layers[0]]
    return _cut(stored, labels != TRANSPARENT, "a cut-out, read by its alpha")


def _sharpened(stored: Stored, blends: NDArray[np.bool_], options: Options) -> Stored:
    labels, (values, counts) = stored.layers[0], stored.histogram
    classes = _plateaus(stored, blends, options)
    if not stored.colored:  # a small or thin object may never reach a plateau
        classes += [0] * int(values[0] < min(classes, default=255) - 2 * _RINGING)
        classes += [255] * int(values[-1] > max(classes, default=0) + 2 * _RINGING)
    near = distances(values, classes).min(axis=1) <= _RINGING if classes else np.zeros(len(values), bool)
    is_mostly_flat = counts[near].sum() >= (0.4 if len(classes) == 2 else 0.8) * labels.size
    if len(classes) == 2 and is_mostly_flat and not stored.colored:
        low, high = (0 if level <= _RINGING else 255 if level > 230 else level for level in sorted(classes))
        middle = np.histogram(values, 8, (low + (high - low) / 4, high - (high - low) / 4), weights=counts)[0]
        if not (
            stored.lossy and middle.max() > 24 + 4 * np.median(middle)
        ):  # a third class, never quite flat
            note = f"soft or JPEG edges, cut at {options.cut:g}"
            return _cut(stored, labels > low + options.cut * (high - low), note, (low, high))
    elif 2 + (TRANSPARENT in values) <= len(classes) <= _MOST_CLASSES and is_mostly_flat:
        if (crisp := _nearest_classes(stored, classes)) is not None:
            note = "soft or JPEG edges, each pixel moved to the nearest class"
            return replace(stored, layers=(crisp,), lossy=True, notes=(*stored.notes, note))
    if TRANSPARENT in values:
        return by_alpha(stored)
    raise _unclear(
        f"its {len(values)} values look like a photo, or like classes that JPEG or resizing blurred", options
    )


def crisp(stored: Stored, options: Options) -> Stored:
    """The mask itself if its values could all be meant, or else as the classes that it plainly shows."""
    values, counts = stored.histogram
    is_exact = options.as_stored or len(stored.layers) > 1 or (stored.ours and not stored.colored)
    if is_exact or len(values) < (2 if stored.lossy else 3):
        return stored
    if stored.palette is not None:
        shown = narrowed(stored.palette[stored.layers[0]]) if len(values) > _MOST_CLASSES else None
        pictured = (
            None
            if shown is None
            else replace(stored, layers=(shown,), palette=None, colored=shown.max() > 255)
        )
        return result if pictured and (result := crisp(pictured, options)) is not pictured else stored
    is_picture = values[-1] <= (TRANSPARENT if stored.colored else 255) or 60_000 < values[-1] <= 65535
    if values[0] < 0 or not is_picture:
        return stored
    labels, blends = stored.layers[0], _blends(stored.layers[0], values, counts)
    is_soft = stored.lossy or (len(values) > 3 and _is_soft(stored, blends))
    if is_soft and labels.dtype == np.uint16:
        return crisp(replace(stored, layers=(narrowed(labels >> 8),)), options)
    has_numbers = counts[(values > 0) & (values <= LARGEST_CLASS_NUMBER)].sum() > 0.01 * counts[-1]
    if options.threshold is not None and (is_soft or not has_numbers):
        if TRANSPARENT in values:
            return by_alpha(stored)
        if is_soft or values[-1] == 255:
            brightness = colors_of(labels).max(axis=-1) if stored.colored else labels
            return _cut(stored, brightness > options.cut * 255, f"cut at {options.cut:g}, as asked")
    if is_soft:
        return _sharpened(stored, blends, options)
    if labels.dtype == np.uint8 and not options.instances and _went_through_jpeg(labels[0]):
        raise _unclear("its class numbers went through JPEG, which left false ones along every edge", options)
    return stored
