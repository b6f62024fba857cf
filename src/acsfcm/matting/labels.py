"""Soft outlines for a map of many labels, by the same matting that cuts out a subject."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, bounds, overlap, shape_of, widened, within
from acsfcm.matting.matte import MASK_MARGIN, Matte, matte_from_mask
from acsfcm.matting.pyramid import Constraints, Pyramid, at_level, level_for

_LEAD = np.float32(1.02)  # enough to survive rounding to 8 bits


class SoftLabels:
    """How much of each pixel each label covers. `labels` is at full size: 1..count, and 0 where left out."""

    def __init__(
        self, pyramid: Pyramid, labels: NDArray[Any], count: int, threads: int | None = None
    ) -> None:
        self._labels, self._count = labels, count
        level = level_for(pyramid.whole)
        height, width = labels.shape
        rows, columns = (np.arange(0, size, 1 << level) + (1 << level) // 2 for size in (height, width))
        coarse = labels[np.ix_(rows.clip(max=height - 1), columns.clip(max=width - 1))]

        def matte_of(label: int) -> Matte | None:
            if (cells := bounds(coarse == label)) is None:
                return None
            cells = widened(cells, MASK_MARGIN, at_level(pyramid.whole, level))
            return matte_from_mask(pyramid, Constraints(), level, cells, coarse[cells] == label)

        mattes = map_threads(matte_of, range(1, count + 1), threads)
        self._mattes = {index: matte for index, matte in enumerate(mattes) if matte}

    def coverage(self, window: Window) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The labels that may show in a window, in rising order, and their (labels, height, width) shares.

        A pixel's shares add up to 1 and its own label has the largest. Left-out pixels have none.
        """
        labels = self._labels[window]
        parts = {index + 1: overlap(matte.extent, window) for index, matte in self._mattes.items()}
        parts = {label: part for label, part in parts.items() if all(shape_of(part))}
        is_present = np.bincount(labels.ravel(), minlength=self._count + 1) > 0
        is_present[[0, *parts]] = True
        present = np.flatnonzero(is_present)
        plane_of = np.cumsum(is_present) - 1
        shares = np.zeros((len(present), *labels.shape), np.float32)
        for label, part in parts.items():
            shares[plane_of[label]][within(part, window)] = self._mattes[label - 1].alpha(part)
        own = plane_of[labels][None]
        earned = np.take_along_axis(shares, own, axis=0)
        np.put_along_axis(shares, own, 0, axis=0)
        np.put_along_axis(shares, own, np.maximum(earned, _LEAD * shares.max(axis=0) + 1), axis=0)
        shares *= (labels > 0) / shares.sum(axis=0)
        return present[1:], shares[1:]
