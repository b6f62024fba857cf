"""Find the subject of a photo, unaided or from hints. Its membership is its alpha."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.settings import Settings
from acsfcm.core.windows import Window, bounds, origin_of, overlap, shape_of, shifted
from acsfcm.engine.fcm import Assignment
from acsfcm.matting.constraints import FOREGROUND, Constraints
from acsfcm.matting.matte import Matte
from acsfcm.matting.pyramid import at_full_size, at_level, level_for
from acsfcm.matting.starts import matte_from_mask, matte_from_trimap
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.result import Findings
from acsfcm.methods.subject.clicks import Look, follow_hints, mask_of
from acsfcm.methods.subject.hints import Hints, checked_hints
from acsfcm.methods.subject.view import CLOSER_AREA, View, closer_view, valid_cells, whole_view

SUBJECT, BACKGROUND = 1, 2

# The share of the picture below which a window is worth a closer look: with finer pixels, and without.
_SMALL, _TINY = 0.6, 0.2
_MARGIN = 0.12  # of the subject's size, on each side
_GRID = 16  # windows snap to so many steps along the picture's shorter side, so most clicks reuse one
_LEAST_WINDOW = 48  # pixels
_WIDENINGS = 2  # of a window that the subject runs out of
_PERHAPS = 0.3  # the membership from which a node is kept in the window

NO_SUBJECT = "No subject was found, so the cut-out is empty. If there is one, show it with --point or --box."

_SCREEN_AREA = 2_200_000
_CENTRES_AREA = 40_000


@dataclass(frozen=True)
class MatteLabeller(Labeller):
    matte: Matte
    spreads: NDArray[np.float32]
    """By label, from 0: the mean squared distance of its pixels to its centre."""

    def windows(self, memberships: Memberships) -> list[Window]:
        return self.matte.tiles()

    def opacity(self, window: Window, label: int, labels: NDArray[Any]) -> NDArray[np.uint8]:
        return self.matte.alpha(window) if label == SUBJECT else 255 - self.matte.alpha(window)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        opacity, nothing = self.matte.alpha(window).ravel(), np.empty(0, np.float32)
        labels = np.subtract(BACKGROUND, opacity >= 128, dtype=np.uint16)
        if memberships == "none":
            return Assignment(labels, nothing, np.empty((0, len(labels)), np.float32))
        if memberships == "largest":
            largest = np.divide(np.maximum(opacity, 255 - opacity), 255, dtype=np.float32)
            return Assignment(labels, self.spreads.take(labels), largest[None])
        return Assignment(labels, nothing, np.divide([opacity, 255 - opacity], 255, dtype=np.float32))


def _likely_window(look: Look, marks: Constraints) -> Window | None:
    """The full-size window that holds all that may be the subject."""
    view = look.view
    likely = view.painted(look.chosen | (look.memberships > _PERHAPS)) | marks.any_foreground(
        view.level, view.cells
    )
    cells = bounds(likely) if look.chosen.any() else None
    if cells is None:
        return None
    return at_full_size(shifted(cells, origin_of(view.cells)), view.level)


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


def _closer_look(analysis: ImageAnalysis, marks: Constraints, deep: bool, subject: Window) -> Look | None:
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


def _whereabouts(view: View, marks: Constraints, deep: bool, whole: Window) -> Window | None:
    """Further points move the window only if they lie outside it. A closer look places the others better."""
    further = [point for point in marks.points if point[2] == FOREGROUND][1:]
    fewer = replace(marks, points=tuple(point for point in marks.points if point not in further))
    if likely := _likely_window(follow_hints(view, fewer, deep), fewer):
        rows, columns = _framed(likely, whole)
        if all(rows.start <= y < rows.stop and columns.start <= x < columns.stop for x, y, _ in further):
            return likely
    return _likely_window(follow_hints(view, marks, deep), marks)


def _best_look(analysis: ImageAnalysis, marks: Constraints, deep: bool) -> Look:
    view, whole = whole_view(analysis, deep), analysis.pyramid.whole
    subject = marks.box or _whereabouts(view, marks, deep, whole)
    closer = _closer_look(analysis, marks, deep, subject) if subject else None
    for _ in range(_WIDENINGS):
        if closer and not marks.box and _is_cut_off(closer, whole):
            closer = _closer_look(analysis, marks, deep, at_full_size(closer.view.cells, closer.view.level))
    return closer or follow_hints(view, marks, deep)


def find_matte(analysis: ImageAnalysis, hints: Hints, deep: bool) -> Matte:
    if hints.is_full_trimap:
        return matte_from_trimap(analysis.pyramid, hints.marks)
    look = _best_look(analysis, hints.marks, deep)
    view = look.view
    return matte_from_mask(analysis.pyramid, hints.marks, view.level, view.cells, mask_of(look, hints.marks))


def subject_matte(analysis: ImageAnalysis, settings: Settings) -> Matte:
    """No full-size work is done until the matte is asked for a window. Left-out pixels are not cleared."""
    return find_matte(analysis, checked_hints(analysis.image, settings), bool(settings.deep))


def preview_subject(
    analysis: ImageAnalysis, settings: Settings, most_pixels: int = _SCREEN_AREA
) -> NDArray[np.uint8]:
    """Opacity from 0 to 255, quickly, with the picture halved until it has no more than so many pixels."""
    level = level_for(analysis.pyramid.whole, most_pixels)
    opacity, valid = subject_matte(analysis, settings).preview(level), valid_cells(analysis, level)
    return opacity if valid is None else opacity * valid


def find_subject(analysis: ImageAnalysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    hints = checked_hints(analysis.image, settings)
    matte = find_matte(analysis, hints, bool(settings.deep))

    level = level_for(analysis.pyramid.whole, _CENTRES_AREA)
    colours, is_subject = analysis.pyramid[level], matte.preview(level) >= 128
    valid = valid_cells(analysis, level)
    centres, spreads = np.zeros((2, 3)), np.zeros(3, np.float32)
    for label, cells in ((SUBJECT, is_subject), (BACKGROUND, ~is_subject)):
        if len(own := colours[cells if valid is None else cells & valid]):
            centres[label - 1], spreads[label] = own.mean(axis=0), own.var(axis=0).sum()

    labeller = MatteLabeller(analysis.image, 2, 2.0, matte, spreads)
    notes = (*hints.notes, NO_SUBJECT) if matte.is_empty else hints.notes
    names = {SUBJECT: "subject", BACKGROUND: "background"}
    return [labeller], Findings("subject", settings, centres, list("RGB"), labeller.m, notes, names=names)
