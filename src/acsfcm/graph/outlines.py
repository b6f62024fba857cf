"""Carry labels from the working image to the full picture, with outlines that follow its own edges."""

import numpy as np
from numpy.typing import NDArray

from acsfcm.graph.working_image import WorkingImage
from acsfcm.jit import ConstU8x2, F32x2, I64x1, U16x2, kernel
from acsfcm.threads import map_threads, spans

_HALO = 2  # working pixels on each side that vote
_VOTERS = (2 * _HALO + 1) ** 2
_f32 = np.float32


@kernel
def _redraw(
    full: ConstU8x2, small: ConstU8x2, labels: U16x2, factor: int, cells: I64x1, scratch: F32x2, out: U16x2
) -> None:
    """Each pixel of the cells given takes the label whose working pixels nearby are most like it in colour.

    Pictures come as (height, 3 × width), and `labels` has a border of zeros, _HALO wide.
    """
    red, green, blue, down, across = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    votes, best, winner, voters = scratch[5], scratch[6], scratch[7], scratch[8]
    side = 2 * _HALO + 1
    for cell in cells:
        row, column = divmod(cell, labels.shape[1] - 2 * _HALO)
        top, left = row * factor, column * factor
        height, width = min(factor, len(out) - top), min(factor, out.shape[1] - left)
        size = height * width
        for y in range(height):
            source = full[top + y, 3 * left :]
            for x in range(width):
                at = np.uint64(y * width + x)
                red[at], green[at], blue[at] = source[3 * x], source[3 * x + 1], source[3 * x + 2]
                down[at], across[at], best[at] = (y + 0.5) / factor - 0.5, (x + 0.5) / factor - 0.5, -1
        # Where the picture is grainy, colour says little, and nearness draws a smooth line instead.
        grain, beside = _f32(0), green[1:]
        for i in range(size - 1):
            grain += abs(green[i] - beside[i])
        doubt = _f32(150) + _f32(20) * (grain / _f32(size)) ** 2
        for voter in range(_VOTERS):
            voters[voter] = labels[row + voter // side, column + voter % side]
        for leader in range(_VOTERS):
            label = voters[leader]
            if label == 0:
                continue
            for i in range(size):
                votes[i] = 0
            for voter in range(leader, _VOTERS):
                if voters[voter] != label:
                    continue
                voters[voter] = 0
                dy, dx = voter // side - _HALO, voter % side - _HALO
                colour = small[row + dy, 3 * (column + dx) :]
                r, g, b = _f32(colour[0]), _f32(colour[1]), _f32(colour[2])
                for i in range(size):
                    near = max(
                        _f32(1) - ((down[i] - _f32(dy)) ** 2 + (across[i] - _f32(dx)) ** 2) * _f32(0.16),
                        _f32(0),
                    )
                    alike = (
                        near * doubt / (doubt + (red[i] - r) ** 2 + (green[i] - g) ** 2 + (blue[i] - b) ** 2)
                    )
                    votes[i] += alike * alike
            for i in range(size):
                winner[i] += (label - winner[i]) * _f32(votes[i] > best[i])
                best[i] = max(best[i], votes[i])
        for y in range(height):
            target, chosen = out[top + y, left:], winner[y * width :]
            for x in range(width):
                target[x] = np.int32(chosen[x])


def to_full_size(
    working: WorkingImage, labels: NDArray[np.uint16], valid: NDArray[np.bool_] | None, threads: int | None
) -> NDArray[np.uint16]:
    """`labels` are on the working image, 0 where left out; `valid` is the picture's."""
    factor, (height, width, _) = working.factor, working.full.shape
    if factor == 1:
        return labels
    padded = np.pad(labels, _HALO)
    is_mixed = np.zeros(labels.shape, bool)
    for down, across in np.ndindex(3, 3):
        other = padded[_HALO - 1 + down :, _HALO - 1 + across :][: labels.shape[0], : labels.shape[1]]
        is_mixed |= (other != labels) & (other != 0)
    is_mixed &= labels != 0
    out = np.empty((height, width), np.uint16)
    full, small = working.full.reshape(height, -1), working.rgb.reshape(len(labels), -1)

    def work(cells: slice) -> None:
        rows = slice(cells.start * factor, cells.stop * factor)
        out[rows] = labels[cells].repeat(factor, axis=1)[:, :width].repeat(factor, axis=0)[: len(out[rows])]
        mixed = np.flatnonzero(is_mixed[cells]) + cells.start * labels.shape[1]
        _redraw(full, small, padded, factor, mixed, np.zeros((9, max(factor**2, _VOTERS)), np.float32), out)
        if valid is not None:
            out[rows] *= valid[rows]

    map_threads(work, spans(len(labels), 16), threads)
    return out
