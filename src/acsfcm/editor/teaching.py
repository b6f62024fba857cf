"""Classes from the marks on every image: roughly after each stroke, and then as the command learns them."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.batch.finding import Found
from acsfcm.editor.answers import Answer, Question, class_answer, label_view
from acsfcm.editor.marks import UNMARKED, Dab, Marks
from acsfcm.editor.pictures import Picture, Pictures
from acsfcm.editor.project import Project
from acsfcm.features.filter_bank import FilterBank
from acsfcm.methods.corrections import apply_steps
from acsfcm.methods.examples import MarkSample, Preview, fit_examples, sample_marks, taught_labellers
from acsfcm.methods.model import Model
from acsfcm.methods.pixel_labeller import pixel_labellers
from acsfcm.settings import Settings

_UNMARKED = UNMARKED["classes"]
_PROMPTS = (
    "Paint a stroke for each of two classes or more. The whole picture then follows.",
    "Now choose another class, and paint a stroke of that.",
)


@dataclass
class _Example:
    """What is kept of a marked image, so that its pixels need not be."""

    dabs: list[Dab]
    bank: FilterBank
    samples: dict[Hashable, MarkSample] = field(default_factory=dict)


def _own_bank(picture: Picture) -> FilterBank:
    return picture.analysis.keep("filter bank", lambda: FilterBank.for_images([picture.image]))


def _leading(banks: list[FilterBank]) -> FilterBank:
    """What `FilterBank.for_images` gives for all their images together."""
    return next((bank for bank in banks if bank.color == "rgb"), banks[0])


def _numbers(sample: MarkSample) -> set[int]:
    return {number for number in np.unique(sample.numbers).tolist() if number > _UNMARKED}


class Teaching:
    def __init__(self, project: Project, pictures: Pictures) -> None:
        self._project, self._pictures = project, pictures
        self._examples: dict[Found, _Example] = {}
        self._lock = threading.Lock()
        self._exact: tuple[list[MarkSample], dict[int, str], Model] | None = None

    def _marked(self, image: Found | None = None, marks: Marks | None = None) -> dict[Found, _Example]:
        """The images with strokes, in the folder's order. `marks` are newer than those saved for `image`."""
        saved = self._project.marked("classes")
        dabs = {found: parsed.dabs for found, parsed in saved.items()}
        if image and marks:
            dabs[image] = marks.dabs
        with self._lock:
            kept = self._examples
            self._examples = {
                found: kept[found]
                if found in kept and kept[found].dabs == dabs[found]
                else _Example(dabs[found], _own_bank(self._open(found)))
                for found in self._project.in_order(dabs)
                if dabs[found]
            }
            return self._examples

    def _open(self, image: Found) -> Picture:
        return self._pictures.open(self._project.path_of(image), keep=False)

    def _sample(self, image: Found, example: _Example, bank: FilterBank, settings: Settings) -> MarkSample:
        if (key := (bank, settings.deep)) not in example.samples:
            picture = self._open(image)
            raster = _raster(picture, example.dabs)
            example.samples[key] = sample_marks(picture.analysis, raster, bank, settings, _UNMARKED)
        return example.samples[key]

    def _known_model(self, samples: list[MarkSample]) -> Model | None:
        known, names, model = self._exact or ([], {}, None)
        return (
            model
            if list(map(id, known)) == list(map(id, samples)) and names == self._project.class_names
            else None
        )

    def _exact_model(self, samples: list[MarkSample], settings: Settings) -> Model:
        if not (model := self._known_model(samples)):
            names = self._project.class_names
            model = fit_examples([sample for sample in samples if _numbers(sample)], names, settings)
            self._exact = samples, names, model
        return model

    def _rough_model(self, samples: list[MarkSample], settings: Settings) -> Model:
        """The last exact model's choice of features is taken over, where it was made among the same ones."""
        known, _, model = self._exact or ([], {}, None)
        is_alike = (
            model and known[0].bank == samples[0].bank and bool(known[0].patches) == bool(settings.deep)
        )
        recipe = model.taught.recipe if is_alike and model and model.taught else None
        return fit_examples(
            [sample for sample in samples if _numbers(sample)], {}, settings, quick=True, recipe=recipe
        )

    def saved_model(self) -> Model:
        """What `batch --examples` learns from the saved marks."""
        settings = Settings(**self._project.options_for("classes", self._project.settings["deep"]["classes"]))
        marked = self._marked()
        bank = _leading([example.bank for example in marked.values()])
        return self._exact_model([self._sample(*entry, bank, settings) for entry in marked.items()], settings)

    def answer(self, image: Found, picture: Picture, question: Question) -> Answer:
        settings, marked = Settings(**question.options), self._marked(image, question.marks)
        bank = _leading([example.bank for example in marked.values()] or [_own_bank(picture)])
        preview = Preview.of(picture.analysis, bank, settings)

        rough = None
        if (own := marked.get(image)) and not question.exact and (bank, settings.deep) not in own.samples:
            rough = preview.sample(_raster(picture, own.dabs), _UNMARKED)
            if _numbers(rough) != {dab.value for dab in own.dabs} - {_UNMARKED}:
                rough = None  # a thin stroke fell between the preview's pixels
        samples = [
            rough if rough and found == image else self._sample(found, example, bank, settings)
            for found, example in marked.items()
        ]
        ids = sorted(set().union(*map(_numbers, samples)))
        if len(ids) < len(_PROMPTS):
            return Answer(facts={"prompt": _PROMPTS[len(ids)], "marked": ids})
        exact = self._exact_model(samples, settings) if question.exact else self._known_model(samples)
        model = exact or self._rough_model(samples, settings)

        steps = question.marks.steps
        if view := question.view:
            [labeller] = (
                taught_labellers(picture.analysis, model)
                if model.deep
                else pixel_labellers(model, picture.image)
            )
            labels, largest = label_view(labeller, view, "largest")
            return class_answer(
                apply_steps(steps, labels, ids), largest if question.unsure else None, ids, view
            )
        labels, largest = preview.assign(model)
        outcome = apply_steps(steps, labels, ids, 1 / preview.step)
        whole = picture.view({"step": preview.step})
        answer = class_answer(outcome, largest if question.unsure else None, ids, whole, is_thinned=True)
        notes = exact.taught.notes if exact and exact.taught else ()
        return replace(answer, facts=answer.facts | {"isRough": not exact, "marked": ids, "notes": notes})


def _raster(picture: Picture, dabs: list[Dab]) -> NDArray[np.uint8]:
    painted = picture.painters["classes"].paint(dabs)
    return np.full(picture.image.shape, _UNMARKED, np.uint8) if painted is None else painted
