"""Check the user's points, box and trimap against the picture and each other, and turn them into marks."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.grids import dilated
from acsfcm.core.image import Image
from acsfcm.core.settings import Point, Settings
from acsfcm.core.windows import Window, overlap, shape_of, spans, whole_window
from acsfcm.features.levels import Levels
from acsfcm.features.value_range import to_screen
from acsfcm.io.images.read import read_image
from acsfcm.matting.pyramid import (
    BACKGROUND,
    FOREGROUND,
    UNKNOWN,
    Constraints,
    Pyramid,
    level_for,
    mark_pyramid,
)

_BLACK, _WHITE = 25, 230  # with room for a JPEG's ripples
_MOST_TINT = 48
_WIDEST_BAND = 0.15  # of the root of the picture's area


class Hints(NamedTuple):
    things: list[Constraints]
    """The marks for each box, or else just one set."""
    is_full_trimap: bool
    """Only a band along the outline is undecided, so nothing is left to find but its alpha."""
    notes: tuple[str, ...]


def _text(numbers: tuple[float, ...]) -> str:
    return ",".join(f"{number:.10g}" for number in numbers)


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}×{shape[0]}"


def _trimap_shades(trimap: Any, name: str, max_megapixels: float) -> NDArray[np.uint8]:
    """Grey levels, with mid grey where the trimap is transparent."""
    image = read_image(trimap, max_megapixels=max_megapixels)
    if image.is_stack or not (image.is_color or image.bands == 1):
        raise AcsfcmError(f"{name} must be one grey or RGB picture.")
    pixels = image.pixels
    if pixels.dtype != np.uint8 or image.white not in (None, 255):
        white = image.white or next((top for top in (1, 255) if np.nanmax(pixels) <= top), 65535)
        pixels = to_screen(pixels, Levels(0, white))[..., : image.bands]
    shades = pixels[..., image.bands // 2]
    is_seen = image.valid if image.alpha is None else image.alpha >= 128
    if image.is_color:
        tint = np.ptp(np.moveaxis(pixels, 2, 0).copy(), axis=0) > _MOST_TINT
        if (tint if is_seen is None else tint & is_seen).any():
            raise AcsfcmError(f"{name} has colours. Paint the subject white, and what is not black.")
    return shades if is_seen is None else np.where(is_seen, shades, np.uint8(128))


def _read_trimap(settings: Settings, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    is_file = isinstance(settings.trimap, str | os.PathLike)
    name = f"The trimap {os.fspath(settings.trimap)}" if is_file else "The trimap"
    shades = _trimap_shades(settings.trimap, name, settings.max_megapixels)
    if shades.shape != shape:
        raise AcsfcmError(f"{name} is {_size(shades.shape)} pixels, but the picture is {_size(shape)}.")
    marks = np.zeros(shape, np.uint8)
    for rows in spans(len(marks), 64):  # strokes leave most strips untouched
        if shades[rows].max() >= _WHITE:
            marks[rows] += (shades[rows] >= _WHITE) * np.uint8(FOREGROUND)
        if shades[rows].min() <= _BLACK:
            marks[rows] += (shades[rows] <= _BLACK) * np.uint8(BACKGROUND)
    if marks[0].min() == BACKGROUND and marks.min() == BACKGROUND:
        raise AcsfcmError(f"{name} is all black, which leaves no room for a subject. White is 255 in 8 bits.")
    return marks


def _is_band(painted: Pyramid) -> bool:
    """Whether the undecided part is the lesser one, and lies between white and black."""
    coarse = painted[level_for(painted.whole, 20_000)]
    undecided = coarse == UNKNOWN
    if undecided.mean() > 0.6:
        return False
    reach = math.ceil(_WIDEST_BAND * coarse.size**0.5)
    between = dilated(coarse & FOREGROUND > 0, reach) & dilated(coarse & BACKGROUND > 0, reach)
    return bool(between.any() and np.sum(undecided & between) >= 0.7 * undecided.sum())


def _box(box: tuple[float, ...], whole: Window) -> tuple[Window, tuple[str, ...]]:
    left, top, right, bottom = box
    if right <= left or bottom <= top:
        raise AcsfcmError(
            f"The box {_text(box)} is empty. Give its left, top, right and bottom, not a width and height."
        )
    given = slice(math.floor(top), math.ceil(bottom)), slice(math.floor(left), math.ceil(right))
    window, size = overlap(given, whole), _size(shape_of(whole))
    if not all(shape_of(window)):
        raise AcsfcmError(f"The box {_text(box)} is outside the picture, which is {size} pixels.")
    note = f"The box {_text(box)} reaches outside the picture, which is {size} pixels."
    return window, () if window == given else (note,)


def _is_in(box: Window, x: int, y: int) -> bool:
    return bool(box[0].start <= y < box[0].stop and box[1].start <= x < box[1].stop)


def _pixel(
    point: Point, side: int, image: Image, painted: Pyramid | None, boxes: list[Window]
) -> tuple[int, int, int]:
    x, y = map(math.floor, point)
    name = f"The {'point' if side == FOREGROUND else 'excluded point'} {_text(point)}"
    if not (0 <= y < image.shape[0] and 0 <= x < image.shape[1]):
        raise AcsfcmError(f"{name} is outside the picture, which is {_size(image.shape)} pixels.")
    if painted and painted[0][y, x] not in (UNKNOWN, side):
        shade = "black" if side == FOREGROUND else "white"
        raise AcsfcmError(f"{name} contradicts the trimap, which is {shade} there.")
    if side == FOREGROUND and boxes and not any(_is_in(box, x, y) for box in boxes):
        raise AcsfcmError(f"{name} contradicts the box: it is outside it.")
    if side == FOREGROUND and image.valid is not None and not image.valid[y, x]:
        raise AcsfcmError(f"{name} is on a pixel that is transparent or left out.")
    return x, y, side


def checked_hints(image: Image, settings: Settings) -> Hints:
    whole = whole_window(image.shape)
    checked = [_box(box, whole) for box in dict.fromkeys(settings.box or ())]
    boxes, notes = [box for box, _ in checked], tuple(note for _, notes in checked for note in notes)
    painted, is_full = None, False
    if settings.trimap is not None:
        trimap = _read_trimap(settings, image.shape)
        strays = trimap == FOREGROUND
        for box in boxes:
            strays[box] = False
        if boxes and strays.any():
            raise AcsfcmError("The trimap contradicts the box: it has white outside it.")
        painted = mark_pyramid(trimap)
        is_full = _is_band(painted)
    inside, outside = (
        [_pixel(point, side, image, painted, boxes) for point in points or ()]
        for points, side in ((settings.points, FOREGROUND), (settings.exclude, BACKGROUND))
    )
    if both := {pixel[:2] for pixel in inside} & {pixel[:2] for pixel in outside}:
        raise AcsfcmError(
            f"The hints contradict each other: {_text(min(both))} is both a point and excluded."
        )
    points = tuple(dict.fromkeys(inside + outside))
    things = [
        Constraints(painted, tuple(point for point in points if _is_in(box, *point[:2])), box)
        for box in boxes
    ]
    return Hints(things or [Constraints(painted, points)], is_full, notes)
