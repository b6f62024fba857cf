"""The photo, tinted in its labels' colours and outlined."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acsfcm.core.jit import ConstU8x1, U16x1, U32x1, kernel
from acsfcm.core.output_table import Target
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans
from acsfcm.features.levels import Levels
from acsfcm.features.value_range import to_screen
from acsfcm.io.palette import label_colours
from acsfcm.methods.result import Segmentation

_LONGEST_JPEG_SIDE = 65500
_SHEET_PAGES = 16
_SLICE_SIDES = 480, 2048  # least and most; a small volume is enlarged so that its outlines stay thin
_u32 = np.uint32


@kernel
def _tint(rgb: ConstU8x1, styles: U16x1, tints: U32x1, out: U32x1) -> None:
    """A tint holds the colour to add and, in its top byte, how much of the photo to keep."""
    for i in range(len(out)):
        at, tint = np.uint64(3 * i), tints[styles[i]]
        red, green, blue = _u32(rgb[at]), _u32(rgb[at + np.uint64(1)]), _u32(rgb[at + np.uint64(2)])
        # Half-way to grey first, or a strongly coloured photo would drown the tint.
        grey, kept = _u32(_u32(red + green + green + blue) >> _u32(2)), _u32(tint >> _u32(24))
        red = _u32(_u32(_u32(red + grey) * kept) >> _u32(9))
        green = _u32(_u32(_u32(green + grey) * kept) >> _u32(9))
        blue = _u32(_u32(_u32(blue + grey) * kept) >> _u32(9))
        out[i] = _u32(red | _u32(green << _u32(8)) | _u32(blue << _u32(16))) + tint


def _tints(count: int, kind: str) -> NDArray[np.uint32]:
    """Two for each label: inside, and on its outline. Classes are often speckled, so theirs is subtle."""
    colours = label_colours(count).astype(np.float64)
    line, line_opacity = (colours * 0.75, 0.7) if kind == "classes" else (np.full_like(colours, 255), 0.9)
    tints = np.empty((count + 1, 2, 4), np.uint8)
    for style, (colour, opacity) in enumerate([(colours, 0.42), (line, line_opacity)]):
        tints[:, style, :3], tints[:, style, 3] = colour * opacity, int(255 * (1 - opacity))
    tints[0] = (24, 24, 24, 60)
    return tints.view("<u4").ravel()


def _object_tints() -> NDArray[np.uint32]:
    """For the ground, which stays as it is, and for any object: a light wash within a bright line."""
    return (
        np.array([(0, 0, 0, 255), (0, 0, 0, 255), (0, 45, 50, 204), (240, 210, 0, 15)], np.uint8)
        .view("<u4")
        .ravel()
    )


def _outline(labels: NDArray[Any], rows: slice, thickness: int, is_two_sided: bool) -> NDArray[np.bool_]:
    """The pixels with another label to their right or below; if two-sided, also to their left or above."""
    top = max(rows.start - thickness, 0)
    around = labels[top : rows.stop + thickness]
    outline = np.zeros(around.shape, bool)
    for before, after in (
        (np.s_[:, :-thickness], np.s_[:, thickness:]),
        (np.s_[:-thickness], np.s_[thickness:]),
    ):
        differs = around[before] != around[after]
        outline[before] |= differs
        if is_two_sided:
            outline[after] |= differs
    return outline[rows.start - top : rows.stop - top]


def draw_overlay(
    pixels: NDArray[Any], labels: NDArray[Any], levels: Levels, count: int, kind: str, threads: int | None = 1
) -> Image.Image:
    """An RGBX image, which Pillow can wrap and encode without a copy.

    `kind` is a result's, or "objects": then `labels` are their numbers, and each has an outline of its own.
    """
    height, width = labels.shape
    out = np.empty((height, width), np.uint32)
    are_objects = kind == "objects"
    tints = _object_tints() if are_objects else _tints(count, kind)
    thickness = math.sqrt(height * width) / 900
    if are_objects:  # small ones must not be all outline
        thickness = min(thickness / 2, math.sqrt(np.count_nonzero(labels) / max(count, 1)) / 20)

    def draw(rows: slice) -> None:
        own = labels[rows] > 0 if are_objects else labels[rows]
        styles = np.add(own, own, dtype=np.uint16)
        styles += _outline(labels, rows, max(round(thickness), 1), is_two_sided=are_objects)
        _tint(to_screen(pixels[rows], levels).ravel(), styles.ravel(), tints, out[rows].ravel())

    map_threads(draw, spans(height, max((1 << 18) // width, 1)), threads)
    return Image.frombuffer("RGBX", (width, height), out, "raw", "RGBX", 0, 1)  # type: ignore[arg-type]


def _drawn(result: Segmentation, pixels: NDArray[Any], labels: NDArray[Any]) -> Image.Image:
    objects, findings = result.objects, result.findings
    count, kind = (result.count, findings.kind) if objects is None else (objects.count, "objects")
    return draw_overlay(pixels, labels, result.levels, count, kind, findings.settings.threads)


def _outlined_planes(result: Segmentation) -> Sequence[NDArray[Any]]:
    """Each page's objects if there are any, or else its labels."""
    if result.objects is None:
        return [page.labels for page in result.pages]
    return list(result.objects.numbers.reshape(len(result.pages), *result.pages[0].labels.shape))


def page_overlay(result: Segmentation, index: int = 0, longest: int = _LONGEST_JPEG_SIDE) -> Image.Image:
    """One page's overlay, from every nth pixel if its side would pass `longest`."""
    pixels, labels = result.pages[index].picture.pixels, _outlined_planes(result)[index]
    step = -(-max(labels.shape) // longest)
    return _drawn(result, pixels[::step, ::step], labels[::step, ::step])


def _sheet(pictures: list[Image.Image], columns: int) -> Image.Image:
    """Each picture is centred in a cell of the size of the largest."""
    width, height = np.max([picture.size for picture in pictures], axis=0).tolist()
    sheet = Image.new("RGBX", (columns * width, -(-len(pictures) // columns) * height))
    for place, picture in enumerate(pictures):
        row, column = divmod(place, columns)
        left, top = (width - picture.width) // 2, (height - picture.height) // 2
        sheet.paste(picture, (column * width + left, row * height + top))
    return sheet


def _orthogonal_slices(result: Segmentation, longest: int) -> list[Image.Image]:
    """Through the middle of what was labelled in the first volume, in their true proportions."""
    source, pages = result.source, result.pages[: result.source.depth]
    pixels, planes = source.pixels[: source.depth], _outlined_planes(result)[: source.depth]
    shape = np.array(pixels.shape[:3])
    steps = source.spacing.steps if source.spacing and len(source.spacing.steps) == 3 else (1, 1, 1)
    extent = shape * steps
    side = min(np.clip(shape.max(), *_SLICE_SIDES), longest)
    sizes = np.maximum(extent / extent.max() * side, 1).round().astype(int)
    z, y, x = (
        ((np.arange(size) + 0.5) * length / size).astype(int)
        for size, length in zip(sizes, shape, strict=True)
    )
    is_labelled = np.array([page.labels.any() for page in pages])
    seen_from_above = np.logical_or.reduce([page.labels > 0 for page in pages])
    page, row, column = map(_middle, (is_labelled, seen_from_above.any(axis=1), seen_from_above.any(axis=0)))
    slices = [
        (pixels[page], planes[page], np.ix_(y, x)),
        (pixels[:, row], np.array([plane[row] for plane in planes]), np.ix_(z, x)),
        (pixels[:, :, column], np.array([plane[:, column] for plane in planes]), np.ix_(z, y)),
    ]
    return [_drawn(result, values[taken], labels[taken]) for values, labels, taken in slices]


def _middle(is_set: NDArray[Any]) -> int:
    places = np.flatnonzero(is_set)
    return int(places[len(places) // 2]) if len(places) else len(is_set) // 2


def overlay_of(result: Segmentation, longest: int = _LONGEST_JPEG_SIDE) -> Image.Image:
    """The overlay: for a volume, three orthogonal slices; for another stack, evenly spaced pages."""
    if len(result.pages) == 1:
        return page_overlay(result, 0, longest)
    if result.source.depth > 1:
        return _sheet(_orthogonal_slices(result, longest // 3), 3)
    shown = np.linspace(0, len(result.pages) - 1, min(len(result.pages), _SHEET_PAGES)).round().astype(int)
    columns = math.ceil(math.sqrt(len(shown)))
    return _sheet([page_overlay(result, index, min(longest, 8192) // columns) for index in shown], columns)


def save_jpeg(image: Image.Image, path: Path) -> None:
    # Writing to a file itself, Pillow takes a short write on a full disk for success.
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=88)
    path.write_bytes(encoded.getbuffer())


def write_overlay(result: Segmentation, target: Target) -> None:
    save_jpeg(overlay_of(result), target.path)
