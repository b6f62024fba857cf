"""Carry labels from the working image to full size, with outlines that follow the picture's own edges.

A form of joint bilateral upsampling (Kopf et al., 2007), in which colour counts for less where it is
unreliable. So a clean edge is followed to the pixel, and a smooth line is drawn through fur, blur and grain.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import ConstU8x2, F32x2, F32x3, I64x1, U16x2, kernel
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans
from acsfcm.features.working_image import WorkingImage
from acsfcm.measure.connected import Runs

_HALO = 3  # working pixels on each side that vote
_SIDE = 2 * _HALO + 1
# The squared difference in colour that is put down to chance: at the least, for each unit of
# squared grain between pixels, and for each unit of a label's variance nearby.
_LEAST_TOLERANCE, _GRAIN_TOLERANCE, _VARIANCE_TOLERANCE = 150, 8000, 4
_MOST_STEP, _MOST_GRAIN = 6, 2  # in levels of green; a strong edge still shows through any grain
_f32 = np.float32


def _nearness(factor: int) -> NDArray[np.float32]:
    """(voter's row, voter's column, pixel of the middle cell): each voter's weight, fading to 0."""
    within = (np.arange(factor) + 0.5) / factor - 0.5
    squares = np.square(np.arange(-_HALO, _HALO + 1)[:, None] - within)
    distances = squares[:, None, :, None] + squares[None, :, None, :]
    weights = (1 - distances / (_HALO + 0.5) ** 2).clip(0) ** 2
    return weights.reshape(_SIDE, _SIDE, -1).astype(np.float32)


@kernel
def _redraw(
    full: ConstU8x2,
    small: ConstU8x2,
    labels: U16x2,
    factor: int,
    nearness: F32x3,
    cells: I64x1,
    first_row: int,
    scratch: F32x2,
    voters: U16x2,
    out: U16x2,
) -> None:
    """Each pixel of the cells given takes the label that is most common nearby and most like it in colour.

    Pictures come as (height, 3 × width), and `labels` has a border of zeros, _HALO wide. `out` holds
    the picture's rows from `first_row` on.
    """
    red, green, blue = scratch[0], scratch[1], scratch[2]
    votes, best, winner = scratch[3], scratch[4], scratch[5]
    size, middle = factor * factor, (factor + 1) * (factor // 2)
    for cell in cells:
        row, column = divmod(cell, labels.shape[1] - 2 * _HALO)
        top, left = row * factor, column * factor
        height, width = min(factor, len(full) - top), min(factor, out.shape[1] - left)
        for y in range(factor):
            source = full[top + min(y, height - 1), 3 * left :]
            for x in range(factor):
                at, start = np.uint64(y * factor + x), 3 * min(x, width - 1)
                red[at], green[at], blue[at] = source[start], source[start + 1], source[start + 2]
                best[at] = -1
        # An edge makes one large step, and grain makes many.
        grain = _f32(0)
        for i in range(size - 3):
            grain += min(abs(green[i] - green[i + 1]), abs(green[i + 2] - green[i + 3]), _f32(_MOST_STEP))
        grain_tolerance = (
            _f32(_LEAST_TOLERANCE) + _f32(_GRAIN_TOLERANCE) * min(grain / _f32(size), _f32(_MOST_GRAIN)) ** 2
        )
        for y in range(_SIDE):
            for x in range(_SIDE):
                voters[y, x] = labels[row + y, column + x]
        # Only a label of this cell or of one beside it can win.
        for candidate in range(9):
            label = voters[_HALO - 1 + candidate // 3, _HALO - 1 + candidate % 3]
            if label == 0:
                continue
            for i in range(size):
                votes[i] = 0
            total = r = g = b = squares = _f32(0)
            for y in range(_SIDE):
                for x in range(_SIDE):
                    if voters[y, x] != label:
                        continue
                    voters[y, x], near = 0, nearness[y, x]
                    for i in range(size):
                        votes[i] += near[i]
                    colour, weight = small[row + y - _HALO, 3 * (column + x - _HALO) :], near[middle]
                    its_r, its_g, its_b = _f32(colour[0]), _f32(colour[1]), _f32(colour[2])
                    total += weight
                    r, g, b = r + weight * its_r, g + weight * its_g, b + weight * its_b
                    squares += weight * (its_r * its_r + its_g * its_g + its_b * its_b)
            r, g, b = r / total, g / total, b / total
            tolerance = grain_tolerance + _f32(_VARIANCE_TOLERANCE) * (
                squares / total - r * r - g * g - b * b
            )
            for i in range(size):
                alike = tolerance / (tolerance + (red[i] - r) ** 2 + (green[i] - g) ** 2 + (blue[i] - b) ** 2)
                score = votes[i] * alike * alike * alike
                winner[i] += (_f32(label) - winner[i]) * _f32(score > best[i])
                best[i] = max(best[i], score)
        for y in range(height):
            target, chosen = out[top - first_row + y, left:], winner[y * factor :]
            for x in range(width):
                target[x] = np.int32(chosen[x])


def to_full_size(
    working: WorkingImage, labels: NDArray[np.uint16], valid: NDArray[np.bool_] | None, threads: int | None
) -> Runs:
    """`labels` are on the working image, 0 where left out; `valid` is the picture's."""
    factor, (height, width, _) = working.factor, working.full.shape
    if factor == 1:
        return Runs.of(labels)
    padded = np.pad(labels, _HALO)
    is_mixed = np.zeros(labels.shape, bool)
    for down, across in np.ndindex(3, 3):
        other = padded[_HALO - 1 + down :, _HALO - 1 + across :][: labels.shape[0], : labels.shape[1]]
        is_mixed |= (other != labels) & (other != 0)
    is_mixed &= labels != 0
    nearness = _nearness(factor)
    full, small = working.full.reshape(height, -1), working.rgb.reshape(len(labels), -1)

    def strip(cells: slice) -> Runs:
        """A strip stays in the cache until it is runs, so no array of the full size is made."""
        rows = slice(cells.start * factor, cells.stop * factor)
        out = labels[cells].repeat(factor, axis=1)[:, :width].repeat(factor, axis=0)[: height - rows.start]
        mixed = np.flatnonzero(is_mixed[cells]) + cells.start * labels.shape[1]
        scratch, voters = np.zeros((6, factor**2), np.float32), np.empty((_SIDE, _SIDE), np.uint16)
        _redraw(full, small, padded, factor, nearness, mixed, rows.start, scratch, voters, out)
        return Runs.of(out if valid is None else out * valid[rows])

    return Runs.stacked(map_threads(strip, spans(len(labels), 16), threads))
