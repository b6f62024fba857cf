"""Classes from the editor's strokes on many pictures. The screen and `batch` learn them by these steps."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acsfcm.core.settings import Settings
from acsfcm.features.bands import in_bands
from acsfcm.features.filter_bank import FilterBank
from acsfcm.io.tiles import ArraySource
from acsfcm.jobs.marks import UNMARKED, Marks
from acsfcm.jobs.single import naming_errors
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import check_values
from acsfcm.methods.model import Model
from acsfcm.methods.taught.fitting import check_classes, fit_examples
from acsfcm.methods.taught.preview import Preview
from acsfcm.methods.taught.sampling import MarkSample, sample_marks

_UNMARKED = UNMARKED["classes"]


def numbers_in(samples: list[MarkSample]) -> list[int]:
    return sorted({number for own in samples for number in np.unique(own.numbers).tolist() if number > 0})


@dataclass
class _Example:
    """What is kept of a marked picture, so that its pixels need not be."""

    made_from: Hashable
    bank: FilterBank
    samples: dict[FilterBank, MarkSample] = field(default_factory=dict)


class _Fit(NamedTuple):
    samples: list[MarkSample]
    names: dict[int, str]
    model: Model


class Teaching:
    def __init__(self, analysis_of: Callable[[Path], ImageAnalysis]) -> None:
        self._analysis_of, self._lock = analysis_of, threading.Lock()
        self._examples: dict[Path, _Example] = {}
        self._last_exact: _Fit | None = None

    def _example(self, path: Path, marks: Marks, settings: Settings) -> _Example:
        made_from = tuple(marks.dabs), settings.bands, settings.deep, path.stat().st_mtime_ns
        if not (example := self._examples.get(path)) or example.made_from != made_from:
            analysis, bands = self._analysis_of(path), settings.bands or ()
            bank = analysis.keep(
                ("filter bank", bands), lambda: FilterBank.for_images([in_bands(analysis.image, bands)])
            )
            example = self._examples[path] = _Example(made_from, replace(bank, selection=bands))
        return example

    def samples(
        self, marks: dict[Path, Marks], settings: Settings, rough: Path | None = None
    ) -> list[MarkSample]:
        """Of the pictures with strokes. That of the `rough` one may come from its preview, which is quick."""
        marks, samples = {path: own for path, own in marks.items() if own.dabs}, []
        with self._lock:
            examples = {path: self._example(path, own, settings) for path, own in marks.items()}
        banks = [example.bank for example in examples.values()]
        for path, example in examples.items():
            bank = next((bank for bank in banks if bank.color == "rgb"), banks[0])  # as for all together
            if bank not in example.samples:
                analysis = self._analysis_of(path)
                if (raster := marks[path].raster(analysis)) is None:
                    continue
                if bank != example.bank:
                    with naming_errors(path):
                        check_values(bank, ArraySource(in_bands(analysis.image, settings.bands)))
                if path == rough:
                    quick = Preview.of(analysis, bank, settings).sample(raster, _UNMARKED)
                    # A thin stroke may fall between the preview's pixels.
                    if set(numbers_in([quick])) == {dab.value for dab in marks[path].dabs} - {_UNMARKED}:
                        samples.append(quick)
                        continue
                example.samples[bank] = sample_marks(analysis, raster, bank, settings, _UNMARKED)
            samples.append(example.samples[bank])
        return [sample for sample in samples if numbers_in([sample])]

    def known_model(self, samples: list[MarkSample], names: dict[int, str]) -> Model | None:
        last = self._last_exact
        is_same = last and last.names == names and [*map(id, last.samples)] == [*map(id, samples)]
        return last.model if last and is_same else None

    def exact_model(self, samples: list[MarkSample], names: dict[int, str], settings: Settings) -> Model:
        check_classes(numbers_in(samples), names)
        model = self.known_model(samples, names) or fit_examples(samples, names, settings)
        self._last_exact = _Fit(samples, names, model)
        return model

    def rough_model(self, samples: list[MarkSample], settings: Settings) -> Model:
        """The last exact model's choice of features is taken over, where it was made among the same ones."""
        last, recipe = self._last_exact, None
        if last and last.model.taught and last.samples[0].bank == samples[0].bank:
            recipe = (
                last.model.taught.recipe if bool(last.samples[0].patches) == bool(settings.deep) else None
            )
        return fit_examples(samples, {}, settings, quick=True, recipe=recipe)
