"""Find the subject's matte: cluster the whole picture, look closer if it is small, and decide its outline."""

import math

from acsfcm.analysis import Analysis
from acsfcm.image import Window
from acsfcm.matting.marks import Marks
from acsfcm.matting.matte import Matte
from acsfcm.matting.pyramid import at_full_size, bounds, overlap, shape_of
from acsfcm.matting.starts import matte_from_mask, matte_from_trimap
from acsfcm.methods.subject.clicks import Look, follow_hints
from acsfcm.methods.subject.hints import Hints
from acsfcm.methods.subject.view import closer_view, whole_view

_SMALL = 0.6  # of the picture's area: a window that is worth a closer look
_MARGIN = 0.12  # of the subject's size, on each side
_GRID = 16  # windows snap to so many steps along the picture's shorter side, so most clicks reuse one
_LEAST_WINDOW = 48  # pixels
_PERHAPS = 0.3  # the membership from which a node is kept in the window


def _likely_window(first: Look, marks: Marks) -> Window | None:
    """The full-size window that holds all that may be the subject."""
    if marks.box:
        return marks.box
    if not first.mask.any():
        return None
    view = first.view
    likely = (
        view.painted(first.memberships > _PERHAPS) | first.mask | marks.any_foreground(view.level, view.cells)
    )
    return (cells := bounds(likely)) and at_full_size(cells, view.level)


def _framed(subject: Window, whole: Window) -> Window:
    """With some background around it."""
    step, size = math.ceil(min(shape_of(whole)) / _GRID), math.sqrt(math.prod(shape_of(subject)))
    axes = []
    for axis in subject:
        margin = max(_MARGIN * size, (_LEAST_WINDOW - axis.stop + axis.start) / 2)
        first, last = math.floor((axis.start - margin) / step), math.ceil((axis.stop + margin) / step)
        axes.append(slice(first * step, last * step))
    return overlap((axes[0], axes[1]), whole)


def find_matte(analysis: Analysis, hints: Hints, deep: bool) -> Matte:
    pyramid, marks = analysis.pyramid, hints.marks
    if hints.is_full_trimap:
        return matte_from_trimap(pyramid, marks)
    look = follow_hints(whole_view(analysis, deep), marks, deep)
    if likely := _likely_window(look, marks):
        window = _framed(likely, pyramid.whole)
        is_seen = analysis.image.valid is None or analysis.image.valid[window].any()
        if is_seen and math.prod(shape_of(window)) < _SMALL * math.prod(shape_of(pyramid.whole)):
            closer = follow_hints(closer_view(analysis, deep, window), marks, deep)
            look = closer if closer.mask.any() else look
    return matte_from_mask(pyramid, marks, look.view.level, look.view.cells, look.mask)
