"""Ask the library for the result of some marks, and hand the page its planes at the screen's size."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.settings import Settings
from acsfcm.editor.pictures import Picture, Viewport
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.io.tiles import ArraySource
from acsfcm.jobs.marks import BACKGROUND, SUBJECT, Marks
from acsfcm.methods.classes.preparing import prepared
from acsfcm.methods.corrections import (
    CorrectedLabels,
    Erase,
    Paint,
    apply_steps,
    edit_objects,
    found_objects,
    object_names,
)
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.subject.search import preview_subject
from acsfcm.methods.taught.preview import Preview
from acsfcm.pipeline import class_labellers
from acsfcm.web.pictures import encoded_plane, step_for

_SIDE = 1400
_UNLIKE = "This picture is unlike any that has strokes, so its classes are guesses. Paint a few here."


@dataclass(frozen=True)
class Question:
    marks: Marks
    settings: Settings
    """With the marks applied, and with the model of taught classes."""
    view: Viewport | None = None
    """A part to give exactly. Without one the answer is for the whole picture, and may be rough."""
    exact: bool = False
    unsure: bool = False
    is_rough: bool = False

    def part(self, picture: Picture) -> Viewport:
        return self.view or picture.view({"step": step_for(picture.image.shape, _SIDE)})


@dataclass(frozen=True)
class Answer:
    planes: dict[str, tuple[NDArray[Any], list[int]]] = field(default_factory=dict)
    """Each with the part of the picture that it covers."""
    facts: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        planes = {name: encoded_plane(plane) | {"box": box} for name, (plane, box) in self.planes.items()}
        return self.facts | {"planes": planes}


def colours(count: int) -> list[str]:
    return list(map(hex_code, label_colours(count)))


def _as_bytes(shares: NDArray[np.float32]) -> NDArray[np.uint8]:
    return (shares * np.float32(255) + np.float32(0.5)).astype(np.uint8)


def _label_view(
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


def _regions(picture: Picture, question: Question) -> Answer:
    """Merged regions keep the number of the first, so that no other changes its colour."""
    result, view = picture.cut(question.settings, question.marks), question.part(picture)
    outcome = apply_steps(question.marks.steps, result.labels, range(1, result.count + 1))
    labels = outcome.merged_into[outcome.labels[view.taken]]
    facts = {
        "colours": colours(result.count),
        "names": outcome.names,
        "count": len(np.unique(outcome.merged_into[1:])),
        "notes": result.findings.notes,
    }
    return Answer({"labels": (labels, view.box(labels.shape))}, facts)


def _classes(
    outcome: CorrectedLabels,
    largest: NDArray[Any] | None,
    ids: list[int],
    view: Viewport,
    taken: Any,
    **facts: Any,
) -> Answer:
    """The page knows classes by their `ids`, which are listed in the order of their labels."""
    labels = np.array([0, *ids], outcome.labels.dtype)[outcome.labels[taken]]
    planes = {"labels": (labels, box := view.box(labels.shape))}
    if largest is not None:
        planes["unsure"] = _as_bytes(1 - largest[taken]) * (labels > 0) * ~outcome.is_painted[taken], box
    areas = np.bincount(labels.ravel(), minlength=max(ids) + 1)[ids]
    shares = dict(zip(ids, (areas / max(areas.sum(), 1)).tolist(), strict=True))
    return Answer(planes, facts | {"order": ids, "shares": shares, "notes": facts["notes"] + outcome.notes})


def _given_classes(picture: Picture, question: Question) -> Answer:
    result, view = picture.cut(question.settings, question.marks), question.part(picture)
    largest = _label_view(result.pages[0].labeller, view, "largest")[1] if question.unsure else None
    ids, findings = list(range(1, result.count + 1)), result.findings
    classes = [{"number": label, "name": findings.names.get(label) or f"Class {label}"} for label in ids]
    outcome = apply_steps(question.marks.steps, result.labels, ids, counts=bool(question.settings.objects))
    return _classes(outcome, largest, ids, view, view.taken, classes=classes, notes=findings.notes)


def _taught_classes(picture: Picture, question: Question) -> Answer:
    settings, marks, analysis = question.settings, question.marks, picture.analysis
    model, view = settings.model, question.view
    if view:
        source = prepared(ArraySource(picture.image, settings.threads), settings, model)
        labels, largest = _label_view(class_labellers(model, analysis, source)[0], view, "largest")
        scale, taken = 1.0, view.taken
    else:
        bank = replace(model.features, deep=None)  # as the lesson had it
        preview = Preview.of(analysis, bank, replace(settings, model=None, bands=bank.selection or None))
        labels, largest = preview.assign(model)
        scale, taken, view = 1 / preview.step, np.s_[:, :], picture.view({"step": preview.step})
    ids = marks.corrections.ids(model.classifier.ids)
    outcome = apply_steps(marks.steps, labels, ids, scale, bool(settings.objects))
    return _classes(outcome, largest if question.unsure else None, ids, view, taken, notes=model.taught.notes)


def subject(picture: Picture, question: Question) -> Answer:
    settings, steps = question.settings, question.marks.steps
    (height, width), counts = picture.image.shape, bool(settings.objects)
    if view := question.exact and question.part(picture):
        labeller = picture.cut(settings, question.marks).pages[0].labeller
        labels, memberships = _label_view(labeller, view, "all")
        taken, alpha = view.taken, _as_bytes(memberships[view.taken])
    else:
        taken, alpha = np.s_[:, :], preview_subject(picture.analysis, settings)
        labels = np.where(alpha > 127, np.uint8(SUBJECT), np.uint8(BACKGROUND))
    if steps:
        outcome = apply_steps(steps, labels, (SUBJECT, BACKGROUND), labels.shape[1] / width, counts)
        alpha = np.where(outcome.is_painted[taken], (outcome.labels[taken] == SUBJECT) * np.uint8(255), alpha)
    prompt = (
        None
        if question.view or alpha.any()
        else "No subject was found. Click on it, or drag a box around it."
    )
    box = view.box(alpha.shape) if view else [0, 0, width, height]
    return Answer({"alpha": (alpha, box)}, {"prompt": prompt, "isRough": not view})


def _of_the_whole(picture: Picture, question: Question) -> Answer:
    """What takes every pixel: objects, and the likeness to the examples. A quick answer does without."""
    settings, marks = question.settings, question.marks
    if not (settings.objects or (marks.kind == "classes" and not marks.dabs)):
        return Answer()
    paints = [step for step in marks.steps if isinstance(step, Paint | Erase)]

    def work_out() -> tuple[bool, NDArray[Any] | None]:
        result = picture.cut(settings, marks)
        found = found_objects(result, marks.corrections) if settings.objects else None
        return result.is_unlike_examples, found

    key = picture.key_of(settings, marks), paints
    if not (whole := picture.last("whole", key, work_out if question.exact else None)):
        return Answer(facts={"isRough": True})
    (is_unlike, found), view = whole, question.part(picture)
    facts = {"isUnlike": is_unlike, "warning": _UNLIKE if is_unlike else None}
    if found is None:
        return Answer(facts=facts)
    numbers = edit_objects(found, marks.steps)
    facts |= {"objects": int(numbers.max()), "names": object_names(numbers, marks.steps)}
    return Answer({"objects": (numbers[view.taken], view.box(numbers[view.taken].shape))}, facts)


def answer(picture: Picture, question: Question) -> Answer:
    find = {"subject": subject, "classes": _taught_classes, "given": _given_classes, "regions": _regions}
    found, whole = find[question.marks.kind](picture, question), _of_the_whole(picture, question)
    return replace(found, planes=found.planes | whole.planes, facts=found.facts | whole.facts)
