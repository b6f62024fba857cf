"""Classes from the marks on every image: roughly after each stroke, and then as the command learns them."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.batch.finding import Found
from acsfcm.core.settings import Settings
from acsfcm.editor.answers import Answer, Question, class_answer, label_view
from acsfcm.editor.marks import UNMARKED, Dab, EditorMarks
from acsfcm.editor.pictures import Picture, Pictures
from acsfcm.editor.project import Project
from acsfcm.features.filter_bank import FilterBank
from acsfcm.io.tiles import ArraySource
from acsfcm.methods.corrections import apply_steps
from acsfcm.methods.model import Model
from acsfcm.methods.taught.fitting import fit_examples
from acsfcm.methods.taught.preview import Preview
from acsfcm.methods.taught.sampling import MarkSample, sample_marks
from acsfcm.pipeline import class_labellers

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

    def sample(self, picture: Picture, bank: FilterBank, settings: Settings) -> MarkSample:
        sample = sample_marks(picture.analysis, _raster(picture, self.dabs), bank, settings, _UNMARKED)
        self.samples[bank, settings.deep] = sample
        return sample


def _own_bank(picture: Picture) -> FilterBank:
    return picture.analysis.keep("filter bank", lambda: FilterBank.for_images([picture.image]))


def _leading(banks: list[FilterBank]) -> FilterBank:
    """What `FilterBank.for_images` gives for all their images together."""
    return next((bank for bank in banks if bank.color == "rgb"), banks[0])


def _numbers(sample: MarkSample) -> set[int]:
    return {number for number in np.unique(sample.numbers).tolist() if number > _UNMARKED}


def _raster(picture: Picture, dabs: list[Dab]) -> NDArray[np.uint8]:
    painted = picture.painters["classes"].paint(dabs)
    return np.full(picture.image.shape, _UNMARKED, np.uint8) if painted is None else painted


class _Fit(NamedTuple):
    samples: list[MarkSample]
    names: dict[int, str]
    model: Model


class Teaching:
    def __init__(self, project: Project, pictures: Pictures) -> None:
        self._project, self._pictures = project, pictures
        self._examples: dict[Found, _Example] = {}
        self._lock = threading.Lock()
        self._last_exact: _Fit | None = None

    def _open(self, image: Found) -> Picture:
        return self._pictures.open(self._project.path_of(image), keep=False)

    def _marked(self, settings: Settings, unsaved: dict[Found, EditorMarks]) -> dict[Found, _Example]:
        """The images with strokes, in the folder's order. The `unsaved` marks replace those on disk."""
        marks = self._project.marked("classes") | unsaved
        with self._lock:
            examples = {}
            for image in self._project.in_order(image for image in marks if marks[image].dabs):
                example = self._examples.get(image)
                if not example or example.dabs != marks[image].dabs:
                    picture = self._open(image)
                    example = _Example(marks[image].dabs, _own_bank(picture))
                    if image not in unsaved:  # while it is decoded, for the bank that it most likely needs
                        example.sample(picture, example.bank, settings)
                examples[image] = example
            self._examples = examples
            return examples

    def _sample(self, image: Found, example: _Example, bank: FilterBank, settings: Settings) -> MarkSample:
        return example.samples.get((bank, settings.deep)) or example.sample(self._open(image), bank, settings)

    def _known_model(self, samples: list[MarkSample]) -> Model | None:
        last = self._last_exact
        if (
            last
            and last.names == self._project.class_names
            and [*map(id, last.samples)] == [*map(id, samples)]
        ):
            return last.model
        return None

    def _exact_model(self, samples: list[MarkSample], settings: Settings) -> Model:
        if not (model := self._known_model(samples)):
            names = self._project.class_names
            model = fit_examples(list(filter(_numbers, samples)), names, settings)
            self._last_exact = _Fit(samples, names, model)
        return model

    def _rough_model(self, samples: list[MarkSample], settings: Settings) -> Model:
        """The last exact model's choice of features is taken over, where it was made among the same ones."""
        last, recipe = self._last_exact, None
        if last and last.model.taught and last.samples[0].bank == samples[0].bank:
            recipe = (
                last.model.taught.recipe if bool(last.samples[0].patches) == bool(settings.deep) else None
            )
        return fit_examples(list(filter(_numbers, samples)), {}, settings, quick=True, recipe=recipe)

    def saved_model(self) -> Model:
        """What `batch --examples` learns from the saved marks."""
        settings = Settings(**self._project.options_for("classes", self._project.settings["deep"]["classes"]))
        marked = self._marked(settings, {})
        bank = _leading([example.bank for example in marked.values()])
        return self._exact_model([self._sample(*entry, bank, settings) for entry in marked.items()], settings)

    def answer(self, image: Found, picture: Picture, question: Question) -> Answer:
        settings = Settings(**question.options)
        marked = self._marked(settings, {image: question.marks})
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
            [labeller] = class_labellers(model, picture.analysis, ArraySource(picture.image))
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
