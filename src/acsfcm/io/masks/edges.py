"""Give crisp classes to a mask with soft or JPEG edges, a matte or a cut-out."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.stored import LARGEST_CLASS_NUMBER, Labels, Stored, narrowed
from acsfcm.io.palette import TRANSPARENT, colors_of, distances

_RINGING = 24  # levels; JPEG's errors mostly stay this close to the true value
_MOST_CLASSES = 32


def find_blends(stored: Stored) -> NDArray[np.bool_]:
    """The values that often lie between two others, or a level or two off one. Areas and lines do not."""
    labels, (values, counts) = stored.labels, stored.histogram
    is_blend = np.zeros(labels.shape, bool)
    for axis in (1, 2):
        lines, flags = np.moveaxis(labels, axis, 0), np.moveaxis(is_blend, axis, 0)
        before, here, after = lines[:-2], lines[1:-1], lines[2:]
        is_near = np.maximum(before, here) - np.minimum(before, here) <= 2
        flags[1:-1] |= (here != before) & (here != after) & ((before != after) | is_near)
    return np.bincount(np.searchsorted(values, labels[is_blend]), minlength=len(values)) >= 0.4 * counts


def _is_ramp(labels: Labels, values: Labels) -> bool:
    """A wide ramp repeats each of its levels, so they are no blends. Its steps are small, though."""
    if len(values) <= 32:
        return False
    steps = np.abs(np.diff(labels.astype(np.int32)))
    if not steps.any():
        return False
    if len(values) <= 200:  # regions that are numbered in turn mostly differ little too, but not everywhere
        return bool(steps.max() < values[-1] / 4)
    return bool(np.median(steps[steps > 0]) < values[-1] / 8)


def is_soft(stored: Stored) -> bool:
    labels, (values, counts) = stored.labels, stored.histogram
    ends_dominate = min(counts[0], counts[-2:].max()) > 5 * np.median(counts)
    is_deep_matte = 60_000 < values[-1] <= 65535 and ends_dominate
    if len(values) < 4 or not (stored.colored or values[-1] <= 255 or is_deep_matte):
        return False
    if not stored.colored and ends_dominate and _is_ramp(labels, values):
        return True
    is_region_map = values[0] == 1 and values[-1] == len(values) and len(values) < 200
    if values[-1] < 64 or is_region_map:
        return False
    blends = find_blends(stored)
    # A clustering of single pixels is scattered too, but its few values cover much of the picture.
    is_scattered = len(values) <= 100 and counts[blends].sum() > 0.15 * labels.size
    is_speckled = is_scattered and 254 not in values and TRANSPARENT not in values
    are_numbers = values[-2] < 64 and blends.sum() < 8
    return bool(2 * blends.sum() >= len(values) and not is_speckled and not are_numbers)


def _flat_greys(stored: Stored) -> list[int]:
    """The levels that fill areas; none if two are so close that they are class numbers."""
    values, counts = stored.histogram
    beside = np.pad(counts, 1, "reflect")
    stands_out = (counts > 5 * np.minimum(beside[:-2], beside[2:])) | (values == 0)
    blends = find_blends(stored)
    flat = values[stands_out & ~blends & (counts >= max(16, 0.02 * counts[blends].sum()))].tolist()
    levels = sorted({255 if level >= 255 - _RINGING else level for level in flat})
    if (np.diff(levels) <= _RINGING).any():
        return []
    # A small or thin object may never be flat.
    black = [0] if values[0] < min(levels, default=255) - 2 * _RINGING else []
    white = [255] if values[-1] > max(levels, default=0) + 2 * _RINGING else []
    return [0 if level <= _RINGING else level for level in black + levels + white]


def _flat_colors(stored: Stored) -> list[int]:
    """The commonest colour of each area; none if they are too rare for anything but a photo."""
    labels, (values, counts) = stored.labels, stored.histogram
    rgb, is_inner = colors_of(labels), np.ones(labels[:, 4:, 4:].shape, bool)
    for corner in rgb[:, :-4, :-4], rgb[:, 4:, :-4], rgb[:, :-4, 4:], rgb[:, 4:, 4:]:
        is_inner &= np.abs(corner - rgb[:, 2:-2, 2:-2]).max(axis=-1) <= _RINGING
    left, areas = np.unique(labels[:, 2:-2, 2:-2][is_inner], return_counts=True)
    left, colors = left[areas >= 3][np.argsort(-areas[areas >= 3], kind="stable")], list[int]()
    while len(left) and len(colors) <= _MOST_CLASSES:
        colors.append(int(left[0]))
        left = left[distances(left, left[:1])[:, 0] > 2 * _RINGING]
    share = np.average(np.isin(values, colors), weights=counts * (values != TRANSPARENT))
    return colors if share > (0.8 if TRANSPARENT in values else 0.1) else []


def _nearest_classes(stored: Stored, classes: list[int]) -> Labels | None:
    """Each pixel's nearest class; None if some pixels are neither close to one, nor between two."""
    from scipy.ndimage import binary_erosion, maximum_filter

    values = stored.histogram[0]
    value_at, apart = np.searchsorted(values, stored.labels), distances(values, classes)
    # JPEG keeps brightness at full resolution and colour at half, so brightness counts for more.
    brightness = (colors_of(values)[:, None] - colors_of(classes)) @ [0.299, 0.587, 0.114]
    costs = (4 * brightness**2 + apart.astype(float) ** 2 / 2).astype(np.float32)
    best, classes_near = np.zeros((2, *value_at.shape), np.uint8)
    lowest = np.full(value_at.shape, np.inf, np.float32)
    for index in range(len(classes)):
        # A blend of two classes can look like a third, which then fills no area nearby.
        area = binary_erosion((apart[:, index] <= _RINGING)[value_at], np.ones((1, 2, 2)))
        is_near = maximum_filter(area, (1, 11, 11))
        cost = costs[value_at, index] + np.where(is_near, 0, np.float32(1e6))
        best[cost < lowest] = index
        np.minimum(lowest, cost, out=lowest)
        classes_near += is_near
    errors, is_inner = apart.min(axis=1)[value_at], classes_near < 2
    allowed = 16 + 0.01 * np.sum(~is_inner) if stored.lossy else 16
    # A photo's areas are shaded, where those of a mask are one colour with a little noise.
    is_shaded = np.bincount(best[is_inner], errors[is_inner] - _RINGING / 2, 1).max() > 0
    is_explained = np.sum(errors[is_inner] > 2 * _RINGING) < allowed and not is_shaded
    return narrowed(np.array(classes))[best] if is_explained else None


def _cut(stored: Stored, inside: Any, note: str, low: int = 0, high: int = 255) -> Stored:
    labels = np.where(inside, np.uint8(high), np.uint8(low))
    return replace(
        stored, labels=labels, colored=False, palette=None, was_soft=True, notes=(*stored.notes, note)
    )


def by_alpha(stored: Stored) -> Stored:
    labels = stored.labels if stored.palette is None else stored.palette[stored.labels]
    return _cut(stored, labels != TRANSPARENT, "a cut-out, read by its alpha")


def _as_asked(stored: Stored, options: MaskOptions) -> Stored:
    if TRANSPARENT in stored.shown:
        return by_alpha(stored)
    brightness = colors_of(stored.labels).max(axis=-1)
    white = brightness.max() if stored.colored else 255
    return _cut(stored, brightness > options.cut * white, f"cut at {options.cut:g}, as asked")


def _sharpened(stored: Stored, options: MaskOptions) -> Stored | None:
    labels, (values, counts) = stored.labels, stored.histogram
    classes = _flat_colors(stored) if stored.colored else _flat_greys(stored)
    is_near = distances(values, classes).min(axis=1, initial=255) <= _RINGING
    is_flat = 1 < len(classes) <= _MOST_CLASSES and counts[is_near].sum() > labels.size / 2
    if is_flat and len(classes) == 2 and not stored.colored:
        low, high = classes
        middle = np.histogram((values - float(low)) / (high - low), 8, (0.15, 0.85), weights=counts)[0]
        hides_third_class = stored.lossy and middle[1:-1].max() > 24 + middle[[0, -1]].max()
        if options.threshold is not None or not hides_third_class:
            note = f"soft or JPEG edges, cut at {options.cut:g}"
            return _cut(stored, labels > low + options.cut * (high - low), note, low, high)
    elif options.threshold is not None:
        return _as_asked(stored, options)
    elif is_flat and (moved := _nearest_classes(stored, classes)) is not None:
        note = "soft or JPEG edges, each pixel moved to the nearest class"
        return replace(stored, labels=moved, lossy=True, was_soft=True, notes=(*stored.notes, note))
    return by_alpha(stored) if TRANSPARENT in values else None


def _crisp_around_void(stored: Stored, options: MaskOptions) -> Stored:
    """No-data is no shade of a picture, so the rest is judged with black in its place."""
    values = stored.histogram[0]
    outside = values[(values < 0) | (values > TRANSPARENT)]
    if not stored.void.issuperset(outside.tolist()):
        return stored
    is_void = np.isin(stored.labels, outside)
    rest = crisp(replace(stored, labels=narrowed(np.where(is_void, 0, stored.labels))), options)
    return replace(rest, labels=np.where(is_void, stored.labels, rest.labels))


def crisp(stored: Stored, options: MaskOptions) -> Stored:
    """The mask itself if its values could all be meant, or else as the classes that it plainly shows."""
    values, counts = stored.histogram
    is_exact = options.as_stored or stored.is_exact or (stored.ours and not stored.colored)
    if is_exact or len(values) < 2:
        return stored
    if values[0] < 0 or values[-1] > TRANSPARENT:
        return _crisp_around_void(stored, options)
    pictured = stored
    if stored.palette is not None and len(values) > _MOST_CLASSES:  # as an optimiser leaves a soft picture
        colors = narrowed(stored.palette[stored.labels])
        pictured = replace(stored, labels=colors, palette=None, colored=colors.dtype != np.uint8)
    if pictured.palette is None and (pictured.lossy or is_soft(pictured)):
        if pictured.labels.dtype == np.uint16:
            pictured = replace(pictured, labels=narrowed(pictured.labels >> 8))
        if result := _sharpened(pictured, options):
            return result
        reason = f"its {len(values)} values look like a photo, or like classes that JPEG or resizing blurred"
    elif stored.palette is not None or len(values) < 3:
        return stored
    elif options.threshold is not None and values[-1] in (255, TRANSPARENT):
        has_numbers = counts[(values > 0) & (values <= LARGEST_CLASS_NUMBER)].sum() > 0.01 * counts[-1]
        return stored if has_numbers else _as_asked(stored, options)
    else:
        return stored
    remedy = "pass --threshold 0.5 if it has two classes, or --as-stored if every value is a label"
    raise AcsfcmError(f"{reason}; {remedy if options.is_scoring else 'save it as PNG, with hard edges'}")
