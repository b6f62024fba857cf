"""The colour of each label, which depends on its number alone."""

import colorsys
from functools import cache

import numpy as np
from numpy.typing import NDArray

_CHOSEN = (
    "000000 2f6fdf f28e1c 2cb34a e0353f 9b59e8 17c3d6 f2dc2a f062b8 8c5a32 a6e22e "
    "0b7d75 a0204f 9ec3ff ffc49a 3b2f99 8ff0c0 7f7f14 dcb6ff 6e7b8b f4f1de"
)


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
