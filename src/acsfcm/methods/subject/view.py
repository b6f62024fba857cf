"""One look at the picture, or at a window on it: its region graph and automatic estimate."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.windows import Window, overlap, shape_of, within
from acsfcm.matting.constraints import BACKGROUND, FOREGROUND, Constraints, mark_pyramid
from acsfcm.matting.pyramid import at_level, level_for
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.clustering import Seeds, subject_networks
from acsfcm.methods.subject.nodes import Nodes, Values, describe_nodes
from acsfcm.methods.subject.saliency import saliency_features

CLOSER_AREA = 210_000  # the most pixels in a closer look
_CLOSER_PATCHES = 480  # fewer than for a whole photo, since a click waits for them
_OWN_PRIOR = 0.5  # the rest is that of the whole picture, which knows the context


@dataclass(frozen=True)
class View:
    level: int
    cells: Window
    """The part of that level of the pyramid that it shows."""
    rgb: NDArray[np.uint8]
    node_map: NDArray[np.int16]
    """The node at each cell. Left-out cells have `len(nodes)`."""
    nodes: Nodes
    prior: Values
    """Each node's log odds of being the main subject."""
    answers: dict[bytes, Values] = field(default_factory=dict)
    """Memberships by the hints that led to them, so that a further click costs one clustering."""

    def painted(self, values: NDArray[np.generic]) -> NDArray:
        """Each cell with its node's value, and 0 where left out."""
        return np.append(values, values.dtype.type(0)).take(self.node_map)

    def _counts(self, cells: Window | NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.node_map[cells].ravel(), minlength=len(self.nodes) + 1)[:-1]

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
        strokes = Constraints(marks.painted).at(self.level, self.cells)
        for labelled, side in zip(sides, (FOREGROUND, BACKGROUND), strict=True):
            covered = self._counts(strokes & side > 0)
            # A stroke that only grazes a superpixel says little about the rest of it.
            labelled |= covered > np.minimum(0.25 * covered.max(), 0.1 * sizes)
        labels = Seeds(subject & ~background, background & ~subject)
        if not marks.box:
            return labels
        rows, columns = within(overlap(at_level(marks.box, self.level), self.cells), self.cells)
        outside = 1 - self._counts((rows, columns)) / np.maximum(sizes, 1)
        edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
        return labels.boxed(tuple(edges / np.tile(self.node_map.shape[::-1], 2)), outside)


def _view_of(
    analysis: ImageAnalysis, deep: bool, level: int, cells: Window, rgb: NDArray[np.uint8], step: int
) -> View:
    """A cell is `step` pixels of the analysed image wide."""
    superpixels, working = analysis.superpixels(deep), analysis.working
    nodes = describe_nodes(superpixels.graph, deep)
    features = saliency_features(superpixels.graph, nodes, working.lab.mean(axis=(1, 2)), deep)
    node_map = superpixels.labels().astype(np.int16)
    node_map[node_map < 0] = len(nodes)
    for axis, size in enumerate(shape_of(cells)):
        node_map = node_map.take((np.arange(size) * step + step // 2) // working.factor, axis, mode="clip")
    return View(level, cells, rgb, node_map, nodes, subject_networks(deep).prior(features)[:, 0])


def whole_view(analysis: ImageAnalysis, deep: bool) -> View:
    def make() -> View:
        level = level_for(analysis.pyramid.whole)
        cells = at_level(analysis.pyramid.whole, level)
        return _view_of(analysis, deep, level, cells, analysis.pyramid[level], 1 << level)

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
        level = level_for(window, CLOSER_AREA)
        cells, valid = at_level(window, level), valid_cells(analysis, level)
        rgb = np.ascontiguousarray(analysis.pyramid[level][cells])
        crop = Image(rgb, is_color=True, valid=None if valid is None else valid[cells])
        closer = ImageAnalysis(crop, analysis.threads, analysis.deep_model)
        if deep:
            closer.keep("patches", lambda: closer.patches_of(closer.working.rgb, _CLOSER_PATCHES))
        view = _view_of(closer, deep, level, cells, rgb, 1)
        wider = view.prior_of(whole_view(analysis, deep))
        return replace(view, prior=_OWN_PRIOR * view.prior + (1 - _OWN_PRIOR) * wider)

    return analysis.keep(("subject view", deep, *((axis.start, axis.stop) for axis in window)), make)
