"""Find the subject of a photo, unaided or from hints. Its membership is its alpha."""

import numpy as np
from numpy.typing import NDArray

from acsfcm.analysis import Analysis
from acsfcm.matting.matte import Matte
from acsfcm.matting.pyramid import level_for
from acsfcm.methods.labelling import Labeller
from acsfcm.methods.result import Findings
from acsfcm.methods.subject.hints import checked_hints
from acsfcm.methods.subject.labeller import BACKGROUND, SUBJECT, MatteLabeller
from acsfcm.methods.subject.search import find_matte
from acsfcm.methods.subject.view import valid_cells
from acsfcm.settings import Settings

NO_SUBJECT = "No subject was found, so the cut-out is empty. If there is one, show it with --point or --box."

_SCREEN_AREA = 2_200_000
_CENTRES_AREA = 40_000


def subject_matte(analysis: Analysis, settings: Settings) -> Matte:
    """No full-size work is done until the matte is asked for a window. Left-out pixels are not cleared."""
    return find_matte(analysis, checked_hints(analysis.image, settings), bool(settings.deep))


def preview_subject(
    analysis: Analysis, settings: Settings, most_pixels: int = _SCREEN_AREA
) -> NDArray[np.uint8]:
    """Opacity from 0 to 255, quickly, with the picture halved until it has no more than so many pixels."""
    level = level_for(analysis.pyramid.whole, most_pixels)
    opacity, valid = subject_matte(analysis, settings).preview(level), valid_cells(analysis, level)
    return opacity if valid is None else opacity * valid


def find_subject(analysis: Analysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    hints = checked_hints(analysis.image, settings)
    matte = find_matte(analysis, hints, bool(settings.deep))

    level = level_for(analysis.pyramid.whole, _CENTRES_AREA)
    colours, is_subject = analysis.pyramid[level], matte.preview(level) >= 128
    valid = valid_cells(analysis, level)
    centres, spreads = np.zeros((2, 3)), np.zeros(3, np.float32)
    for label, cells in ((SUBJECT, is_subject), (BACKGROUND, ~is_subject)):
        if len(own := colours[cells if valid is None else cells & valid]):
            centres[label - 1], spreads[label] = own.mean(axis=0), own.var(axis=0).sum()

    labeller = MatteLabeller(analysis.image, matte, spreads)
    notes = (*hints.notes, NO_SUBJECT) if matte.is_empty else hints.notes
    names = {SUBJECT: "subject", BACKGROUND: "background"}
    return [labeller], Findings("subject", settings, centres, list("RGB"), labeller.m, notes, names=names)
