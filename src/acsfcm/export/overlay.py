"""The photo, tinted in its labels' colours and outlined."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acsfcm.export.palette import label_colours
from acsfcm.features.display import to_screen
from acsfcm.features.levels import Levels
from acsfcm.jit import ConstU8x1, U16x1, U32x1, kernel
from acsfcm.methods.result import Segmentation
from acsfcm.threads import map_threads, spans

_LONGEST_JPEG_SIDE = 65500
_SHEET_PAGES = 16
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
    line, line_opacity = (np.full_like(colours, 255), 0.9) if kind == "regions" else (colours * 0.75, 0.7)
    tints = np.empty((count + 1, 2, 4), np.uint8)
    for style, (colour, opacity) in enumerate([(colours, 0.42), (line, line_opacity)]):
        tints[:, style, :3], tints[:, style, 3] = colour * opacity, int(255 * (1 - opacity))
    tints[0] = (24, 24, 24, 60)
    return tints.view("<u4").ravel()


def draw_overlay(
    pixels: NDArray[Any], labels: NDArray[Any], levels: Levels, count: int, kind: str, threads: int | None = 1
) -> Image.Image:
    """An RGBX image, which Pillow can wrap and encode without a copy."""
    height, width = labels.shape
    out = np.empty((height, width), np.uint32)
    tints, thickness = _tints(count, kind), max(round(math.sqrt(height * width) / 900), 1)

    def draw(rows: slice) -> None:
        own, below = labels[rows], labels[rows.start + thickness : rows.stop + thickness]
        is_outline = np.zeros(own.shape, bool)
        is_outline[:, :-thickness] = own[:, :-thickness] != own[:, thickness:]
        is_outline[: len(below)] |= own[: len(below)] != below
        styles = np.add(own, own, dtype=np.uint16)
        styles += is_outline
        _tint(to_screen(pixels[rows], levels).ravel(), styles.ravel(), tints, out[rows].ravel())

    map_threads(draw, spans(height, max((1 << 18) // width, 1)), threads)
    return Image.frombuffer("RGBX", (width, height), out, "raw", "RGBX", 0, 1)  # type: ignore[arg-type]


def page_overlay(result: Segmentation, index: int = 0, longest: int = _LONGEST_JPEG_SIDE) -> Image.Image:
    """One page's overlay, from every nth pixel if its side would pass `longest`."""
    page, findings = result.pages[index], result.findings
    step = -(-max(page.labels.shape) // longest)
    pixels, labels = page.picture.pixels[::step, ::step], page.labels[::step, ::step]
    return draw_overlay(pixels, labels, result.levels, result.count, findings.kind, findings.settings.threads)


def overlay_of(result: Segmentation, longest: int = _LONGEST_JPEG_SIDE) -> Image.Image:
    """The overlay; for a stack, a sheet of evenly spaced pages."""
    if len(result.pages) == 1:
        return page_overlay(result, 0, longest)
    shown = np.linspace(0, len(result.pages) - 1, min(len(result.pages), _SHEET_PAGES)).round().astype(int)
    columns = math.ceil(math.sqrt(len(shown)))
    tiles = [page_overlay(result, index, min(longest, 8192) // columns) for index in shown]
    width, height = tiles[0].size
    sheet = Image.new("RGBX", (columns * width, -(-len(tiles) // columns) * height))
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % columns * width, place // columns * height))
    return sheet


def save_jpeg(image: Image.Image, path: Path) -> None:
    # Writing to a file itself, Pillow takes a short write on a full disk for success.
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=88)
    path.write_bytes(encoded.getbuffer())
