"""Find the subject of a photo, unaided or from hints. Its membership is its alpha."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.settings import BACKGROUND, SUBJECT, Settings
from acsfcm.core.windows import Window, shape_of
from acsfcm.engine.fcm import Assignment
from acsfcm.matting.matte import Matte, Mattes, matte_from_mask, matte_from_trimap
from acsfcm.matting.pyramid import UNKNOWN, Constraints, level_for
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.result import Findings
from acsfcm.methods.subject.detail import detailed
from acsfcm.methods.subject.hints import Hints, checked_hints
from acsfcm.methods.subject.looks import best_look, doubt_about, framed
from acsfcm.methods.subject.masks import Mask, joined_to
from acsfcm.methods.subject.things import things_in
from acsfcm.methods.subject.view import Crop, valid_cells

NO_SUBJECT = "No subject was found, so the cut-out is empty. If there is one, show it with --point or --box."

_SCREEN_AREA = 2_200_000
_DETAIL_AREA, _PREVIEW_DETAIL_AREA = 1_100_000, 200_000  # the most pixels that are decided one by one
_CENTRES_AREA = 40_000


@dataclass(frozen=True)
class MatteLabeller(Labeller):
    matte: Mattes
    spreads: NDArray[np.float32]
    """By label, from 0: the mean squared distance of its pixels to its centre."""

    def windows(self, memberships: Memberships) -> list[Window]:
        return self.matte[0].tiles()

    def opacity(self, window: Window, label: int, labels: NDArray[Any]) -> NDArray[np.uint8]:
        return self.matte.alpha(window) if label == SUBJECT else 255 - self.matte.alpha(window)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        opacity = self.matte.alpha(window).ravel()
        labels = np.subtract(BACKGROUND, opacity >= 128, dtype=np.uint16)
        if memberships == "none":
            return Assignment.of(labels)
        if memberships == "largest":
            largest = np.divide(np.maximum(opacity, 255 - opacity), 255, dtype=np.float32)
            return Assignment(labels, self.spreads.take(labels), largest[None])
        return Assignment.of(labels, np.divide([opacity, 255 - opacity], 255, dtype=np.float32))


def _matte_of(
    analysis: ImageAnalysis, marks: Constraints, deep: bool, most_pixels: int
) -> tuple[Matte, float]:
    """One thing's matte, and the doubt about it."""
    (look, rough), whole = best_look(analysis, marks, deep), analysis.pyramid.whole
    doubt = doubt_about(analysis, look, rough)
    marks.impose(rough, look.crop.level, look.crop.cells)
    subject = look.crop.window_of(rough | marks.any_foreground(look.crop.level, look.crop.cells))
    fine = Crop.of(analysis, framed(marks.box or subject or whole, whole), most_pixels)
    coarse = fine.taken_from(look.crop, rough) > 0.5
    box = (Constraints(box=marks.box).at(fine.level, fine.cells) == UNKNOWN) & bool(marks.box)
    mask = detailed(fine.rgb, coarse, box)
    # A hint on a part that has just been cleared, or won, takes all of that part back.
    obedient = mask.copy()
    marks.impose(obedient, fine.level, fine.cells)
    mask ^= joined_to(mask != coarse, obedient != mask)
    return matte_from_mask(analysis.pyramid, marks, fine.level, fine.cells, mask), doubt


def _mattes(analysis: ImageAnalysis, hints: Hints, deep: bool, most_pixels: int) -> tuple[Mattes, float]:
    """No full-size work is done until a matte is asked for a window. Left-out pixels are not cleared."""
    if hints.is_full_trimap:
        return Mattes(matte_from_trimap(analysis.pyramid, marks) for marks in hints.things), 0
    mattes, doubts = zip(
        *(_matte_of(analysis, marks, deep, most_pixels) for marks in hints.things), strict=True
    )
    return Mattes(mattes), max(doubts)


def preview_subject(
    analysis: ImageAnalysis, settings: Settings, most_pixels: int = _SCREEN_AREA
) -> NDArray[np.uint8]:
    """Opacity from 0 to 255, quickly, with the picture halved until it has no more than so many pixels."""
    level = level_for(analysis.pyramid.whole, most_pixels)
    mattes, _ = _mattes(
        analysis, checked_hints(analysis.image, settings), bool(settings.deep), _PREVIEW_DETAIL_AREA
    )
    opacity, valid = mattes.preview(level), valid_cells(analysis, level)
    return opacity if valid is None else opacity * valid


def _numbered_by_box(mattes: Mattes, mask: Mask) -> NDArray[np.int32]:
    """Where two things overlap, the smaller is taken to be in front."""
    numbers, largest = np.zeros(mask.shape, np.int32), np.ones(mask.shape, np.uint8)
    for number, matte in sorted(enumerate(mattes, 1), key=lambda each: -math.prod(shape_of(each[1].extent))):
        alpha = np.minimum(matte.alpha(), 128)
        numbers[(alpha >= largest) & mask], largest = number, np.maximum(largest, alpha)
    return numbers


def find_subject(analysis: ImageAnalysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    hints = checked_hints(analysis.image, settings)
    matte, doubt = _mattes(analysis, hints, bool(settings.deep), _DETAIL_AREA)

    level = level_for(analysis.pyramid.whole, _CENTRES_AREA)
    colours, is_subject = analysis.pyramid[level], matte.preview(level) >= 128
    valid = valid_cells(analysis, level)
    centres, spreads = np.zeros((2, 3)), np.zeros(3, np.float32)
    for label, cells in ((SUBJECT, is_subject), (BACKGROUND, ~is_subject)):
        if len(own := colours[cells if valid is None else cells & valid]):
            centres[label - 1], spreads[label] = own.mean(axis=0), own.var(axis=0).sum()

    labeller = MatteLabeller(analysis.image, 2, 2.0, matte, spreads)
    notes = (*hints.notes, NO_SUBJECT) if all(each.is_empty for each in matte) else hints.notes
    names = {SUBJECT: "subject", BACKGROUND: "background"}
    findings = Findings(
        "subject", settings, centres, list("RGB"), labeller.m, notes, names=names, doubt=doubt
    )
    if findings.object_labels() == [SUBJECT]:
        if len(matte) > 1:
            findings = replace(findings, instances=partial(_numbered_by_box, matte))
        elif settings.deep and settings.diameter is None:
            findings = replace(findings, instances=partial(things_in, analysis))
    return [labeller], findings
