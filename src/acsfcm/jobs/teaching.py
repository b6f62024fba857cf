"""Classes from the editor's strokes on many pictures. The screen and `batch` learn them by these steps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.core.settings import Settings
from acsfcm.jobs.marks import UNMARKED, Marks
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.model import Model
from acsfcm.methods.taught.fitting import check_classes
from acsfcm.methods.taught.lesson import Example, Lesson
from acsfcm.methods.taught.preview import Preview

_UNMARKED = UNMARKED["classes"]


class Teaching:
    """Keeps what was drawn from each picture until its strokes change, and the last exact model."""

    def __init__(self, analysis_of: Callable[[Path], ImageAnalysis]) -> None:
        self._analysis_of = analysis_of
        self._examples: dict[Path, tuple[Any, Example]] = {}
        self._exact: tuple[Any, Model] | None = None

    def _load(self, path: Path, marks: Marks) -> tuple[ImageAnalysis, Any]:
        raster = marks.raster(analysis := self._analysis_of(path))
        return analysis, np.full(analysis.image.shape, _UNMARKED, np.uint8) if raster is None else raster

    def examples(self, marks: dict[Path, Marks], settings: Settings) -> dict[Path, Example]:
        """Of the pictures that have strokes."""
        found = {}
        for path, own in marks.items():
            if own.dabs:
                key, kept = (own.dabs, settings.bands, path.stat().st_mtime_ns), self._examples.get(path)
                if not kept or kept[0] != key:
                    kept = key, Example(partial(self._load, path, own), settings, _UNMARKED)
                self._examples[path], found[path] = kept, kept[1]
        return {path: example for path, example in found.items() if example.levels}

    def model(
        self, examples: dict[Path, Example], names: dict[int, str], settings: Settings, exact: bool = True
    ) -> Model | None:
        """The exact model. Without `exact`, only if it is known already."""
        key, last = (list(examples.values()), names, settings.deep), self._exact
        if exact and not (last and last[0] == key):
            check_classes(list({own for example in examples.values() for own in example.levels}), names)
            last = self._exact = key, Lesson(key[0], settings).learn(names)
        return last[1] if last and last[0] == key else None

    def prepare(self, path: Path, marks: Marks, settings: Settings) -> None:
        """Filter the picture while its first strokes are being painted, so that they need not wait."""
        lesson = Lesson([Example(partial(self._load, path, marks), settings, _UNMARKED)], settings)
        Preview.of(self._analysis_of(path), lesson.bank, settings)

    def rough_model(
        self, examples: dict[Path, Example], path: Path, marks: Marks, settings: Settings
    ) -> Model:
        """A quick one, for which the strokes on the picture at `path` are sampled from its preview."""
        lesson, rough = Lesson(list(examples.values()), settings), {}
        if example := examples.get(path):
            analysis, raster = self._load(path, marks)
            sample = Preview.of(analysis, lesson.bank, settings).sample(raster, _UNMARKED)
            # A thin stroke may have fallen between the preview's pixels.
            if set(sample.numbers.tolist()) == example.levels.keys():
                rough[example] = sample
        return lesson.learn({}, rough)
