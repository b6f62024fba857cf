"""Deep features for taught classes: a linear read-out of the patches, which gives each pixel a score for
each class. The scores join the filter bank's features, so outlines are still decided pixel by pixel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.grids import bilinear
from acsfcm.core.image import Image
from acsfcm.core.windows import Window, whole_window
from acsfcm.features.extractor import DeepBasis
from acsfcm.features.filter_bank import resampled
from acsfcm.features.levels import Planes
from acsfcm.features.sampling import scattered
from acsfcm.io.tiles import Tile
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.labeller import PixelLabeller
from acsfcm.methods.labelling import Labeller
from acsfcm.methods.model import Model
from acsfcm.networks.backbone import model_name

_PATCHES = 2000  # more than regions need, since a thin class must fill most of a patch to be seen
_MOST_PATCHES = 16_000  # that the read-out is fitted to
_RIDGE = 2e-4
_BALANCE = 0.8  # 1 would give all classes the same weight


class MarkedPatches(NamedTuple):
    model: str
    vectors: NDArray[np.float16]
    """(rows, columns, features)."""
    places: NDArray[np.float64]
    """(2, count): where on that grid the pixels drawn lie. Whole numbers are the patches' centres."""


def patch_vectors(page: ImageAnalysis) -> NDArray[np.float16]:
    """Three layers' features, each patch's mixed with its neighbours', which steadies them."""

    def compute() -> NDArray[np.float16]:
        from scipy.ndimage import gaussian_filter

        vectors = np.concatenate(page.patches_of(page.working.full, _PATCHES), axis=2)
        return ((vectors + gaussian_filter(vectors, 1, radius=2, axes=(0, 1))) / 2).astype(np.float16)

    return page.keep("patches for taught classes", compute)


def _on_grid(pixels: NDArray[np.intp], length: int, patches: int) -> NDArray[np.float64]:
    return ((pixels + 0.5) * patches / length - 0.5).clip(0, patches - 1)


def marked_patches(page: ImageAnalysis, places: NDArray[np.intp]) -> MarkedPatches:
    vectors = patch_vectors(page)
    on_grid = np.array(list(map(_on_grid, places, page.image.shape, vectors.shape)))
    return MarkedPatches(model_name(page.deep_model), vectors, on_grid)


def _score_grid(readout: DeepBasis, vectors: NDArray[np.float16]) -> Planes:
    return readout.planes(vectors.reshape(-1, vectors.shape[2])).reshape(-1, *vectors.shape[:2])


def scores_at(readout: DeepBasis, pages: Sequence[MarkedPatches]) -> Planes:
    """(classes, count) scores of the pixels drawn."""
    grids = (np.dstack(list(_score_grid(readout, page.vectors))) for page in pages)
    return np.hstack([bilinear(grid, *page.places).T for grid, page in zip(grids, pages, strict=True)])


def fit_readout(
    pages: Sequence[MarkedPatches], classes: NDArray[np.intp], weights: NDArray[np.float64], count: int
) -> DeepBasis:
    """Ridge regression of the share of each class among a patch's marks. Pixels of weight 0 are left out."""
    vectors, shares = [], []
    starts = np.cumsum([0, *(page.places.shape[1] for page in pages)])
    for page, own in zip(pages, map(slice, starts, starts[1:]), strict=True):
        rows, columns, _ = page.vectors.shape
        patch = np.ravel_multi_index(tuple(page.places.round().astype(np.intp)), (rows, columns))
        marked = np.bincount(patch * count + classes[own].clip(0), weights[own], rows * columns * count)
        marked = marked.reshape(-1, count)
        used = np.flatnonzero(marked.any(axis=1))
        used = used[scattered(len(used), math.ceil(_MOST_PATCHES / len(pages)))]
        vectors.append(page.vectors.reshape(len(marked), -1)[used])
        shares.append(marked[used] / marked[used].sum(axis=1, keepdims=True))
    points, targets = np.vstack(vectors, dtype=np.float32), np.vstack(shares, dtype=np.float32)
    importance = targets @ (targets.sum(axis=0) + 1) ** -_BALANCE
    importance /= importance.sum()
    mean, roots = importance @ points, np.sqrt(importance)[:, None]
    points = (points - mean) * roots
    gram = points.T @ points
    gram[np.diag_indices_from(gram)] += _RIDGE
    axes = np.linalg.solve(gram, points.T @ (targets * roots)).T
    # Rounded, so that the saved model is short and is exactly what was used.
    return DeepBasis(pages[0].model, mean.astype(np.float64).round(6), axes.astype(np.float64).round(5), 1.0)


@dataclass(frozen=True, kw_only=True)
class DeepLabeller(PixelLabeller):
    """Gives each pixel the class of its own features and of the scores of the patches around it."""

    scores: Planes
    """(classes, rows, columns)."""

    @classmethod
    def of_page(cls, page: ImageAnalysis, model: Model, prepared: Image | None = None) -> "DeepLabeller":
        assert model.features.deep
        if page.image.valid is None or page.image.valid.any():
            scores = _score_grid(model.features.deep, patch_vectors(page.using(model.features.deep.model)))
        else:
            scores = np.zeros((len(model.features.deep.axes), 1, 1), np.float32)
        return cls.of(model, Tile.whole(page.image, prepared), scores=scores)

    def scores_in(self, window: Window) -> Planes:
        """(classes, pixels), interpolated between the patches' centres."""
        grid = self.scores.shape[1:]
        zooms = np.divide(self.picture.shape, grid).tolist()
        return resampled(self.scores, whole_window(grid), window, zooms, blur=False).reshape(
            len(self.scores), -1
        )

    def features(self, window: Window) -> Planes:
        return np.vstack([super().features(window), self.scores_in(window)])


def taught_labellers(analysis: ImageAnalysis, model: Model, prepared: Image | None = None) -> list[Labeller]:
    """For a taught model with deep features. `prepared` is the image as the filters see it."""
    return [
        DeepLabeller.of_page(page, model, prepared and prepared.pages[index])
        for index, page in enumerate(analysis.pages)
    ]
