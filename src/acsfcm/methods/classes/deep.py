"""Classes from a vision model's features. Superpixels are clustered, so outlines are the photo's own."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Frame, Image
from acsfcm.core.settings import Settings
from acsfcm.engine.fcm import Assignment, Sample
from acsfcm.features.extractor import DeepBasis, FeatureExtractor, measure_extractor
from acsfcm.features.levels import Planes
from acsfcm.features.sampling import PixelSample, valid_values
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import Fitted, fit_sample, sample_of, shades_of
from acsfcm.methods.labelling import Labeller
from acsfcm.methods.model import Model
from acsfcm.methods.regions.borders import fitted_classifiers
from acsfcm.methods.regions.hierarchy import EARLY_PACE
from acsfcm.methods.regions.labeller import SuperpixelLabeller
from acsfcm.methods.regions.outlines import to_full_size
from acsfcm.methods.regions.superpixels import merge
from acsfcm.networks.backbone import model_name

_FUZZINESS = 1.2  # with more, centres merge in this many features
_DEEP_WEIGHT = 2.0  # times the colours' spread; at 1, a dark animal joins the shadows
# Superpixels join down to this many, or until each border has this probability.
# Step two makes flat areas whole.
_MERGES = ((40, 0.3), (1, 0.05))


@dataclass(frozen=True)
class DeepSample:
    """A picture's groups of superpixels."""

    colours: PixelSample
    """One pixel for each, of its mean value."""
    areas: NDArray[np.float32]
    vectors: NDArray[np.float16]

    def points(self, extractor: FeatureExtractor, basis: DeepBasis) -> Planes:
        return np.vstack([sample_of(self.colours, extractor).points, basis.planes(self.vectors)])


class _Patchwork(NamedTuple):
    """A page as the groups of superpixels that are clustered."""

    groups: NDArray[np.int32]
    """The group at each pixel of the working image."""
    sample: DeepSample


def _mean_values(picture: Image, groups: NDArray[np.int32], factor: int, count: int) -> NDArray[np.generic]:
    values = picture.pixels[::factor, ::factor]
    seen = np.ones(groups.shape, bool) if picture.valid is None else picture.valid[::factor, ::factor]
    owners, sizes = groups[seen], np.bincount(groups[seen], minlength=count)[:, None]
    sums = np.stack(
        [np.bincount(owners, values[..., band][seen], count) for band in range(picture.bands)], axis=1
    )
    means = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.median(valid_values(picture), axis=0))
    return (means if values.dtype.kind == "f" else means.round()).astype(values.dtype)


def _find_patchwork(analysis: ImageAnalysis) -> _Patchwork | None:
    picture = analysis.image
    if picture.valid is not None and not picture.valid.any():
        return None
    superpixels = analysis.superpixels(deep=True)
    # A crumb near an outline has both sides in its patch, so it first joins the side that it is on.
    graph, early = superpixels.graph, fitted_classifiers(deep=True).early
    for fewest, up_to in _MERGES:
        graph, _ = merge(graph, early, fewest, EARLY_PACE, up_to)
    groups = superpixels.painted(np.arange(len(graph), dtype=np.int32), graph)
    height, width = picture.shape
    x, y = graph.means("position").T
    means = replace(
        picture, pixels=_mean_values(picture, groups, analysis.working.factor, len(graph))[None], valid=None
    )
    colours = PixelSample(
        means, None, Frame.whole(picture).places(y * height - 0.5, x * width - 0.5), 1.0, means.pixels[:0]
    )
    areas = graph.areas * (height * width if picture.valid is None else np.count_nonzero(picture.valid))
    vectors = graph.means("things").astype(np.float16)
    return _Patchwork(groups, DeepSample(colours, areas.astype(np.float32), vectors))


def _patchwork(analysis: ImageAnalysis) -> _Patchwork | None:
    return analysis.keep("patchwork", lambda: _find_patchwork(analysis))


def deep_samples(analysis: ImageAnalysis) -> list[DeepSample]:
    return [patchwork.sample for page in analysis.pages if (patchwork := _patchwork(page))]


def fit_deep_classes(samples: list[DeepSample], settings: Settings) -> Fitted:
    extractor = measure_extractor([part.colours for part in samples], settings)
    areas = np.concatenate([part.areas for part in samples])
    colours = np.hstack(
        [sample_of(part.colours, extractor).points[: extractor.colour_count] for part in samples]
    )
    spread = float(Sample.of(colours, areas).moments()[1].sum()) ** 0.5
    basis = DeepBasis.fit(
        model_name(settings.deep_model),
        [(part.vectors, part.areas) for part in samples],
        _DEEP_WEIGHT * spread,
    )
    sample = Sample.of(np.hstack([part.points(extractor, basis) for part in samples]), areas)
    shades = np.concatenate([shades_of(part.colours, extractor) for part in samples])
    return fit_sample(
        sample, replace(extractor, deep=basis), replace(settings, m=settings.m or _FUZZINESS), shades
    )


def _assign(model: Model, points: Planes) -> Assignment:
    """All memberships, with costs. A classifier overwrites the points that it is given."""
    return model.classifier.assign(points.copy(), "all")._replace(
        costs=model.classifier.assign(points.copy(), "largest").costs
    )


def _labeller(picture: Image, page: ImageAnalysis, model: Model) -> Labeller:
    patchwork = _patchwork(page)
    assert patchwork and model.features.deep
    assign_groups = partial(_assign, model, patchwork.sample.points(model.features, model.features.deep))
    of_groups, working = assign_groups(), page.working
    small = of_groups.labels[patchwork.groups] * working.valid
    labels = to_full_size(working, small, picture.valid, page.threads).painted()
    if picture.valid is not None:
        labels *= picture.valid
    count = len(of_groups.memberships)
    return SuperpixelLabeller(picture, count, model.m, page, labels, patchwork.groups, assign_groups)


def superpixel_labellers(analysis: ImageAnalysis, model: Model) -> list[Labeller]:
    assert model.features.deep
    pages = analysis.using(model.features.deep.model).pages
    # A page that is wholly left out borrows another's analysis, and its own mask then clears the labels.
    usable = next(page for page in pages if _patchwork(page))
    return [_labeller(page.image, page if _patchwork(page) else usable, model) for page in pages]
