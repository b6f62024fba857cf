"""One look at the picture, or at a window on it: its region graph and automatic estimate."""

from dataclasses import dataclass, field, replace

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.windows import Window, bounds, origin_of, overlap, shape_of, shifted, within
from acsfcm.matting.pyramid import (
    BACKGROUND,
    FOREGROUND,
    WORKING_AREA,
    Constraints,
    at_full_size,
    at_level,
    level_for,
    mark_pyramid,
)
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.clustering import Seeds, State, cluster, subject_networks
from acsfcm.methods.subject.masks import Mask, Planes
from acsfcm.methods.subject.nodes import Nodes, Values, describe_nodes, saliency_features
from acsfcm.networks.backbone import model_name
from acsfcm.networks.sam import AREA, Embedding

CLOSER_AREA = 210_000  # the most pixels in a closer look
_CLOSER_PATCHES = 480  # fewer than for a whole photo, since a click waits for them
_OWN_PRIOR = 0.5  # the rest is that of the whole picture, which knows the context


@dataclass(frozen=True)
class Crop:
    level: int
    cells: Window
    """The part of that level of the pyramid that it shows."""
    rgb: NDArray[np.uint8]

    @staticmethod
    def of(analysis: ImageAnalysis, window: Window, most_pixels: int = WORKING_AREA) -> "Crop":
        level = level_for(window, most_pixels)
        cells = at_level(window, level)
        return Crop(level, cells, np.ascontiguousarray(analysis.pyramid[level][cells]))

    def window_of(self, mask: Mask) -> Window | None:
        """The full-size bounding box of some of its cells."""
        cells = bounds(mask)
        return cells and at_full_size(shifted(cells, origin_of(self.cells)), self.level)

    def taken_from(self, other: "Crop", values: NDArray[np.generic]) -> Planes:
        """The values of another crop's cells, at these."""
        scale, (rows, columns) = 2.0 ** (self.level - other.level), self.cells
        left, top = columns.start * scale - other.cells[1].start, rows.start * scale - other.cells[0].start
        image, size = PIL.Image.fromarray(values.astype(np.float32)), self.rgb.shape[1::-1]
        how = PIL.Image.Transform.AFFINE, (scale, 0, left, 0, scale, top), PIL.Image.Resampling.BILINEAR
        return np.array(image.transform(size, *how))

    def embedding(self, analysis: ImageAnalysis, area: int = AREA) -> Embedding:
        return analysis.keep(
            ("embedding", self.level, repr(self.cells), area),
            lambda: Embedding.of(self.rgb, model_name(analysis.deep_model), analysis.threads, area),
        )


@dataclass(frozen=True)
class View(Crop):
    deep: bool
    node_map: NDArray[np.int16]
    """The node at each cell. Left-out cells have `len(nodes)`."""
    nodes: Nodes
    prior: Values
    """Each node's log odds of being the main subject."""
    answers: dict[bytes, Values] = field(default_factory=dict)
    """Memberships by the hints that led to them, so that none is worked out twice."""

    def clustered(self, labels: Seeds, earlier: State | None = None) -> Planes:
        """The subject's membership of each node."""
        question = [*labels, *((*earlier.labels[:2], earlier.memberships) if earlier else ())]
        key = b"".join(np.asarray(part).tobytes() for part in question if part is not None)
        if key not in self.answers:
            self.answers[key] = cluster(self.nodes, self.prior, labels, earlier, subject_networks(self.deep))
        return self.answers[key].astype(np.float32)

    def painted(self, values: NDArray[np.generic]) -> NDArray:
        """Each cell with its node's value, and 0 where left out."""
        return np.append(values, values.dtype.type(0)).take(self.node_map)

    def _counts(self, cells: Window | NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.node_map[cells].ravel(), minlength=len(self.nodes) + 1)[:-1]

    def shares(self, mask: Window | Mask) -> Values:
        """How much of each node lies in a mask or a window of cells."""
        return self._counts(mask) / np.maximum(self._counts(np.s_[:, :]), 1)

    def prior_of(self, wider: "View") -> Values:
        """For each node, the prior of the node of a wider view that lies under its centre."""
        places = []
        for shares, own, other in zip(self.nodes.positions.T[::-1], self.cells, wider.cells, strict=True):
            cells = own.start + shares * (own.stop - own.start)
            places.append((cells * 2.0 ** (self.level - wider.level)).astype(np.intp) - other.start)
        return wider.painted(wider.prior)[tuple(places)]

    def labels_of(self, marks: Constraints) -> Seeds:
        """The strokes and the box as labels of nodes. A node with strokes of both sides gets none."""
        subject, background = sides = np.zeros((2, len(self.nodes)), bool)
        if not (marks.painted or marks.box):
            return Seeds(subject, background)
        sizes = self._counts(np.s_[:, :])
        strokes = Constraints(marks.painted).at(self.level, self.cells) & marks.at(self.level, self.cells)
        for labelled, side in zip(sides, (FOREGROUND, BACKGROUND), strict=True):
            covered = self._counts(strokes & side > 0)
            # A stroke that only grazes a superpixel says little about the rest of it.
            labelled |= covered > np.minimum(0.25 * covered.max(), 0.1 * sizes)
        labels = Seeds(subject & ~background, background & ~subject)
        if not marks.box:
            return labels
        rows, columns = within(overlap(at_level(marks.box, self.level), self.cells), self.cells)
        outside = 1 - self.shares((rows, columns))
        edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
        return labels.boxed(tuple(edges / np.tile(self.node_map.shape[::-1], 2)), outside)


def _view_of(analysis: ImageAnalysis, deep: bool, crop: Crop, step: int) -> View:
    """A cell is `step` pixels of the analysed image wide."""
    superpixels, working = analysis.superpixels(deep), analysis.working
    nodes = describe_nodes(superpixels.graph, deep)
    features = saliency_features(superpixels.graph, nodes, working.lab.mean(axis=(1, 2)), deep)
    node_map = superpixels.labels().astype(np.int16)
    node_map[node_map < 0] = len(nodes)
    for axis, size in enumerate(shape_of(crop.cells)):
        node_map = node_map.take((np.arange(size) * step + step // 2) // working.factor, axis, mode="clip")
    prior = subject_networks(deep).prior(features)[:, 0]
    return View(crop.level, crop.cells, crop.rgb, deep, node_map, nodes, prior)


def whole_view(analysis: ImageAnalysis, deep: bool) -> View:
    def make() -> View:
        crop = Crop.of(analysis, analysis.pyramid.whole)
        return _view_of(analysis, deep, crop, 1 << crop.level)

    return analysis.keep(("subject view", deep), make)


def valid_cells(analysis: ImageAnalysis, level: int) -> NDArray[np.bool_] | None:
    """The cells of a level that hold a pixel that is not left out."""
    if (valid := analysis.image.valid) is None:
        return None
    pyramid = analysis.keep("valid pyramid", lambda: mark_pyramid(valid.view(np.uint8)))
    return pyramid[level].view(bool)


def closer_view(analysis: ImageAnalysis, deep: bool, window: Window) -> View:
    """A window of the full picture, analysed as if it were a photo of its own."""

    def make() -> View:
        crop = Crop.of(analysis, window, CLOSER_AREA)
        valid = valid_cells(analysis, crop.level)
        image = Image(crop.rgb, is_color=True, valid=None if valid is None else valid[crop.cells])
        closer = ImageAnalysis(image, analysis.threads, analysis.deep_model)
        if deep:
            closer.keep("patches", lambda: closer.patches_of(closer.working.rgb, _CLOSER_PATCHES))
        view = _view_of(closer, deep, crop, 1)
        wider = view.prior_of(whole_view(analysis, deep))
        return replace(view, prior=_OWN_PRIOR * view.prior + (1 - _OWN_PRIOR) * wider)

    return analysis.keep(("subject view", deep, repr(window)), make)
