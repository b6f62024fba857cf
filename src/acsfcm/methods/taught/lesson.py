"""Marked images that teach together: the features that suit them all, and the model that they give."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.features.brightness import is_shifted, matching_curve
from acsfcm.features.colour import lightness
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.sampling import scattered
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.io.tiles import ArraySource
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.preparing import prepared, profile_of, some_pixels, with_pixel_size
from acsfcm.methods.model import Model
from acsfcm.methods.taught.fitting import fit_examples
from acsfcm.methods.taught.sampling import DRAWN_PIXELS, MarkSample, sample_marks

_FULLY_DRAWN_IMAGES = 16  # more images share as many drawn pixels as these would have
_MEASURED_MARKS = 1 << 16
_SAME_BRIGHTNESS = 0.02  # classes that differ by less between images are on one scale


class Example:
    """A marked image. It keeps what was drawn from the pixels, and calls `load` when it needs them again.

    `load` gives the image, and a class number or `unmarked` for each pixel.
    """

    def __init__(
        self,
        load: Callable[[], tuple[ImageAnalysis, NDArray[Any]]],
        settings: Settings,
        unmarked: int = UNMARKED,
    ) -> None:
        self._load, self._settings, self._unmarked = load, settings, unmarked
        self._samples: dict[tuple[FilterBank, bool, int], MarkSample] = {}
        analysis, marks = load()
        source = with_pixel_size(prepared(ArraySource(analysis.image, settings.threads), settings, None))
        image, key = source.classified_like, (settings.bands, settings.shading)
        self.path = image.path
        self.bank = analysis.keep(("own bank", key), lambda: FilterBank.for_image(image))
        self.pixels = analysis.keep(("some pixels", key), lambda: some_pixels(source))
        self.profile = analysis.keep(("brightness", key), lambda: profile_of(self.pixels))
        self.is_photo = bool(self.bank.color == "rgb" and image.white)
        marked = np.flatnonzero((marks != unmarked) & (image.valid is None or image.valid))
        marked = marked[scattered(len(marked), _MEASURED_MARKS)]
        numbers, values = marks.ravel()[marked], image.pixels.reshape(-1, image.bands)[marked]
        light = lightness(values.T.astype(float), image.is_color)
        self.levels = {own: float(np.median(light[numbers == own])) for own in np.unique(numbers).tolist()}
        """Each marked class's median lightness."""

    def sample(self, bank: FilterBank, deep: bool, most: int = DRAWN_PIXELS) -> MarkSample:
        if (key := (bank, deep, most)) not in self._samples:
            settings = replace(self._settings, deep=deep)
            self._samples[key] = sample_marks(*self._load(), bank, settings, self._unmarked, most)
        return self._samples[key]


def _disagreement(examples: Sequence[Example], gains: Sequence[float]) -> float:
    """How far the same class differs in lightness between images, as a share of the classes' lightness."""
    by_class: dict[int, list[float]] = {}
    for example, gain in zip(examples, gains, strict=True):
        for number, level in example.levels.items():
            by_class.setdefault(number, []).append(gain * level)
    shared = [np.array(levels) for levels in by_class.values() if len(levels) > 1]
    total = math.fsum(np.abs(levels).sum() for levels in shared)
    return math.fsum(np.abs(levels - levels.mean()).sum() for levels in shared) / (total or 1)


def _common_bank(examples: Sequence[Example]) -> FilterBank:
    """The first example's, unless another has colour that it lacks, or lacks its depth."""
    lead = min(
        examples, key=lambda each: (each.bank.dimensions, ("rgb", "gray", "bands").index(each.bank.color))
    )
    bank, bands = lead.bank, {example.bank.bands for example in examples}
    if len(bands) > 1 and any(each.bank.color == "bands" and each.bank.bands > 1 for each in examples):
        raise AcsfcmError(
            f"The images with marks have {min(bands)} and {max(bands)} bands: teach each kind apart."
        )
    if not all(each.is_photo for each in examples):  # whose black and white are fixed
        matching = [matching_curve(example.profile, lead.profile).gain for example in examples]
        stored = [(bank.full_scale or 1) / (example.bank.full_scale or 1) for example in examples]
        if _disagreement(examples, stored) > 2 * _disagreement(examples, matching) + _SAME_BRIGHTNESS:
            return replace(bank, full_scale=None, brightness=lead.profile, is_scale_free=True)
        if not any(
            is_shifted(each.profile, lead.profile, gain) for each, gain in zip(examples, stored, strict=True)
        ):
            bank = replace(bank, brightness=lead.profile)
    for number, example in enumerate(examples, start=1):
        try:
            bank.check_range(example.pixels)
        except AcsfcmError as error:
            name = example.path or f"Image {number}"
            raise AcsfcmError(f"{name} cannot teach along with the other images. {error}") from error
    return bank


class Lesson:
    """The one way from examples to a model, for the command, Python and the editor."""

    def __init__(self, examples: Sequence[Example], settings: Settings) -> None:
        self._examples, self._settings = [each for each in examples if each.levels] or examples, settings
        bank = replace(_common_bank(self._examples), selection=settings.bands or ())
        # The pretrained model sees one page at a time.
        self.bank = replace(bank, dimensions=2) if settings.deep else bank

    def learn(
        self, names: Mapping[int, str | None], rough: Mapping[Example, MarkSample] | None = None
    ) -> Model:
        """With `rough`, the fit is quick and has no scores, and those samples stand for their examples."""
        most = math.ceil(DRAWN_PIXELS * min(_FULLY_DRAWN_IMAGES / len(self._examples), 1))
        samples = [
            (rough or {}).get(example) or example.sample(self.bank, bool(self._settings.deep), most)
            for example in self._examples
        ]
        return fit_examples(samples, names, self._settings, quick=rough is not None)
