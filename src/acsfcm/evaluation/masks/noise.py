"""Notice the false values that JPEG or smooth resizing leaves in a mask, and take them out.

A real class has areas of one value. A false value is scattered: almost none of its pixels lie in a
2×2 block of that value.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.colors import TRANSPARENT, color_labels, colors_of
from acsfcm.evaluation.masks.jpeg_trace import came_from_jpeg
from acsfcm.evaluation.masks.stored import Stored, as_shown, whole_numbers
from acsfcm.evaluation.overlap import Labels

_FALSE_VALUES_OF_BLUR = 24
_PHOTO_COLORS = 256
_MOST_CLASSES = 32
_RINGING = 24  # levels; JPEG's errors mostly stay this close to the true value
_DRIFT = 12  # levels; JPEG moves a flat area no further


def _solid(flags: NDArray[np.bool_], height: int, width: int) -> NDArray[np.bool_]:
    """The top left corners of the height × width windows that are all True."""
    for _ in range(height - 1):
        flags = flags[:, 1:] & flags[:, :-1]
    for _ in range(width - 1):
        flags = flags[:, :, 1:] & flags[:, :, :-1]
    return flags


def _flat_values(labels: Labels, side: int) -> tuple[Labels, Labels]:
    """The values that fill a square of this side, and how many such squares each fills."""
    corner = labels[:, :-1, :-1]
    flat = (corner == labels[:, 1:, :-1]) & (corner == labels[:, :-1, 1:]) & (corner == labels[:, 1:, 1:])
    flat = _solid(flat, side - 1, side - 1)
    return np.unique(corner[:, : flat.shape[1], : flat.shape[2]][flat], return_counts=True)


def _distances(values: Any, classes: Any) -> NDArray[Any]:
    """(values, classes): the largest difference in red, green or blue."""
    distances = np.abs(colors_of(values)[:, None] - colors_of(classes)).max(axis=-1)
    return np.where(
        (np.asarray(values) == TRANSPARENT)[:, None] == np.equal(classes, TRANSPARENT), distances, 255
    )


def _peaks(labels: Labels) -> list[int]:
    """The values of the largest flat areas, each well apart from the others; one too many at most."""
    values, squares = _flat_values(labels, 5)
    values = values[np.argsort(-squares, kind="stable")]
    peaks: list[int] = []
    while len(values) and len(peaks) <= _MOST_CLASSES:
        peaks.append(int(values[0]))
        values = values[_distances(values, peaks[-1:])[:, 0] > _RINGING]
    return peaks


def _is_noisy(stored: Stored) -> bool:
    labels = stored.layers[0]
    if (
        stored.ours
        or stored.names
        or len(stored.layers) > 1
        or not (stored.colored or labels.dtype == np.uint8)
    ):
        return False
    values, counts = stored.histogram
    if stored.jpeg or len(values) < 3:
        return stored.jpeg and len(values) > 1
    # False values cannot be told among class numbers: small ones or a run without gaps, with or without 255.
    is_run = values[-2] - values[0] == len(values) - 2 and values[-2] < 254
    if not stored.colored and (values[-2] < 64 or is_run or counts.max() < 0.1 * labels.size):
        return came_from_jpeg(labels[0])
    if len(values) < 4:
        return False
    flat_values, squares = _flat_values(labels, 2)
    is_false = ~np.isin(values, flat_values[squares >= 0.2 * counts[np.searchsorted(values, flat_values)]])
    false = values[is_false]
    if len(false) < len(values) / 2:
        return False
    if len(false) > _PHOTO_COLORS:
        return True
    peaks = _peaks(labels)
    if not 0 < len(peaks) <= _MOST_CLASSES:
        return False
    # A clustering of single pixels has scattered values too, but they do not crowd round the main ones.
    to_main = _distances(false, peaks[:2]).min(axis=1)
    if to_main.min() == 1 and (to_main <= 3).sum() >= 4:
        return True
    # Rounding alone leaves values right beside the real ones; blur leaves many, on few pixels.
    largest = np.argsort(np.where(is_false, 0, -counts))[: min(8, len(values) - len(false))]
    if len(peaks) < 2 or counts[largest].sum() < 0.85 * labels.size:
        return False
    return len(false) >= _FALSE_VALUES_OF_BLUR or _distances(false, values[largest]).min(axis=1).max() <= 2


def if_noisy(stored: Stored) -> Stored | None:
    """The mask as greys or colours if it is noisy, and otherwise None."""
    if stored.palette is not None and len(stored.histogram[0]) < _FALSE_VALUES_OF_BLUR:
        return None
    shown = as_shown(stored)
    return shown if _is_noisy(shown) else None


def _refusal(stored: Stored, reason: str) -> AcsfcmError:
    return AcsfcmError(
        f"its {len(stored.histogram[0])} values look like a photo, or like a mask that went through JPEG "
        f"or smooth resizing, and the classes cannot be recovered: {reason}. "
        "Export the mask again as PNG, or pass --as-stored if every value really is a label."
    )


def find_classes(stored: Stored) -> list[int]:
    """The real values of a noisy mask, largest area first."""
    labels, (values, counts) = stored.layers[0], stored.histogram
    classes = _peaks(labels)
    if not classes or counts[_distances(values, classes).min(axis=1) <= _RINGING].sum() < 0.6 * labels.size:
        raise _refusal(stored, "most of it is in no flat area")
    if not np.isin(_flat_values(labels, 17)[0], classes).all():  # such a square holds a whole JPEG block
        raise _refusal(stored, "their values are too close together")
    # Lines too thin to be flat still pile up at the ends of the range, where the decoder clips.
    for end, beside in ((0, 1), (255, 254)):
        if counts[values == end].sum() > counts[values == beside].sum() and not stored.colored:
            classes += [end] * int(_distances([end], classes).min() > _RINGING)
    # A small object is never quite flat, but it is thicker than a blurred edge.
    while len(classes) <= _MOST_CLASSES:
        is_far = np.isin(labels, values[_distances(values, classes).min(axis=1) > 2 * _RINGING])
        patches = _solid(is_far, 5, 5)
        if not patches.any():
            break
        centres = labels[:, 2:-2, 2:-2][patches]
        middle = color_labels(np.median(colors_of(centres), axis=0).astype(np.uint8))
        classes.append(int(centres[_distances(centres, [middle]).argmin()]))
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise _refusal(stored, "too many stand out" if classes[1:] else "only one stands out from the noise")
    return classes


def nearest_level(value: int, levels: Sequence[int]) -> int:
    """The level that JPEG moved to `value`, or `value` if none is near."""
    distances = _distances([value], levels)[0] if levels else np.array([255])
    return levels[int(distances.argmin())] if distances.min() <= _DRIFT else value


def recover(stored: Stored, levels: Sequence[int]) -> Labels:
    """Give every pixel one of the mask's real values, spelled as in the set's `levels`."""
    from scipy.ndimage import maximum_filter

    classes = find_classes(stored)
    values = stored.histogram[0]
    value_at = np.searchsorted(values, stored.layers[0])
    distances = _distances(values, classes)
    # JPEG keeps brightness at full resolution and colour at half, so brightness counts for more.
    differences = colors_of(values)[:, None].astype(np.float32) - colors_of(classes)
    costs = (
        np.square(differences @ [0.299, 0.587, 0.114]) * 4 + np.square(differences).mean(axis=-1) + distances
    )
    costs = costs.astype(np.float32)
    best = np.zeros(value_at.shape, np.uint8)
    lowest = np.full(value_at.shape, np.inf, np.float32)
    for index in range(len(classes)):
        # A blend of two classes can look like a third, which then shows nowhere nearby as an area.
        is_sure = (distances[:, index] <= _RINGING)[value_at]
        area = np.zeros_like(is_sure)
        area[:, :-1, :-1] = _solid(is_sure, 2, 2)
        is_possible = maximum_filter(area, (1, 7, 7)) | (len(classes) == 2)
        cost = costs[value_at, index] + np.where(is_possible, 0, np.float32(1e6))
        best[cost < lowest] = index
        np.minimum(lowest, cost, out=lowest)
    return whole_numbers(np.array([nearest_level(value, levels) for value in classes]))[best]
