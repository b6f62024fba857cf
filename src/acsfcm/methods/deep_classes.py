"""Classes from a vision model's features. Pieces are clustered, so outlines are the photo's own."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Sample
from acsfcm.errors import UsageError
from acsfcm.features.backbone import model_name, patch_features
from acsfcm.features.deep import DeepBasis
from acsfcm.features.extractor import FeatureExtractor, measure_extractor
from acsfcm.features.levels import Planes
from acsfcm.features.sampling import Excerpt, Frame, valid_values
from acsfcm.graph.canvas import Canvas, make_canvas
from acsfcm.graph.graph import PLACE
from acsfcm.graph.grouping import EARLY_PACE, Judges
from acsfcm.graph.merging import merge
from acsfcm.graph.outlines import to_full_size
from acsfcm.graph.pieces import find_pieces
from acsfcm.image import Image
from acsfcm.methods.classes import Fitted, fit_sample, sample_of, shades_of
from acsfcm.methods.labelling import Labeller
from acsfcm.methods.model import Model
from acsfcm.methods.piece_labeller import PieceLabeller
from acsfcm.methods.result import Findings
from acsfcm.settings import Settings

_FUZZINESS = 1.2  # with more, centres merge in this many features
_DEEP_WEIGHT = 2.0  # times the colours' spread; at 1, a dark animal joins the shadows
# Pieces join down to this many, or until each border has this chance. Step two makes flat areas whole.
_MERGES = ((40, 0.3), (1, 0.05))


@dataclass(frozen=True)
class DeepExcerpt:
    """A picture's pieces."""

    colours: Excerpt
    """One pixel for each, of its mean value."""
    areas: NDArray[np.float32]
    vectors: NDArray[np.float16]

    def points(self, extractor: FeatureExtractor, basis: DeepBasis) -> Planes:
        return np.vstack([sample_of(self.colours, extractor).points, basis.planes(self.vectors)])


@dataclass(frozen=True)
class _Analysis:
    canvas: Canvas
    piece_map: NDArray[np.int32]
    excerpt: DeepExcerpt


def _mean_values(
    picture: Image, piece_map: NDArray[np.int32], factor: int, count: int
) -> NDArray[np.generic]:
    values = picture.pixels[::factor, ::factor]
    seen = np.ones(piece_map.shape, bool) if picture.valid is None else picture.valid[::factor, ::factor]
    pieces, sizes = piece_map[seen], np.bincount(piece_map[seen], minlength=count)[:, None]
    sums = np.stack(
        [np.bincount(pieces, values[..., band][seen], count) for band in range(picture.bands)], axis=1
    )
    means = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.median(valid_values(picture), axis=0))
    return (means if values.dtype.kind == "f" else means.round()).astype(values.dtype)


def _analyse(picture: Image, settings: Settings, name: str) -> _Analysis | None:
    if picture.valid is not None and not picture.valid.any():
        return None
    canvas = make_canvas(picture, settings.threads)
    pieces = find_pieces(canvas, patch_features(canvas.rgb, name, settings.threads))
    # A crumb near an outline has both sides in its patch, so it first joins the side that it is on.
    graph, judge = pieces.graph, Judges.fitted(deep=True).early
    for fewest, up_to in _MERGES:
        graph = merge(graph, judge, fewest, EARLY_PACE, up_to)
    piece_map = pieces.painted(np.arange(len(graph), dtype=np.int32), graph)
    height, width = picture.shape
    x, y = graph.means(PLACE).T
    means = replace(
        picture, pixels=_mean_values(picture, piece_map, canvas.factor, len(graph))[None], valid=None
    )
    colours = Excerpt(
        means, None, Frame.whole(picture).places(y * height - 0.5, x * width - 0.5), 1.0, means.pixels[:0]
    )
    areas = graph.areas * (height * width if picture.valid is None else np.count_nonzero(picture.valid))
    return _Analysis(
        canvas,
        piece_map,
        DeepExcerpt(colours, areas.astype(np.float32), graph.means("things").astype(np.float16)),
    )


def deep_excerpts(pages: tuple[Image, ...], settings: Settings) -> list[DeepExcerpt]:
    analyses = (_analyse(page, settings, model_name(settings.deep_model)) for page in pages)
    return [analysis.excerpt for analysis in analyses if analysis]


def fit_deep_classes(excerpts: list[DeepExcerpt], settings: Settings) -> Fitted:
    extractor = measure_extractor([part.colours for part in excerpts], settings)
    areas = np.concatenate([part.areas for part in excerpts])
    colours = np.hstack(
        [sample_of(part.colours, extractor).points[: extractor.colour_count] for part in excerpts]
    )
    spread = float(Sample.of(colours, areas).moments()[1].sum()) ** 0.5
    basis = DeepBasis.fit(
        model_name(settings.deep_model),
        [(part.vectors, part.areas) for part in excerpts],
        _DEEP_WEIGHT * spread,
    )
    sample = Sample.of(np.hstack([part.points(extractor, basis) for part in excerpts]), areas)
    shades = np.concatenate([shades_of(part.colours, extractor) for part in excerpts])
    return fit_sample(sample, extractor, replace(settings, m=settings.m or _FUZZINESS), shades, deep=basis)


def _labeller(picture: Image, analysis: _Analysis, model: Model, threads: int | None) -> Labeller:
    assert model.deep
    points, canvas = analysis.excerpt.points(model.extractor, model.deep), analysis.canvas
    of_pieces = model.assign(points.copy(), "all")._replace(costs=model.assign(points, "largest").costs)
    labels = to_full_size(canvas, of_pieces.labels[analysis.piece_map] * canvas.valid, picture.valid, threads)
    return PieceLabeller(picture, labels, analysis.piece_map, canvas.factor, of_pieces, model.m)


def find_deep_classes(
    pages: tuple[Image, ...], settings: Settings, model: Model | None
) -> tuple[list[Labeller], Findings]:
    if model and not (model.deep and settings.deep):
        raise UsageError(
            "The model uses deep features: add --deep."
            if model.deep
            else "The model has no deep features: leave out --deep."
        )
    name = model_name(settings.deep_model or (model.deep.model if model and model.deep else None))
    analyses = [_analyse(page, settings, name) for page in pages]
    fitted = (
        Fitted(model) if model else fit_deep_classes([part.excerpt for part in analyses if part], settings)
    )
    usable = next(part for part in analyses if part)  # stands in on a page that is wholly left out
    labellers = [
        _labeller(page, part or usable, fitted.model, settings.threads)
        for page, part in zip(pages, analyses, strict=True)
    ]
    return labellers, Findings.of_classes(fitted, settings)
