"""Choose, among the images of a folder, those that can share one set of classes.

The others stay out of the fit, so that they cannot spoil it. Each says why when the model is applied to it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.features.extractor import measure_extractor
from acsfcm.features.sampling import PixelSample, scattered
from acsfcm.features.value_range import are_on_other_scales, range_of

Samples = Sequence[PixelSample]
"""Of one image."""

_MEASURED_IMAGES = 64


def _number_type(samples: Samples) -> tuple[Any, ...]:
    image = samples[0].image
    return image.pixels.dtype.name, image.white


def _kind(samples: Samples) -> tuple[Any, ...]:
    image = samples[0].image
    return _number_type(samples), image.bands, image.is_color


def _on_the_usual_scale(images: dict[int, Samples]) -> list[int]:
    """Among images of one kind."""
    like = next(iter(images.values()))[0].image
    if like.white:
        return list(images)
    ranges = {key: range_of([part.values(4096) for part in samples]) for key, samples in images.items()}
    usual = sorted(ranges.values(), key=lambda levels: levels.high)[len(ranges) // 2]
    is_float = like.pixels.dtype.kind == "f"
    return [key for key, levels in ranges.items() if not are_on_other_scales(usual, levels, is_float)]


def _most_common(images: dict[int, Samples], trait: Any) -> dict[int, Samples]:
    [(usual, _)] = Counter(map(trait, images.values())).most_common(1)
    return {key: samples for key, samples in images.items() if trait(samples) == usual}


def sharing_classes(images: dict[int, Samples], settings: Settings) -> list[int]:
    """The keys of the images that go together."""
    if settings.spatial or settings.smooth or settings.texture:
        images = _most_common(images, lambda samples: samples[0].dimensions)
    alike = _most_common(images, _kind)
    chosen = _on_the_usual_scale(alike)
    if not (others := [key for key in images if key not in alike]):
        return chosen
    # One colour picture among grey ones makes the classes colours.
    same_type = (images[key] for key in others if _number_type(images[key]) == _number_type(alike[chosen[0]]))
    leads = [images[chosen[index]][0] for index in scattered(len(chosen), _MEASURED_IMAGES)]
    if leads[0].image.bands == 1 and settings.color != "bands":
        leads += [samples[0] for samples in same_type if samples[0].image.is_color][:1]
    extractor = measure_extractor(leads, Settings(color=settings.color))
    for key in others:
        try:
            extractor.check_range(images[key])
        except AcsfcmError:
            continue
        chosen.append(key)
    return chosen
