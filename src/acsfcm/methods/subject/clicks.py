"""Correct a mask a click at a time, so that a point only adds and an excluded point only takes away.

A click that the mask already obeys changes nothing. For any other, SAM or the clustering proposes a new mask,
and only the change that is joined to the click is taken. If there is none, the pixels like it nearby change.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from acsfcm.core.windows import shape_of, whole_window, widened
from acsfcm.matting.pyramid import BACKGROUND, FOREGROUND, Constraints
from acsfcm.methods.subject.masks import Mask, depths, joined_to
from acsfcm.methods.subject.view import Crop

_MOST_PROPOSALS = 24  # which bounds the time
_ALONG_STROKE = np.array([0.5, 0.1, 0.9, 0.3, 0.7])
_REACH, _LEAST_REACH, _MOST_REACH = 3, 5, 40  # of a local change: for each cell of its depth, and in cells
_BITE = 5  # the side of what an excluded point may take, for each cell of its depth
_COLOUR_REACH = 40  # in 8-bit levels


class Click(NamedTuple):
    row: int
    column: int
    is_subject: bool


Proposer = Callable[[Mask, tuple[Click, ...]], Mask]
"""From a mask and the corrections so far, the last of which it disobeys, to a better one."""


def clicks_on(crop: Crop, marks: Constraints) -> list[Click]:
    """The points, and then a few places along the strokes."""
    (height, width), clicks = shape_of(crop.cells), []
    for x, y, side in marks.points:
        row, column = (y >> crop.level) - crop.cells[0].start, (x >> crop.level) - crop.cells[1].start
        if 0 <= row < height and 0 <= column < width:
            clicks.append(Click(row, column, side == FOREGROUND))
    if marks.painted:
        painted, allowed = marks.painted[crop.level][crop.cells], marks.at(crop.level, crop.cells)
        for side in (FOREGROUND, BACKGROUND):
            strokes, _ = ndimage.label((painted == side) & (allowed == side), np.ones((3, 3)))
            places = list(ndimage.value_indices(strokes, ignore_value=0).values())
            for rows, columns in places[:_MOST_PROPOSALS]:
                taken = (_ALONG_STROKE * len(rows)).astype(int)
                clicks += [Click(int(rows[at]), int(columns[at]), side == FOREGROUND) for at in taken]
    return clicks


def _depth(mask: Mask, click: Click) -> int:
    return int(depths(mask != click.is_subject)[click[:2]])


def _mend_locally(crop: Crop, mask: Mask, click: Click, clicks: tuple[Click, ...]) -> None:
    """Change the cells that are near the click in place and colour."""
    reach = min(_LEAST_REACH + _REACH * _depth(mask, click), _MOST_REACH)
    cell = slice(click.row, click.row + 1), slice(click.column, click.column + 1)
    window = widened(cell, reach, whole_window(mask.shape))
    rows, columns = np.ogrid[window]
    colours = crop.rgb[window].astype(np.float32)
    # It stops half-way to any earlier correction of the other side.
    own, *others = (
        ((rows - other.row) ** 2 + (columns - other.column) ** 2) / reach**2
        + np.square(colours - crop.rgb[other[:2]]).sum(axis=2) / _COLOUR_REACH**2
        for other in (click, *(other for other in clicks if other.is_subject != click.is_subject))
    )
    mask[window][own < np.min([np.ones_like(own), *others], axis=0)] = click.is_subject


def corrected(crop: Crop, mask: Mask, marks: Constraints, propose: Proposer) -> Mask:
    clicks, mask = clicks_on(crop, marks), mask.copy()
    taken: tuple[Click, ...] = ()
    while wrong := [click for click in clicks if mask[click[:2]] != click.is_subject and click not in taken]:
        # Each side's clicks keep their order. Between the sides, people mend the larger error first.
        firsts = list({click.is_subject: click for click in reversed(wrong)}.values())
        click = max(firsts, key=lambda click: _depth(mask, click)) if firsts[1:] else firsts[0]
        taken += (click,)
        if len(taken) <= _MOST_PROPOSALS:
            change = joined_to((mask != click.is_subject) & (propose(mask, taken) != mask), click[:2])
            # An excluded point near the outline cannot mean most of the subject.
            if click.is_subject or change.sum() < max((_BITE * _depth(mask, click)) ** 2, mask.sum() / 4):
                mask ^= change
        if mask[click[:2]] != click.is_subject:
            _mend_locally(crop, mask, click, taken)
    return mask
