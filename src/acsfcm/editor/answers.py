"""Ask the library for the result of some marks, and hand the page its planes at the screen's size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.editor.marks import BACKGROUND, SUBJECT, Marks
from acsfcm.editor.pictures import Picture, View
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.methods.corrections import apply_steps
from acsfcm.settings import Settings
from acsfcm.web.pictures import encoded_plane, step_for

_SIDE = 1400


@dataclass(frozen=True)
class Question:
    marks: Marks
    options: dict[str, Any]
    """Keywords of `segment`, apart from the marks."""
    view: View | None = None
    """A part to give exactly. Without one the answer is for the whole picture, and may be rough."""
    exact: bool = False
    unsure: bool = False


@dataclass(frozen=True)
class Answer:
    planes: dict[str, NDArray[Any]] = field(default_factory=dict)
    box: list[int] | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return self.facts | {
            "box": self.box,
            "planes": {name: encoded_plane(plane) for name, plane in self.planes.items()},
        }


def colours(count: int) -> list[str]:
    return list(map(hex_code, label_colours(count)))


def as_bytes(shares: NDArray[np.float32]) -> NDArray[np.uint8]:
    return (shares * np.float32(255) + np.float32(0.5)).astype(np.uint8)


def regions(picture: Picture, question: Question) -> Answer:
    """Merged regions keep the number of the first, so that no other changes its colour."""
    options = question.options | question.marks.options
    result = picture.cut(Settings(**options), options)
    outcome = apply_steps(question.marks.steps, result.labels, range(1, result.count + 1))
    view = question.view or picture.view({"step": step_for(picture.image.shape, _SIDE)})
    labels = outcome.merged_into[outcome.labels[view.taken]]
    count = len(np.unique(outcome.merged_into[1:]))
    facts = {
        "colours": colours(result.count),
        "names": outcome.names,
        "count": count,
        "notes": result.findings.notes,
    }
    return Answer({"labels": labels}, view.box(labels.shape), facts)


def _overridden(alpha: NDArray[np.uint8], marks: Marks, picture: Picture) -> NDArray[np.uint8]:
    if not marks.steps:
        return alpha
    labels = np.where(alpha > 127, np.uint8(SUBJECT), np.uint8(BACKGROUND))
    outcome = apply_steps(marks.steps, labels, (SUBJECT, BACKGROUND), alpha.shape[1] / picture.image.shape[1])
    return np.where(outcome.is_painted, (outcome.labels == SUBJECT) * np.uint8(255), alpha)


def subject(picture: Picture, question: Question) -> Answer:
    from acsfcm.methods.subject import preview_subject

    marks, view = question.marks, question.view
    options = question.options | marks.options
    settings = Settings(**options, trimap=picture.painters["subject"].paint(marks.dabs))
    if view:
        alpha = _overridden(as_bytes(picture.cut(settings, (options, marks.dabs)).alpha), marks, picture)[
            view.taken
        ]
        return Answer({"alpha": alpha}, view.box(alpha.shape))
    alpha = _overridden(as_bytes(preview_subject(picture.analysis, settings)), marks, picture)
    return Answer({"alpha": alpha}, [0, 0, *picture.image.shape[::-1]])
