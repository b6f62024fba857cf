"""Labels and memberships of a picture that was analysed in superpixels."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.windows import Window
from acsfcm.engine.fcm import Assignment
from acsfcm.matting.matte import as_bytes
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.labelling import Labeller, Memberships, label_type

LEAD = 1.05  # a pixel's own label has at least this many times any other's membership
_KNOT_STEP = 4  # working pixels between the places that memberships are interpolated from
_BLURS = 2  # passes of a 1-2-1 filter over the knots, which hide their grid

Planes = NDArray[np.float32]


def raise_to_lead(shares: Planes, own: NDArray[Any]) -> Planes:
    """(labels, count) memberships in which row `own[i]` leads column i. `shares` is overwritten."""
    at = own, np.arange(len(own))
    earned, shares[at] = shares[at], 0
    shares[at] = np.maximum(earned, LEAD * shares.max(axis=0) + 1e-9)
    shares /= shares.sum(axis=0)
    return shares


def _between_knots(pixels: slice, step: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Planes]:
    """The knots that a span of pixels needs; for each pixel, the knot before it and the next one's weight."""
    before, past = np.divmod(np.arange(pixels.start, pixels.stop), step)
    return (
        np.arange(before[0] - _BLURS, before[-1] + 2 + _BLURS),
        before - before[0],
        (past / step).astype(np.float32),
    )


@dataclass(frozen=True)
class SuperpixelLabeller(Labeller):
    analysis: ImageAnalysis
    labels: NDArray[Any]
    """At full size, where an outline may part from those of the superpixels."""
    superpixels: NDArray[Any]
    """The superpixel under each pixel of the working image."""
    assign_superpixels: Callable[[], Assignment]
    """With costs and all memberships. It is called only if they are wanted."""

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, some of which cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def known_labels(self) -> NDArray[Any]:
        return self.labels.astype(label_type(self.count), copy=False)

    @cached_property
    def _assigned(self) -> Assignment:
        return self.assign_superpixels()

    @cached_property
    def _largest(self) -> Planes:
        return self._assigned.memberships.max(axis=0)

    @cached_property
    def _shared_and_margin(self) -> Planes:
        """Each superpixel's memberships with its own label tied for first place; in a last row, its lead."""
        own = self._assigned.labels - 1, np.arange(len(self._largest))
        parts = np.vstack([self._assigned.memberships, self._largest])
        parts[own] = 0
        parts[own] = runner_up = parts[:-1].max(axis=0)
        parts[-1] -= runner_up
        return parts

    @cached_property
    def _soft_labels(self) -> Any:
        from acsfcm.matting.labels import SoftLabels

        return SoftLabels(self.analysis.pyramid, self.labels, self.count, self.analysis.threads)

    def coverage(self, window: Window) -> tuple[NDArray[np.intp], Planes]:
        """The labels that may show in a window, and the (labels, height, width) share that each covers."""
        with self.analysis.lock("soft labels"):
            soft_labels = self._soft_labels
        return soft_labels.coverage(window)

    def opacity(self, window: Window, label: int, labels: NDArray[Any]) -> NDArray[np.uint8]:
        if not (labels == label).any():
            return np.zeros(labels.shape, np.uint8)
        present, shares = self.coverage(window)
        return as_bytes(shares[np.searchsorted(present, label)])

    def memberships(self, window: Window, which: Memberships) -> Planes:
        shares = self.assign(window, "all").memberships
        return shares if which == "all" else shares.max(axis=0, keepdims=True)

    def _spread(self, values: Planes, window: Window) -> Planes:
        """Each pixel's superpixel's value."""
        rows, columns = (np.arange(axis.start, axis.stop) // self.analysis.working.factor for axis in window)
        lines = values.take(self.superpixels[rows[0] : rows[-1] + 1].take(columns, axis=1))
        return lines.take(rows - rows[0], axis=0).ravel()

    def _interpolated(self, values: Planes, window: Window) -> Planes:
        """(planes, superpixels) values, smoothed between knots. Knots on left-out pixels count as 0."""
        working = self.analysis.working
        step = _KNOT_STEP * working.factor
        (rows, above, down), (columns, left, across) = (_between_knots(axis, step) for axis in window)
        height, width = working.shape
        knots = np.ix_((_KNOT_STEP * rows).clip(0, height - 1), (_KNOT_STEP * columns).clip(0, width - 1))
        grid = values[:, self.superpixels[knots]] * working.valid[knots]
        for _ in range(_BLURS):
            grid = (grid[:, :-2] + 2 * grid[:, 1:-1] + grid[:, 2:]) / 4
            grid = (grid[..., :-2] + 2 * grid[..., 1:-1] + grid[..., 2:]) / 4
        lines = grid.take(left, axis=2) * (1 - across) + grid.take(left + 1, axis=2) * across
        return lines[:, above] + np.diff(lines, axis=1)[:, above] * down[:, None]

    def _soft_memberships(self, window: Window, labels: NDArray[np.uint16]) -> Planes:
        """What labels share varies smoothly, and the lead goes to each label as it covers the pixel."""
        parts = self._interpolated(self._shared_and_margin, window)
        present, covered = self.coverage(window)
        parts[present - 1] += parts[-1] * covered
        return raise_to_lead(parts[:-1].reshape(self.count, -1), np.maximum(labels, 1) - 1)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        """The largest memberships are the superpixels' own: the summary need not wait for soft edges."""
        labels = self.labels[window].astype(np.uint16).ravel()
        if memberships == "none":
            return Assignment.of(labels)
        if memberships == "all":
            return Assignment.of(labels, self._soft_memberships(window, labels))
        costs, largest = (self._spread(values, window) for values in (self._assigned.costs, self._largest))
        return Assignment(labels, costs, largest[None])
