"""Find the subject's matte: cluster the whole picture, look closer if it is small, and decide its outline."""

import math
from dataclasses import replace

from acsfcm.analysis import Analysis
from acsfcm.image import Window
from acsfcm.matting.marks import FOREGROUND, Marks
from acsfcm.matting.matte import Matte
from acsfcm.matting.pyramid import at_full_size, at_level, bounds, level_for, overlap, shape_of
from acsfcm.matting.starts import matte_from_mask, matte_from_trimap
from acsfcm.methods.subject.clicks import Look, follow_hints, mask_of
from acsfcm.methods.subject.hints import Hints
from acsfcm.methods.subject.view import CLOSER_AREA, View, closer_view, whole_view

# The share of the picture below which a window is worth a closer look: with finer pixels, and without.
_SMALL, _TINY = 0.6, 0.2
_MARGIN = 0.12  # of the subject's size, on each side
_GRID = 16  # windows snap to so many steps along the picture's shorter side, so most clicks reuse one
_LEAST_WINDOW = 48  # pixels
_WIDENINGS = 2  # of a window that the subject runs out of
_PERHAPS = 0.3  # the membership from which a node is kept in the window


def _likely_window(look: Look, marks: Marks) -> Window | None:
    """The full-size window that holds all that may be the subject."""
    view = look.view
    likely = view.painted(look.chosen | (look.memberships > _PERHAPS)) | marks.any_foreground(
        view.level, view.cells
    )
    cells = bounds(likely) if look.chosen.any() else None
    if cells is None:
        return None
    rows, columns = (
        slice(own.start + part.start, own.start + part.stop)
        for own, part in zip(view.cells, cells, strict=True)
    )
    return at_full_size((rows, columns), view.level)


def _framed(subject: Window, whole: Window) -> Window:
    """With some background around it."""
    step, size = math.ceil(min(shape_of(whole)) / _GRID), math.sqrt(math.prod(shape_of(subject)))
    axes = []
    for axis in subject:
        margin = max(_MARGIN * size, (_LEAST_WINDOW - axis.stop + axis.start) / 2)
        first, last = math.floor((axis.start - margin) / step), math.ceil((axis.stop + margin) / step)
        axes.append(slice(first * step, last * step))
    return overlap((axes[0], axes[1]), whole)


def _is_cut_off(look: Look, whole: Window) -> bool:
    """Whether the subject runs into a side of the view that is not the picture's."""
    mask = look.view.painted(look.chosen)
    limits = at_level(whole, look.view.level)
    return any(
        (own.start > limit.start and lines[0].any()) or (own.stop < limit.stop and lines[-1].any())
        for own, limit, lines in zip(look.view.cells, limits, (mask, mask.T), strict=True)
    )


def _closer_look(analysis: Analysis, marks: Marks, deep: bool, subject: Window) -> Look | None:
    """None if the subject is too large to gain by it, or is not found again."""
    whole, valid = analysis.pyramid.whole, analysis.image.valid
    window = _framed(subject, whole)
    shows_more_pixels = level_for(window, CLOSER_AREA) < level_for(whole)
    if math.prod(shape_of(window)) >= (_SMALL if shows_more_pixels else _TINY) * math.prod(shape_of(whole)):
        return None
    if valid is not None and not valid[window].any():
        return None
    look = follow_hints(closer_view(analysis, deep, window), marks, deep)
    return look if look.chosen.any() else None


def _whereabouts(view: View, marks: Marks, deep: bool, whole: Window) -> Window | None:
    """Further points move the window only if they lie outside it. A closer look places the others better."""
    further = [point for point in marks.points if point[2] == FOREGROUND][1:]
    fewer = replace(marks, points=tuple(point for point in marks.points if point not in further))
    if likely := _likely_window(follow_hints(view, fewer, deep), fewer):
        rows, columns = _framed(likely, whole)
        if all(rows.start <= y < rows.stop and columns.start <= x < columns.stop for x, y, _ in further):
            return likely
    return _likely_window(follow_hints(view, marks, deep), marks)


def _best_look(analysis: Analysis, marks: Marks, deep: bool) -> Look:
    view, whole = whole_view(analysis, deep), analysis.pyramid.whole
    subject = marks.box or _whereabouts(view, marks, deep, whole)
    closer = _closer_look(analysis, marks, deep, subject) if subject else None
    for _ in range(_WIDENINGS):
        if closer and not marks.box and _is_cut_off(closer, whole):
            closer = _closer_look(analysis, marks, deep, at_full_size(closer.view.cells, closer.view.level))
    return closer or follow_hints(view, marks, deep)


def find_matte(analysis: Analysis, hints: Hints, deep: bool) -> Matte:
    if hints.is_full_trimap:
        return matte_from_trimap(analysis.pyramid, hints.marks)
    look = _best_look(analysis, hints.marks, deep)
    view = look.view
    return matte_from_mask(analysis.pyramid, hints.marks, view.level, view.cells, mask_of(look, hints.marks))
