"""Prepare an image for its classes: choose its bands, even its light, and match it to the examples."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from acsfcm.core.image import Frame, Image
from acsfcm.core.settings import Settings
from acsfcm.core.units import Spacing
from acsfcm.engine.fcm import assign
from acsfcm.features.bands import BandChoice, refuse_to_blend_markers
from acsfcm.features.brightness import Profile, brightness_profile, matching_curve
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.sampling import MOST_VALUES, PixelSample, scattered
from acsfcm.features.shading import (
    FEWEST_SAMPLES,
    LIGHT_SAMPLES,
    LightSample,
    ShadingField,
    draw_light,
    estimate_shading,
    places_of,
)
from acsfcm.features.volume import AxisOrder
from acsfcm.io.tiles import ArraySource, Source, TileSource
from acsfcm.measure.scale import scale_of
from acsfcm.methods.classes.fit import PixelDraw, check_values
from acsfcm.methods.classes.sampler import Sampler, SampleRequest
from acsfcm.methods.model import Model

_EXPOSURES = np.geomspace(1 / 1.5, 1.5, 41)
_MOST_TILES = 4096
_MEASURED_PIXELS, _MEASURED_TILES = 1 << 15, 64


def _exposure(field: ShadingField, sample: LightSample, like: Image, frame: Frame, model: Model) -> float:
    """A field is known only up to a factor. This is the one that plainly suits the model, or 1."""
    extractor = model.features
    few = scattered(len(sample.values), 2048)
    values = sample.values[few] * field.at(places_of(sample.centres[few], frame))[:, None]
    centres = ((model.centers - extractor.origin(len(model.classifier.scales))) / extractor.unit)[
        :, : extractor.colour_count
    ]

    def cost(exposure: float) -> float:
        colours = np.ascontiguousarray(extractor.colours(values * np.float32(exposure), like))
        return float(assign(colours, centres, costs=True).costs.mean())

    # Dimming shrinks noise too, which must not count as a better fit.
    costs = np.array([cost(exposure) for exposure in _EXPOSURES]) / np.minimum(_EXPOSURES, 1) ** 2
    return float(_EXPOSURES[costs.argmin()]) if costs.min() < 0.8 * cost(1.0) else 1.0


def find_shading(source: TileSource, part: int, model: Model | None) -> ShadingField:
    """The field of one page or volume."""
    sampler, like, frame = Sampler.of(source, part), source.classified_like, source.frame
    tiles = scattered(sampler.tiles, _MOST_TILES).tolist()

    def draw(points: int) -> LightSample:
        drawn = sampler.gather([SampleRequest(tile, points, draw_light) for tile in tiles])
        return LightSample.joined([part for parts in drawn for part in parts])

    wanted = min(LIGHT_SAMPLES, MOST_VALUES // 8 // like.bands)
    sample = draw(wanted)
    if 2 * len(sample.centres) < wanted < math.prod(frame.shape):  # most of the lattice is masked
        sample = draw(wanted * wanted // max(len(sample.centres), 1))
    field = estimate_shading(sample, like, frame)
    is_by_colour = model and not (model.taught or model.features.texture or model.features.position_scale)
    if model and is_by_colour and len(sample.centres) >= FEWEST_SAMPLES:
        return ShadingField(field.gains * np.float32(_exposure(field, sample, like, frame, model)))
    return field


def _evened_volume(model: Model | None, volume: Image, frame: Frame, threads: int | None) -> Image:
    """Fitted in a standard order of axes, so that the order in the file does not change the result."""
    order = AxisOrder.of(volume)
    source = ArraySource(order.standard(volume))
    return order.stored(find_shading(source, 0, model).evened(source.image, source.frame, threads))


def flat_fielded(source: Source, model: Model | None) -> Source:
    """The source in even light, with a field for each of its pages or volumes."""
    if len(source.frame.shape) == 3:
        return source.then([partial(_evened_volume, model)] * source.parts)
    return source.then([find_shading(source, part, model).evened for part in range(source.parts)])


def some_pixels(source: TileSource) -> list[PixelSample]:
    return Sampler.of(source).draw(PixelDraw(), _MEASURED_PIXELS, _MEASURED_TILES).samples


def profile_of(samples: list[PixelSample]) -> Profile:
    return brightness_profile(np.concatenate([part.values() for part in samples]), samples[0].image.is_color)


def _spaced(spacing: Spacing, image: Image, frame: Frame, threads: int | None) -> Image:
    return replace(image, spacing=spacing)


def with_pixel_size(source: Source) -> Source:
    """A map's tiles have no place on the earth, so each is told the size of its pixels."""
    if source.like.spacing or not (scale := scale_of(source.like, source.frame.shape)):
        return source
    return source.then([partial(_spaced, Spacing(scale.steps, scale.length_unit))] * source.parts)


def matched(source: Source, bank: FilterBank) -> Source:
    """The source as bright as the bank's example, if its scale is free. All its pages have the same gain."""
    if bank.is_scale_free:
        profile = profile_of(some_pixels(source))
        # Scanners differ in contrast too, and a volume shows every tissue.
        source = source.then([matching_curve(profile, bank.brightness, bank.dimensions == 3)] * source.parts)
    return with_pixel_size(source) if bank.pixel_size else source


def prepared(source: Source, settings: Settings, model: Model | None) -> Source:
    """The source as classes see it: in the chosen bands, checked against a given model, and in even light."""
    if bands := model.features.selection if model else settings.bands:
        source = source.then([BandChoice.of(source.like, bands)] * source.parts)
    bank = model.features if model and isinstance(model.features, FilterBank) else None
    if model and not bank:
        check_values(model.features, source)
    elif not (model or bands) and settings.objects and settings.classes == 2:
        refuse_to_blend_markers(source.like)
    if settings.shading or (model and model.features.shading):
        source = flat_fielded(source, model)
    if bank:
        check_values(bank, source := matched(source, bank))
    return source
