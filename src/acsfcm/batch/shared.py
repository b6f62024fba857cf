"""Fit one set of classes to a whole folder."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from acsfcm.batch.folder import FolderModel
from acsfcm.batch.tasks import Sampling, sample_one
from acsfcm.batch.workers import Failure
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.jobs.inputs import file_stamp, settings_stamp
from acsfcm.methods.classes.fit import Fitted, PixelDraw, fit_classes
from acsfcm.methods.classes.sampler import Sampler, SampleRequest
from acsfcm.methods.classes.sharing import sharing_classes

RunAll = Callable[[Any, Sequence[Any]], Iterator[tuple[int, Any]]]
"""Gives each item's position and result."""


def _fit(images: list[Path], settings: Settings, run_all: RunAll) -> Fitted:
    """Every image is sampled, since a class may be in just a few."""

    def gather(requests: list[SampleRequest]) -> list[list[Any]]:
        tasks = [Sampling(images[tile], settings, draw, budget) for tile, budget, draw in requests]
        results = dict(sorted(run_all(sample_one, tasks), key=lambda pair: pair[0]))
        read = {position: found for position, found in results.items() if not isinstance(found, Failure)}
        if not read:
            raise AcsfcmError(f"No image could be sampled. {tasks[0].image}: {results[0].reason}")
        colours: dict[int, Any] = (
            {key: [part.colours for part in found] for key, found in read.items()} if settings.deep else read
        )
        are_pixels = isinstance(requests[0].draw, PixelDraw)
        kept = set(sharing_classes(colours, settings) if are_pixels else read)
        return [read[position] if position in kept else [] for position in results]

    fitting = replace(settings, threads=None)
    if settings.deep:
        from acsfcm.methods.classes.deep import fit_deep_classes

        found = gather([SampleRequest(tile, 0, PixelDraw()) for tile in range(len(images))])
        return fit_deep_classes([part for parts in found for part in parts], fitting)
    return fit_classes(Sampler(len(images), gather, images=len(images)), fitting, len(images))


def _stamp(images: list[Path], settings: Settings) -> str:
    digest = hashlib.sha256(settings_stamp(settings).encode())
    for image in images:
        with suppress(AcsfcmError):
            digest.update(file_stamp(image).encode())
    return digest.hexdigest()


def fit_shared(images: list[Path], settings: Settings, model: FolderModel, run_all: RunAll) -> list[str]:
    """Write the model, unless it is there from the same images and settings. Returns the fit's notes."""
    stamp = _stamp(images, settings)
    notes = model.notes_if_current(stamp)
    return model.save(_fit(images, settings, run_all), stamp) if notes is None else notes
