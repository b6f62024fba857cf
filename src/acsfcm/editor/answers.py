"""Ask the library for the result of some marks, and hand the page its planes at the screen's size."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.settings import Settings
from acsfcm.editor.marks import BACKGROUND, SUBJECT, EditorMarks
from acsfcm.editor.pictures import Picture, Viewport
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.methods.corrections import CorrectedLabels, apply_steps
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.subject.search import find_subject, preview_subject
from acsfcm.web.pictures import encoded_plane, step_for

_SIDE = 1400


@dataclass(frozen=True)
class Question:
    marks: EditorMarks
    options: dict[str, Any]
    """Keywords of `segment`, apart from the marks."""
    view: Viewport | None = None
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


def label_view(
    labeller: Labeller, view: Viewport, which: Memberships
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Full-size labels and the first plane of memberships. Only the blocks in view are worked out."""
    picture = labeller.picture
    labels, shares = np.zeros(picture.shape, np.uint8), np.zeros(picture.shape, np.float32)
    for window in filter(view.overlaps, labeller.windows(which)):
        found, shape = labeller.assign(window, which), labels[window].shape
        valid = True if picture.valid is None else picture.valid[window]
        labels[window] = found.labels.reshape(shape) * valid
        shares[window] = found.memberships[0].reshape(shape) * valid
    return labels, shares


def regions(picture: Picture, question: Question) -> Answer:
    """Merged regions keep the number of the first, so that no other changes its colour."""
    result = picture.cut(Settings(**question.options | question.marks.options))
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


def class_answer(
    outcome: CorrectedLabels,
    largest: NDArray[Any] | None,
    ids: list[int],
    view: Viewport,
    is_thinned: bool = False,
) -> Answer:
    """The page knows classes by their `ids`. The arrays are of full size, unless `is_thinned`."""
    taken = np.s_[:, :] if is_thinned else view.taken
    labels = np.array([0, *ids], outcome.labels.dtype)[outcome.labels[taken]]
    planes = {"labels": labels}
    if largest is not None:
        planes["unsure"] = as_bytes(1 - largest[taken]) * (labels > 0) * ~outcome.is_painted[taken]
    areas = np.bincount(labels.ravel(), minlength=ids[-1] + 1)[ids]
    shares = dict(zip(ids, (areas / max(areas.sum(), 1)).tolist(), strict=True))
    return Answer(planes, view.box(labels.shape), {"colours": colours(ids[-1]), "shares": shares})


def given_classes(picture: Picture, question: Question) -> Answer:
    result = picture.cut(Settings(**question.options))
    view = question.view or picture.view({"step": step_for(picture.image.shape, _SIDE)})
    largest = label_view(result.pages[0].labeller, view, "largest")[1] if question.unsure else None
    ids = list(range(1, result.count + 1))
    answer = class_answer(apply_steps(question.marks.steps, result.labels, ids), largest, ids, view)
    names = result.findings.names
    classes = [{"number": label, "name": names.get(label) or f"Class {label}"} for label in ids]
    return replace(answer, facts=answer.facts | {"classes": classes, "notes": result.findings.notes})


def subject(picture: Picture, question: Question) -> Answer:
    marks, view, (height, width) = question.marks, question.view, picture.image.shape
    trimap = picture.painters["subject"].paint(marks.dabs)
    settings = Settings(**question.options | marks.options, trimap=trimap)
    if view:
        [labeller], _ = find_subject(picture.analysis, settings)
        labels, memberships = label_view(labeller, view, "all")
        taken, alpha = view.taken, as_bytes(memberships[view.taken])
    else:
        taken, alpha = np.s_[:, :], preview_subject(picture.analysis, settings)
        labels = np.where(alpha > 127, np.uint8(SUBJECT), np.uint8(BACKGROUND))
    if marks.steps:
        outcome = apply_steps(marks.steps, labels, (SUBJECT, BACKGROUND), labels.shape[1] / width)
        alpha = np.where(outcome.is_painted[taken], (outcome.labels[taken] == SUBJECT) * np.uint8(255), alpha)
    prompt = None if view or alpha.any() else "No subject was found. Click on it, or drag a box around it."
    return Answer(
        {"alpha": alpha}, view.box(alpha.shape) if view else [0, 0, width, height], {"prompt": prompt}
    )
