"""Labels and memberships of a picture that was analysed in superpixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import row_windows
from acsfcm.image import Image, Window
from acsfcm.methods.labelling import Memberships


@dataclass(frozen=True)
class SuperpixelLabeller:
    picture: Image
    labels: NDArray[Any]
    """At full size, where an outline may part from those of the superpixels."""
    superpixel_map: NDArray[Any]
    """The superpixel under each pixel of the working image."""
    factor: int
    assign_superpixels: Callable[[], Assignment]
    """With costs and all memberships."""
    count: int
    m: float

    @cached_property
    def _assigned(self) -> Assignment:
        return self.assign_superpixels()

    @cached_property
    def _largest(self) -> NDArray[np.float32]:
        return self._assigned.memberships.max(axis=0)

    def windows(self, memberships: Memberships) -> list[Window]:
        return row_windows(self.picture, self.count if memberships == "all" else 1)

    def _spread(self, values: NDArray[Any], window: Window) -> NDArray[Any]:
        """Each pixel's superpixel's value; the last axis of `values` runs over the superpixels."""
        rows, columns = (np.arange(axis.start, axis.stop) // self.factor for axis in window)
        lines = values.take(self.superpixel_map[rows[0] : rows[-1] + 1].take(columns, axis=1), axis=-1)
        return lines.take(rows - rows[0], axis=-2).reshape(*values.shape[:-1], -1)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        labels, nothing = self.labels[window].astype(np.uint16).ravel(), np.empty(0, np.float32)
        if memberships == "none":
            return Assignment(labels, nothing, np.empty((0, len(labels)), np.float32))
        if memberships == "largest":
            return Assignment(
                labels, self._spread(self._assigned.costs, window), self._spread(self._largest, window)[None]
            )
        shares, usual = (
            self._spread(part, window) for part in (self._assigned.memberships, self._assigned.labels)
        )
        # A pixel across the outline from its superpixel has the two sides' memberships exchanged.
        crossed = np.flatnonzero((labels != usual) & (labels > 0))
        own, other = (labels[crossed] - 1, crossed), (usual[crossed] - 1, crossed)
        shares[own], shares[other] = shares[other], shares[own]
        return Assignment(labels, nothing, shares)
