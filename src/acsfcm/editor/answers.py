"""The result of some marks: planes at the screen's size, a card for the strip, and the finished cut-out."""

import base64
import io
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.batch.thumbnail import overlaid
from acsfcm.core.finish import Finish
from acsfcm.core.image import Image
from acsfcm.core.settings import BACKGROUND, SUBJECT, Settings
from acsfcm.core.windows import Window
from acsfcm.editor.pictures import Picture, Viewport
from acsfcm.features.levels import BYTES
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.jobs.marks import Marks
from acsfcm.matting.matte import as_bytes
from acsfcm.methods.corrections import (
    Erase,
    Paint,
    apply_steps,
    corrected,
    edit_objects,
    found_objects,
    object_names,
)
from acsfcm.methods.subject.search import preview_subject
from acsfcm.methods.taught.preview import Preview
from acsfcm.outputs.cutout import finished_cutout
from acsfcm.outputs.summary import summary_of
from acsfcm.web.pictures import encoded_plane, screen_photo, step_for

_UNLIKE = "This picture is unlike any that has strokes, so its classes are guesses. Paint a few here."

_CARD_SIDE, _CUTOUT_SIDE = 240, 640


class Question(NamedTuple):
    marks: Marks
    settings: Settings
    """With the marks applied, and with the model of taught classes."""
    view: Viewport
    exact: bool
    """Otherwise the answer may be rough, and for the whole picture."""
    unsure: bool


class Answer(NamedTuple):
    planes: dict[str, NDArray[Any]]
    box: list[int]
    """The part of the picture that they cover."""
    facts: dict[str, Any]


def colours(count: int) -> list[str]:
    return list(map(hex_code, label_colours(count)))


def _regions(picture: Picture, question: Question) -> Answer:
    """Merged regions keep the number of the first, so that no other changes its colour."""
    result, view = picture.cut(question.settings, question.marks), question.view
    outcome = apply_steps(question.marks.steps, result.labels, range(1, result.count + 1))
    labels, count = outcome.merged_into[outcome.labels[view.taken]], len(np.unique(outcome.merged_into[1:]))
    facts = {"colours": colours(result.count), "names": outcome.names, "notes": result.findings.notes}
    return Answer({"labels": labels}, view.box(labels.shape), facts | {"count": count})


def _classes(picture: Picture, question: Question) -> Answer:
    """The page knows classes by their ids, whose `order` is that of their labels."""
    marks, settings, view, exact, unsure = question
    facts: dict[str, Any]
    taken: Window
    if marks.kind == "classes" and not exact:
        bank = replace(settings.model.features, deep=None)  # as the lesson had it
        preview = Preview.of(
            picture.analysis, bank, replace(settings, model=None, bands=bank.selection or None)
        )
        (labels, largest), view = preview.assign(settings.model), picture.view({"step": preview.step})
        scale, taken, facts = 1 / preview.step, np.s_[:, :], {"isRough": True}
    else:
        result, scale, taken = picture.cut(settings, marks), 1, view.taken
        labels, findings = result.labels, result.findings
        largest = result.membership_planes("largest")[0, 0] if unsure else np.empty(0, np.float32)
        facts = {"notes": findings.notes, "warning": _UNLIKE if result.is_unlike_examples else None}
    if marks.kind == "classes":
        ids = marks.corrections.ids(settings.model.classifier.ids)
        facts["notes"] = settings.model.taught.notes
    else:
        ids = list(range(1, result.count + 1))
        facts["classes"] = [{"number": own, "name": findings.names.get(own) or f"Class {own}"} for own in ids]
    outcome = apply_steps(marks.steps, labels, ids, scale, bool(settings.objects))
    planes = {"labels": (labels := np.array([0, *ids], labels.dtype)[outcome.labels[taken]])}
    if unsure:
        planes["unsure"] = as_bytes(1 - largest[taken]) * (labels > 0) * ~outcome.is_painted[taken]
    areas = np.bincount(labels.ravel(), minlength=max(ids) + 1)[ids]
    shares = dict(zip(ids, (areas / max(areas.sum(), 1)).tolist(), strict=True))
    facts |= {"order": ids, "shares": shares, "notes": facts["notes"] + outcome.notes}
    return Answer(planes, view.box(labels.shape), facts)


def subject(picture: Picture, question: Question) -> Answer:
    (marks, settings, view, exact, _), (height, width) = question, picture.image.shape
    if exact:
        result, taken = picture.cut(settings, marks), view.taken
        labels, alpha = result.labels, as_bytes(result.alpha[taken])
    else:
        find = partial(preview_subject, picture.analysis, settings)  # overrides do not change it
        taken, alpha = np.s_[:, :], picture.last("preview", picture.key_of(settings, marks), find)
        labels = np.where(alpha > 127, np.uint8(SUBJECT), np.uint8(BACKGROUND))
    if marks.steps:
        scale, counts = labels.shape[1] / width, bool(settings.objects)
        outcome = apply_steps(marks.steps, labels, (SUBJECT, BACKGROUND), scale, counts)
        alpha = np.where(outcome.is_painted[taken], (outcome.labels[taken] == SUBJECT) * np.uint8(255), alpha)
    prompt = None if alpha.any() else "No subject was found. Click on it, or drag a box around it."
    box = view.box(alpha.shape) if exact else [0, 0, width, height]
    return Answer({"alpha": alpha}, box, {"prompt": prompt, "isRough": not exact})


def _objects(picture: Picture, question: Question) -> Answer:
    """Finding them is slow, so a rough answer has them only if just objects have been changed since."""
    marks, settings, view, exact, _ = question
    key = picture.key_of(settings, marks), [step for step in marks.steps if isinstance(step, Paint | Erase)]
    find = (lambda: found_objects(picture.cut(settings, marks), marks.corrections)) if exact else None
    if (found := picture.last("objects", key, find)) is None:
        return Answer({}, [], {"isRough": True})
    numbers = edit_objects(found, marks.steps)
    facts = {"objects": int(numbers.max()), "names": object_names(numbers, marks.steps)}
    return Answer({"objects": numbers[view.taken]}, view.box(numbers[view.taken].shape), facts)


def answer(picture: Picture, question: Question) -> dict[str, Any]:
    """As JSON data."""
    parts = [{"subject": subject, "regions": _regions}.get(question.marks.kind, _classes)(picture, question)]
    parts += [_objects(picture, question)] if question.settings.objects else []
    planes = {
        name: encoded_plane(own) | {"box": part.box} for part in parts for name, own in part.planes.items()
    }
    return parts[0].facts | parts[-1].facts | {"planes": planes}


def _address(picture: PIL.Image.Image) -> str:
    picture.save(encoded := io.BytesIO(), "WEBP", quality=85, method=0)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()


def card(picture: Picture, question: Question | None) -> dict[str, Any]:
    """Without a question, the photo alone."""
    step = step_for(picture.image.shape, _CARD_SIDE)
    photo = screen_photo(picture.image, picture.levels, step)
    if not question:
        return {"picture": _address(photo)}
    settings = replace(question.settings, threads=1)  # the other cores are for the next click
    result = corrected(picture.cut(settings, question.marks), question.marks.corrections)
    summary = summary_of(result)
    if question.marks.kind == "subject":
        opacity = np.where(result.labels[::step, ::step] == SUBJECT, 255, 40)
        photo.putalpha(PIL.Image.fromarray(opacity.astype(np.uint8)))
    else:
        photo = overlaid(photo, result, step)
    return {
        "picture": _address(photo),
        "doubt": summary["uncertainty"] + result.is_unlike_examples,
        "isUnlike": result.is_unlike_examples,
        "objects": result.objects and result.objects.count,
    }


def cutout(picture: Picture, question: Question, finish: Finish) -> str:
    """Finished as the export is, at a smaller size."""
    photo = screen_photo(picture.image, picture.levels, step_for(picture.image.shape, _CUTOUT_SIDE))
    alpha = PIL.Image.fromarray(subject(picture, question).planes["alpha"]).resize(photo.size)
    if finish.canvas:
        width, height = (max(side // step_for(finish.canvas, _CUTOUT_SIDE), 1) for side in finish.canvas)
        finish = finish._replace(canvas=(width, height))
    raster = finished_cutout(Image(np.array(photo), is_color=True), np.array(alpha), BYTES, finish)
    return _address(PIL.Image.fromarray(next(iter(raster.pages))))
