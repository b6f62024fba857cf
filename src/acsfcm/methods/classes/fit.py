"""Fit classes to the pixels that a sampler draws, from one image or from many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Frame, Image
from acsfcm.core.settings import Settings
from acsfcm.core.text import counted
from acsfcm.engine.condense import joined
from acsfcm.engine.count import choose_count
from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import FEW_CENTRES, Fit, Plan, fit_centres, scaled_by, with_rare_groups
from acsfcm.features.colour import lightness
from acsfcm.features.extractor import (
    FeatureExtractor,
    feature_planes,
    measure_extractor,
    ring_colours,
    row_windows,
    sampling_margin,
)
from acsfcm.features.sampling import PIXEL_BUDGET, PixelSample, sample_pixels, scattered
from acsfcm.io.tiles import TileSource
from acsfcm.methods.classes.inks import fit_inks
from acsfcm.methods.classes.sampler import Sampler
from acsfcm.methods.classifier import Classifier
from acsfcm.methods.model import Model

_CHECKED_PIXELS, _CHECKED_TILES = 8192, 64  # to tell an image's range of values
_FEWEST_PIXELS = 30_000
_RARE_PIXELS = 50  # for a group to take a centre that only splits the noise
_RARE_SHARE = 0.01  # of one image, for a group to be added as a shared class
_MOST_STRAYS = 256  # from a tile


@dataclass(frozen=True)
class Fitted:
    """A model, and how it was arrived at."""

    model: Model
    notes: tuple[str, ...] = ()
    history: list[float] = field(default_factory=list)
    evidence: dict[str, Any] | None = None
    """Why `auto` chose the count that it did."""
    seen: Sequence[int] | None = None
    """The tiles that were sampled, unless all were."""
    is_short: bool = False
    """Whether there are fewer classes than were asked for."""


def plan_of(settings: Settings, tolerance: float = 2e-7) -> Plan:
    return Plan(
        settings.m,
        settings.search or "guided",
        settings.distance or "euclidean",
        settings.nests,
        settings.iterations,
        settings.sample_size,
        tolerance,
        settings.threads,
    )


@dataclass(frozen=True)
class PixelDraw:
    """Takes from a tile what a fit needs of it."""

    is_smoothed: bool = False
    is_textured: bool = False
    needs_places: bool = False
    needs_rings: bool = False
    share: float = 1.0
    """Of a small image, no more than this share is drawn."""
    unexplained_by: Model | None = None
    """For a second look: also take hot pixels, and whatever this model has no class for."""

    @classmethod
    def for_fit(cls, settings: Settings) -> "PixelDraw":
        needs_noise = bool(settings.smooth) or not isinstance(settings.classes, int)
        return cls(bool(settings.smooth), bool(settings.texture), bool(settings.spatial), needs_noise)

    def __call__(self, image: Image, frame: Frame, budget: int) -> list[PixelSample]:
        margin = sampling_margin(self.is_smoothed, self.is_textured, len(image.shape))
        budget = min(budget, max(int(self.share * math.prod(image.shape)), _FEWEST_PIXELS))
        sample = sample_pixels(
            image,
            budget,
            margin=margin,
            frame=frame if self.needs_places else None,
            rings=self.needs_rings,
            keep_hot=bool(self.unexplained_by),
        )
        if sample is None:
            return []
        if self.unexplained_by and sample.weight > 1 and not (margin or self.needs_places):
            return [sample, *_strays(image, self.unexplained_by, sample)]
        return [sample]


def _strays(image: Image, model: Model, sample: PixelSample) -> list[PixelSample]:
    """The pixels that lie farther from every centre than any in the sample does, however few they are."""

    def costs(values: NDArray[Any]) -> NDArray[np.float32]:
        return model.classifier.assign(model.features.colours(values, image), "largest").costs

    worst, found = costs(sample.values()).max(), []
    for page in image.pages:
        for window in row_windows(page):
            is_stray = costs(page.pixels[window]).reshape(page.pixels[window].shape[:2]) > 2 * worst
            found.append(
                page.pixels[window][is_stray if page.valid is None else is_stray & page.valid[window]]
            )
    strays = np.concatenate(found)
    if not len(strays):
        return []
    kept = strays[scattered(len(strays), _MOST_STRAYS)]
    part = Image(kept[None], image.is_color, None, image.white)
    return [PixelSample(part, None, None, len(strays) / len(kept), sample.rings[:0])]


def sample_of(sample: PixelSample, extractor: FeatureExtractor, threads: int | None = 1) -> Sample:
    """The sample's pixels as the engine's weighted points."""
    if extractor.halo:
        planes = feature_planes(extractor, sample.image, None, threads)
        points = planes.reshape(len(planes), -1)
    else:
        points = extractor.colours(sample.image.pixels, sample.image)
    if sample.chosen is not None:
        points = points.take(sample.chosen, axis=1)
    if extractor.position_scale and sample.places is not None:
        points = extractor.with_places(points, sample.places)
    return Sample(points, np.full(points.shape[1], sample.weight, np.float32))


def _pixel_noise(extractor: FeatureExtractor, samples: Sequence[PixelSample]) -> float:
    """The variance between pixels two steps apart. Smoothing and texture leave none to speak of."""
    rings = ring_colours(extractor, samples)
    if extractor.halo or not rings.size:
        return 0.0
    return float(np.square(rings[..., [0, 2]] - rings[..., [2, 8]]).mean(axis=(1, 2)).sum() / 2)


def _shortfall(wanted: int, sample: Sample, fit: Fit, items: str) -> str:
    left = assign(sample.points, fit.centres, costs=True).costs.max()
    cause = (
        f"the picture has too few distinct {items}"
        if left <= 1e-6 * sample.moments()[1].sum() + 1e-12 or len(sample) < wanted
        else f"the other centres coincided at m = {fit.m:g}; a smaller -m keeps them apart"
    )
    return f"Found {counted(len(fit.centres), 'class', 'classes')}, not {wanted}: {cause}."


def fit_sample(
    sample: Sample,
    extractor: FeatureExtractor,
    settings: Settings,
    shades: NDArray[Any] | None,
    noise: float = 0.0,
    images: int = 1,
) -> Fitted:
    """Fit classes and number them dark to light, by the points' `shades` or else by the centres' colours."""
    rng = np.random.default_rng(settings.seed)
    wanted, evidence = (
        (settings.classes, None) if isinstance(settings.classes, int) else choose_count(sample, noise, rng)
    )
    # A volume's fit runs on until the order of its axes, which steers the search, leaves no trace.
    plan = plan_of(settings, 1e-11) if extractor.dimensions == 3 else plan_of(settings)
    fit = fit_centres(sample, wanted, plan, rng)
    scaled = scaled_by(sample, fit.scales)
    # Among many centres, J itself spares one for a rare group.
    if images > 1 or (plan.search == "guided" and wanted <= FEW_CENTRES):
        may_add = bool(evidence) and images > 1  # a class that is rare in the folder may be much of one image
        least = _RARE_SHARE * float(sample.weights.sum()) / images if may_add else _RARE_PIXELS
        centres = with_rare_groups(scaled, fit.centres * fit.scales, fit.m, least, may_add, rng)
        fit = replace(fit, centres=centres / fit.scales)
    count = len(fit.centres)
    if shades is None:
        colours = fit.centres[:, : 1 if extractor.color == "lab" else extractor.colour_count]
        brightness = lightness(colours.T, is_color=extractor.color == "rgb")
    else:
        labels = assign(scaled.points, fit.centres * fit.scales).labels
        brightness = np.bincount(labels, sample.weights * shades, count + 1)[1:]
        brightness = brightness / np.bincount(labels, sample.weights, count + 1)[1:].clip(1e-30)
    order = np.argsort(brightness, kind="stable")
    model = Model(extractor, Classifier.of(extractor, fit.centres[order], fit.m, fit.scales))
    is_short = not evidence and count < wanted
    notes = (_shortfall(wanted, sample, fit, "parts" if extractor.deep else "colours"),) if is_short else ()
    history = [objective * extractor.unit**2 for objective in fit.history]
    return Fitted(model, notes, history, evidence, is_short=is_short)


def shades_of(sample: PixelSample, extractor: FeatureExtractor) -> NDArray[np.float32]:
    return lightness(extractor.levels_for(sample.image).planes(sample.values()), sample.image.is_color)


def fit_samples(samples: Sequence[PixelSample], settings: Settings, images: int = 1) -> Fitted:
    extractor = measure_extractor(samples, settings)
    points = joined([sample_of(sample, extractor, settings.threads) for sample in samples])
    shades = None
    if extractor.color in ("ab", "hsv"):  # their centres do not tell dark from light
        shades = np.concatenate([shades_of(sample, extractor) for sample in samples])
    noise = 0.0 if isinstance(settings.classes, int) else _pixel_noise(extractor, samples)
    return fit_sample(points, extractor, settings, shades, noise, images=images)


def fit_classes(sampler: Sampler, settings: Settings, most_tiles: int | None = None) -> Fitted:
    """One set of classes for all the sampler's tiles, from at most `most_tiles` of them if that is enough."""
    if inked := fit_inks(sampler, settings):
        return Fitted(inked, evidence={"inks": inked.count})
    draw, budget = PixelDraw.for_fit(settings), max(PIXEL_BUDGET, settings.sample_size or 0)
    share, k = 1.0, settings.classes
    if (
        sampler.tiles == 1
        and isinstance(k, int)
        and not (settings.sample_size or settings.smooth or settings.texture)
    ):
        share = min(0.05 * k, 0.6)  # on a 481×321 photo, this costs under 0.01% of J
        budget //= 4 if k <= FEW_CENTRES else 1
    drawn = sampler.draw(replace(draw, share=share), budget, most_tiles)
    fitted = fit_samples(drawn.samples, settings, sampler.images)
    if fitted.is_short:  # there are classes to spare, so look harder for rare colours
        drawn = sampler.draw(replace(draw, unexplained_by=fitted.model), 8 * budget, sampler.tiles)
        fitted = fit_samples(drawn.samples, settings, sampler.images)
    return replace(fitted, seen=drawn.seen if len(drawn.seen) < sampler.tiles else None)


def check_values(features: FeatureExtractor, source: TileSource) -> None:
    """Refuse an image with other bands or axes than `features` are for, or another range of values."""
    like = source.classified_like
    if features.dimensions == 3 and like.depth == 1:
        raise AcsfcmError("The classes were fitted on volumes, with features in depth, and this is not one.")
    features.levels_for(like)
    if features.is_range_in_doubt(like):
        features.check_range(Sampler.of(source).draw(PixelDraw(), _CHECKED_PIXELS, _CHECKED_TILES).samples)
