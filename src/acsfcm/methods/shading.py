"""Even an image's light before it is classified. The field is the image's own, so no model stores one."""

import math
from dataclasses import replace

import numpy as np

from acsfcm.engine.fcm import assign
from acsfcm.features.axis_order import AxisOrder
from acsfcm.features.frame import Frame
from acsfcm.features.sampling import MOST_VALUES, scattered
from acsfcm.features.shading import ShadingField
from acsfcm.features.shading_fit import (
    FEWEST_SAMPLES,
    LIGHT_SAMPLES,
    LightSample,
    draw_light,
    estimate_shading,
    places_of,
)
from acsfcm.image import Image
from acsfcm.methods.model import Model
from acsfcm.methods.sampler import Request, Sampler
from acsfcm.settings import Settings

_EXPOSURES = np.geomspace(1 / 1.5, 1.5, 41)
_MOST_TILES = 4096


def wants_evening(settings: Settings, model: Model | None) -> bool:
    return bool(settings.shading or (model and model.shading))


def _exposure(field: ShadingField, sample: LightSample, like: Image, frame: Frame, model: Model) -> float:
    """A field is known only up to a factor. This is the one that plainly suits the model, or 1."""
    extractor = model.extractor
    few = scattered(len(sample.values), 2048)
    values = sample.values[few] * field.at(places_of(sample.centres[few], frame))[:, None]
    centres = ((model.centers - extractor.origin(len(model.scales))) / extractor.unit)[
        :, : extractor.colour_count
    ]

    def cost(exposure: float) -> float:
        colours = np.ascontiguousarray(extractor.colours(values * np.float32(exposure), like))
        return float(assign(colours, centres, costs=True).costs.mean())

    # Dimming shrinks noise too, which must not count as a better fit.
    costs = np.array([cost(exposure) for exposure in _EXPOSURES]) / np.minimum(_EXPOSURES, 1) ** 2
    return float(_EXPOSURES[costs.argmin()]) if costs.min() < 0.8 * cost(1.0) else 1.0


def find_shading(
    sampler: Sampler, like: Image, frame: Frame, model: Model | None, most_tiles: int | None = None
) -> ShadingField:
    """For the page or volume whose tiles the sampler reads. `like` is any part of it."""
    tiles = scattered(sampler.tiles, most_tiles or _MOST_TILES).tolist()

    def draw(points: int) -> LightSample:
        drawn = sampler.gather([Request(tile, points, draw_light) for tile in tiles])
        return LightSample.joined([part for parts in drawn for part in parts])

    wanted = min(LIGHT_SAMPLES, MOST_VALUES // 8 // like.bands)
    sample = draw(wanted)
    if 2 * len(sample.centres) < wanted < math.prod(frame.shape):  # most of the lattice is masked
        sample = draw(wanted * wanted // max(len(sample.centres), 1))
    field = estimate_shading(sample, like, frame)
    is_by_colour = model and not (model.taught or model.extractor.texture or model.extractor.position_scale)
    if model and is_by_colour and len(sample.centres) >= FEWEST_SAMPLES:
        return ShadingField(field.gains * np.float32(_exposure(field, sample, like, frame, model)))
    return field


def _evened_part(part: Image, model: Model | None, threads: int | None) -> Image:
    order = AxisOrder.of(part) if part.is_stack else None
    if order:
        part = order.standard(part)
    frame = Frame.whole(part)
    part = find_shading(Sampler.of([part]), part, frame, model).evened(part, frame, threads)
    return order.stored(part) if order else part


def evened(image: Image, model: Model | None = None, threads: int | None = None) -> Image:
    """The image in even light, with a field for each of its pages or volumes."""
    parts = [_evened_part(part, model, threads).pixels for part in image.volumes]
    pixels = parts[0] if len(parts) == 1 else np.stack(parts)
    return replace(image, pixels=pixels.reshape(image.pixels.shape))
