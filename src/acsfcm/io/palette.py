"""Labels as colours, and colours as labels. A label's colour depends on its number alone."""

import colorsys
import functools
import re
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_CHOSEN = (
    "000000 2f6fdf f28e1c 2cb34a e0353f 9b59e8 17c3d6 f2dc2a f062b8 8c5a32 a6e22e "
    "0b7d75 a0204f 9ec3ff ffc49a 3b2f99 8ff0c0 7f7f14 dcb6ff 6e7b8b f4f1de"
)

FIRST_COLOR = 1 << 24
TRANSPARENT = 1 << 25
NO_DATA = TRANSPARENT + 1
"""The label of void pixels that have no whole number of their own."""
GREY_STEP = 0x010101
VOC_VOID_COLOR = FIRST_COLOR | 0xE0E0C0


@cache
def label_colours(count: int) -> NDArray[np.uint8]:
    """(count + 1, 3): black for "left out", then labels 1..count."""
    colours = [tuple(bytes.fromhex(code)) for code in _CHOSEN.split()][: count + 1]
    for label in range(len(colours), count + 1):
        # Irrational steps never return to an earlier colour.
        hue, saturation, value = (label * step % 1 for step in (0.618034, 0.754878, 0.569840))
        colours.append(
            tuple(
                round(255 * part)
                for part in colorsys.hsv_to_rgb(hue, 0.4 + 0.6 * saturation, 0.55 + 0.45 * value)
            )
        )
    return np.array(colours, np.uint8)


def hex_code(colour: NDArray[np.uint8]) -> str:
    return "#" + colour.tobytes().hex()


def color_labels(rgb: ArrayLike) -> NDArray[np.int32]:
    """The labels of 8-bit (..., 3) colours."""
    red, green, blue = np.moveaxis(np.asarray(rgb), -1, 0)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue | FIRST_COLOR
    return np.where((red == green) & (green == blue), red, packed).astype(np.int32, copy=False)


def colors_of(labels: ArrayLike) -> NDArray[Any]:
    """The (..., 3) colours of labels. Transparent is black."""
    labels = np.asarray(labels, np.int32)
    packed = np.where(labels < 256, labels * GREY_STEP, labels)
    return np.stack([(packed >> shift & 255).astype(np.int16) for shift in (16, 8, 0)], axis=-1)


def distances(values: ArrayLike, classes: ArrayLike) -> NDArray[Any]:
    """(values, classes): the largest difference in red, green or blue."""
    apart = np.abs(colors_of(values)[:, None] - colors_of(classes)).max(axis=-1)
    return np.where(np.less(values, TRANSPARENT)[:, None] == np.less(classes, TRANSPARENT), apart, 255)


def color_name(label: int) -> str:
    if FIRST_COLOR <= label < TRANSPARENT:
        return f"#{label - FIRST_COLOR:06x}"
    return {TRANSPARENT: "transparent", NO_DATA: "no data"}.get(label, str(label))


def parse_color(text: str) -> int | None:
    """The label of `R,G,B` or `#rrggbb`."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return int(color_labels(list(bytes.fromhex(text[1:]))))
    found = re.fullmatch(r"(\d+)\s*,\s*(\d+)\s*,\s*(\d+)", text)
    rgb = [int(part) for part in found.groups()] if found else []
    return int(color_labels(rgb)) if rgb and max(rgb) < 256 else None


@functools.cache
def voc_table() -> dict[int, int]:
    """The class number of each PASCAL VOC colour, which deals the number's bits out to R, G and B."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    rgb = (bits << np.array([[7], [6], [5]])).sum(axis=1)
    return {label: number for number, label in enumerate(color_labels(rgb).tolist())}
