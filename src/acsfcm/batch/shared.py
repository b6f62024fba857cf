"""One set of classes for a whole folder, kept in `model.json`."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from acsfcm.batch.finding import Found
from acsfcm.batch.tasks import Sampled, Sampling, sample_one
from acsfcm.errors import AcsfcmError
from acsfcm.features.sampling import scattered
from acsfcm.io.manifest import OutputManifest
from acsfcm.jobs.saving import file_stamp, input_files, settings_stamp
from acsfcm.methods.classes import Fitted
from acsfcm.methods.pipeline import fit_excerpts
from acsfcm.settings import Settings

MODEL = "model.json"
MOST_SAMPLED = 200

RunAll = Callable[[Any, Sequence[Any]], Iterator[tuple[int, Any]]]
"""Gives each item's position and result."""


def _fit(samples: list[Sampled], settings: Settings) -> Fitted:
    with suppress(AcsfcmError):
        return fit_excerpts([part for sample in samples for part in sample.excerpts], settings)
    # Some cannot share classes with the rest. Each will say why when the model is applied to it.
    [(usual, _)] = Counter(sample.kind for sample in samples).most_common(1)
    alike = [sample for sample in samples if sample.kind == usual]
    return fit_excerpts([part for sample in alike for part in sample.excerpts], settings)


def _stamp(images: list[Path], settings: Settings) -> str:
    digest = hashlib.sha256(settings_stamp(settings).encode())
    for image in images:
        with suppress(AcsfcmError):
            digest.update(file_stamp(image).encode())
    return digest.hexdigest()


class SharedModel:
    def __init__(self, folder: Path, output: Path, overwrite: bool) -> None:
        self._folder, self.path = folder, output / MODEL
        self._manifest = OutputManifest(output, f"batch/{MODEL}", folder, overwrite)

    def check(self) -> None:
        try:
            self._manifest.check([MODEL])
        except AcsfcmError as error:
            if not self.path.is_file():
                raise
            raise AcsfcmError(f"{error} To apply it, pass --model {self.path} and no --shared.") from None

    def fit(self, images: Sequence[Found], settings: Settings, run_all: RunAll) -> list[str]:
        """Write the model, unless it is there from the same images and settings. Returns the fit's notes."""
        chosen = [self._folder / images[index].name for index in scattered(len(images), MOST_SAMPLED)]
        stamp = _stamp(chosen, settings)
        if (notes := self._manifest.finished(stamp)) is not None:
            return notes
        tasks = [Sampling(image, settings, 1 / len(chosen)) for image in chosen]
        results = [result for _, result in sorted(run_all(sample_one, tasks), key=lambda pair: pair[0])]
        if not (samples := [result for result in results if isinstance(result, Sampled)]):
            raise AcsfcmError(f"No image could be sampled. {chosen[0]}: {results[0].reason}")
        fitted = _fit(samples, replace(settings, threads=None))
        text, notes = fitted.model.to_json(), list(fitted.notes)
        self._manifest.write(
            {MODEL: lambda path: path.write_text(text, encoding="utf-8")}, notes, stamp=stamp
        )
        return notes

    def applied(self, settings: Settings) -> Settings:
        """The settings that `--model model.json` would give."""
        return settings.applying(self.path)

    def remove_if_stale(self, settings: Settings) -> None:
        """An earlier run's model no longer describes the masks. One that was edited is not ours to remove."""
        if self.path.is_file() and self.path.resolve() not in map(Path.resolve, input_files(settings)):
            self._manifest.write({})
