"""Boundary precision and recall, as the Berkeley segmentation benchmark defines them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acsfcm.evaluation.correspondence import paired_pixels
from acsfcm.evaluation.overlap import Labels
from acsfcm.evaluation.thinning import thin

TOLERANCE = 0.0075  # of the diagonal
_VOID_BAND = 5  # pixels; PASCAL VOC draws a void band this wide along every boundary


def boundary(labels: Labels) -> NDArray[np.bool_]:
    """The pixels whose 2×2 block holds two labels, thinned."""
    marked = np.zeros(labels.shape, bool)
    marked[:, :-1] = labels[:, :-1] != labels[:, 1:]
    marked[:-1] |= labels[:-1] != labels[1:]
    marked[:-1, :-1] |= labels[:-1, :-1] != labels[1:, 1:]
    return thin(marked)


class _Tracer:
    """Finds boundaries on one page, with every void pixel taking the nearest scored pixel's label.

    Dropping void pixels instead would drop each boundary that runs inside a void band.
    """

    def __init__(self, void: NDArray[np.bool_]) -> None:
        self.radius = TOLERANCE * math.hypot(*void.shape)
        self._nearest = None
        if void.any():
            from scipy.ndimage import distance_transform_edt

            self._nearest = distance_transform_edt(void, return_distances=False, return_indices=True)

    def __call__(self, labels: Labels) -> NDArray[np.bool_]:
        if self._nearest is None:
            return boundary(labels)
        marked = boundary(labels[tuple(self._nearest)])
        rows, columns = np.nonzero(marked)
        depth = np.hypot(*(self._nearest[:, rows, columns] - [rows, columns]))
        marked[rows, columns] = depth <= max(self.radius, _VOID_BAND)
        return marked


def boundary_counts(predicted: Labels, truths: Sequence[Labels], void: NDArray[np.bool_]) -> list[int]:
    """Predicted pixels that are right, all predicted, true pixels found, all true; over (pages, h, w)."""
    counts = np.zeros(4, np.int64)
    for page in np.flatnonzero(~void.all(axis=(1, 2))):
        trace = _Tracer(void[page])
        outline = trace(predicted[page])
        right = np.zeros(np.count_nonzero(outline), bool)
        for truth in truths:
            true_outline = trace(truth[page])
            paired = paired_pixels(outline, true_outline, trace.radius)
            right |= paired
            counts[2:] += [int(paired.sum()), int(true_outline.sum())]
        counts[:2] += [int(right.sum()), len(right)]
    return counts.tolist()
