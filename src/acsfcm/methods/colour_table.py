"""Label each of the 2**24 colours once, for pictures with many more pixels than that."""

import math
from dataclasses import dataclass

import numpy as np

from acsfcm.engine.fcm import Assignment
from acsfcm.image import Image, Window
from acsfcm.jit import ConstU8x1, U16x1, U32x1, kernel
from acsfcm.methods.labelling import Memberships
from acsfcm.methods.model import Model
from acsfcm.methods.pixel_labeller import PixelLabeller
from acsfcm.threads import map_threads

LEAST_PIXELS = 1 << 26
_LABEL_BITS = 0x3FF  # the low bits of a cost hold the label less 1, so an entry is one 8-byte fetch


def is_worth_a_table(model: Model, like: Image, shape: tuple[int, int]) -> bool:
    """For a picture of this shape, of which `like` is a part."""
    by_colour_alone = not (model.extractor.halo or model.extractor.position_scale)
    is_rgb = like.pixels.dtype == np.uint8 and like.bands == 3
    return by_colour_alone and is_rgb and math.prod(shape) >= LEAST_PIXELS


def colour_table(model: Model, like: Image, threads: int | None) -> U32x1:
    """For each colour, the bits of its cost and label, and of its largest membership.

    The index is (red − green, blue − green, green), modulo 256. Neighbouring pixels differ mostly in
    lightness, so their entries share cache lines.
    """
    table = np.empty((256, 256 * 256, 2), np.uint32)
    bluer, green = np.indices((256, 256), np.uint8)

    def fill(redder: int) -> None:
        colours = np.dstack([green + np.uint8(redder), green, green + bluer])
        labels, costs, (largest,) = model.assign(model.extractor.colours(colours, like), "largest")
        rounded = (costs.view(np.uint32) + _LABEL_BITS // 2) & ~np.uint32(_LABEL_BITS)
        table[redder, :, 0], table[redder, :, 1] = rounded | (labels - 1), largest.view(np.uint32)

    map_threads(fill, range(256), threads)
    return table.ravel()


@kernel
def _fetch(rgb: ConstU8x1, table: U32x1, labels: U16x1, costs: U32x1, largest: U32x1) -> None:
    one, two = np.uint64(1), np.uint64(2)
    for i in range(len(labels)):
        at = np.uint64(3 * i)
        red, green, blue = np.int64(rgb[at]), np.int64(rgb[at + one]), np.int64(rgb[at + two])
        entry = np.uint64(((red - green) & 255) << 17 | ((blue - green) & 255) << 9 | green << 1)
        costs[i], largest[i] = table[entry], table[entry + one]
    for i in range(len(labels)):
        labels[i] = (costs[i] & _LABEL_BITS) + 1
        costs[i] &= ~_LABEL_BITS


@dataclass(frozen=True, kw_only=True)
class TableLabeller(PixelLabeller):
    """Gives the same labels and memberships; costs are good to 1 part in 16,000."""

    table: U32x1

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        if memberships != "largest":
            return super().assign(window, memberships)
        rgb = (self.evened or self.picture).pixels[window].ravel()
        labels, floats = np.empty(len(rgb) // 3, np.uint16), np.empty((2, len(rgb) // 3), np.float32)
        _fetch(rgb, self.table, labels, *floats.view(np.uint32))
        return Assignment(labels, floats[0], floats[1:])
