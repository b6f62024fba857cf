"""Fit classes to excerpts of one picture or of many."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.condense import joined
from acsfcm.engine.count import choose_count
from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import FEW_CENTRES, Fit, Plan, fit_centres
from acsfcm.features.colour import lightness
from acsfcm.features.deep import DeepBasis
from acsfcm.features.extractor import FeatureExtractor, measure_extractor, ring_colours, sampling_margin
from acsfcm.features.sampling import PIXEL_BUDGET, Excerpt, Frame, take_excerpt
from acsfcm.image import Image
from acsfcm.methods.model import Model
from acsfcm.settings import Settings
from acsfcm.threads import map_threads


@dataclass(frozen=True)
class Fitted:
    """A model, and how it was arrived at."""

    model: Model
    notes: tuple[str, ...] = ()
    history: list[float] = field(default_factory=list)
    evidence: dict[str, Any] | None = None
    """Why `auto` chose the count that it did."""


def plan_of(settings: Settings, tolerance: float = 1e-7) -> Plan:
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


def pixel_budget(settings: Settings) -> int:
    """How many pixels a fit looks at, over all its excerpts."""
    return max(PIXEL_BUDGET, settings.sample_size or 0)


def excerpt_for(
    picture: Image, settings: Settings, budget: int, frame: Frame | None = None, keep_hot: bool = False
) -> Excerpt | None:
    """What a fit with these settings needs of a picture, or of the tile that `frame` places."""
    return take_excerpt(
        picture,
        budget,
        halo=sampling_margin(settings),
        frame=(frame or Frame.whole(picture)) if settings.spatial else None,
        rings=bool(settings.smooth) or not isinstance(settings.classes, int),
        keep_hot=keep_hot,
    )


def sample_of(excerpt: Excerpt, extractor: FeatureExtractor, threads: int | None = 1) -> Sample:
    picture = excerpt.picture
    if extractor.halo:
        planes = np.empty(
            (len(extractor.names) - 2 * bool(extractor.position_scale), *picture.shape), np.float32
        )

        def fill(window: tuple[slice, slice]) -> None:
            block = planes[:, window[0], window[1]]
            block[...] = extractor.features(picture, window).reshape(block.shape)

        map_threads(fill, extractor.windows(picture), threads)
        points = planes.reshape(len(planes), -1)
    else:
        points = extractor.colours(picture.pixels, picture)
    if excerpt.chosen is not None:
        points = points.take(excerpt.chosen, axis=1)
    if extractor.position_scale and excerpt.places is not None:
        points = extractor.with_places(points, excerpt.places)
    return Sample(points, np.full(points.shape[1], excerpt.weight, np.float32))


def _pixel_noise(extractor: FeatureExtractor, excerpts: list[Excerpt]) -> float:
    """The variance between pixels two steps apart. Smoothing and texture leave none to speak of."""
    rings = ring_colours(extractor, excerpts)
    if extractor.halo or not rings.size:
        return 0.0
    return float(np.square(rings[..., [0, 2]] - rings[..., [2, 8]]).mean(axis=(1, 2)).sum() / 2)


def _shortfall(found: int, wanted: int, sample: Sample, fit: Fit, items: str) -> tuple[str, ...]:
    if found == wanted:
        return ()
    left = assign(sample.points, fit.centres, costs=True).costs.max()
    cause = (
        f"the picture has too few distinct {items}"
        if left <= 1e-6 * sample.moments()[1].sum() + 1e-12 or len(sample) < wanted
        else f"the other centres coincided at m = {fit.m:g}; a smaller -m keeps them apart"
    )
    return (f"Found {found} {'class' if found == 1 else 'classes'}, not {wanted}: {cause}.",)


def fit_sample(
    sample: Sample,
    extractor: FeatureExtractor,
    settings: Settings,
    shades: NDArray[Any] | None,
    noise: float = 0.0,
    deep: DeepBasis | None = None,
) -> Fitted:
    """Fit classes and number them dark to light, by the points' `shades` or else by the centres' colours."""
    rng = np.random.default_rng(settings.seed)
    wanted, evidence = (
        (settings.classes, None) if isinstance(settings.classes, int) else choose_count(sample, noise, rng)
    )
    fit = fit_centres(sample, wanted, plan_of(settings), rng)
    count = len(fit.centres)
    if shades is None:
        colours = fit.centres[:, : 1 if extractor.color == "lab" else extractor.colour_count]
        brightness = lightness(colours.T, is_color=extractor.color == "rgb")
    else:
        labels = assign(
            sample.points * fit.scales.astype(np.float32)[:, None], fit.centres * fit.scales
        ).labels
        brightness = np.bincount(labels, sample.weights * shades, count + 1)[1:]
        brightness = brightness / np.bincount(labels, sample.weights, count + 1)[1:].clip(1e-30)
    order = np.argsort(brightness, kind="stable")
    centres = fit.centres[order] * extractor.unit + extractor.origin(len(fit.scales))
    model = Model(extractor, centres, tuple(range(1, count + 1)), {}, fit.m, fit.scales, deep)
    notes = () if evidence else _shortfall(count, wanted, sample, fit, "parts" if deep else "colours")
    return Fitted(model, notes, [objective * extractor.unit**2 for objective in fit.history], evidence)


def shades_of(excerpt: Excerpt, extractor: FeatureExtractor) -> NDArray[np.float32]:
    picture = excerpt.picture
    shades = lightness(extractor.levels_for(picture).planes(picture.pixels), picture.is_color)
    return shades if excerpt.chosen is None else shades[excerpt.chosen]


def fit_classes(excerpts: list[Excerpt], settings: Settings) -> Fitted:
    extractor = measure_extractor(excerpts, settings)
    sample = joined([sample_of(excerpt, extractor, settings.threads) for excerpt in excerpts])
    has_no_lightness = extractor.color in ("ab", "hsv")
    shades = (
        np.concatenate([shades_of(excerpt, extractor) for excerpt in excerpts]) if has_no_lightness else None
    )
    noise = 0.0 if isinstance(settings.classes, int) else _pixel_noise(extractor, excerpts)
    return fit_sample(sample, extractor, settings, shades, noise)


def fit_pages(pages: tuple[Image, ...], settings: Settings) -> Fitted:
    """One set of classes for all the pages of an image."""

    def attempt(budget: int, keep_hot: bool) -> Fitted:
        excerpts = (excerpt_for(page, settings, budget // len(pages), keep_hot=keep_hot) for page in pages)
        return fit_classes([excerpt for excerpt in excerpts if excerpt], settings)

    # For a few centres, a quarter of the usual pixels costs about 0.01% of J.
    is_easy = isinstance(settings.classes, int) and settings.classes <= FEW_CENTRES
    is_easy &= len(pages) == 1 and not (settings.sample_size or sampling_margin(settings))
    fitted = attempt(pixel_budget(settings) // (4 if is_easy else 1), keep_hot=False)
    # With classes to spare, look harder for rare colours, and let hot pixels have one.
    return attempt(8 * pixel_budget(settings), keep_hot=True) if fitted.notes else fitted
