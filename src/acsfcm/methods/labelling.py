"""Label a picture block by block, on threads, and keep per-label totals. Memberships are never all held."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.jit import ConstU8x1, F32x1, F32x2, F64x1, F64x3, I64x2, U16x1, kernel
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window
from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import SMALL_PICTURE, row_windows
from acsfcm.features.levels import Levels

_LANES = 8  # neighbours mostly share a label, and would each wait for the last one's sums

Memberships = Literal["none", "largest", "all"]

_WORTH_THREADS = 3  # blocks


@kernel
def _add_up(labels: U16x1, certainty: F32x1, planes: F32x2, totals: F64x3) -> None:
    """`totals` is (groups of three planes, labels × lanes, 5): pixels, certainty, and the group's sums."""
    bands = len(planes)
    for group in range(len(totals)):
        x, y = planes[3 * group], planes[min(3 * group + 1, bands - 1)]
        z, sums = planes[min(3 * group + 2, bands - 1)], totals[group]
        for i in range(len(labels)):
            row = np.uint64(labels[i] * _LANES + (i & _LANES - 1))
            sure, first, second, third = certainty[i], x[i], y[i], z[i]
            sums[row, 0] += 1
            sums[row, 1] += sure
            sums[row, 2] += first
            sums[row, 3] += second
            sums[row, 4] += third


@kernel
def _add_up_bytes(labels: U16x1, certainty: F32x1, rgb: ConstU8x1, pairs: I64x2, sure: F64x1) -> None:
    """Two whole sums to a word: (pixels, red) and (green, blue)."""
    for i in range(len(labels)):
        row, at = np.uint64(labels[i] * _LANES + (i & _LANES - 1)), np.uint64(3 * i)
        red, green, blue, share = rgb[at], rgb[at + np.uint64(1)], rgb[at + np.uint64(2)], certainty[i]
        pairs[row, 0] += 1 << 32 | np.int64(red)
        pairs[row, 1] += np.int64(green) << 32 | np.int64(blue)
        sure[row] += share


def _totals(found: Assignment, values: NDArray[Any], levels: Levels, count: int) -> NDArray[np.float64]:
    """A row for each label: pixels, certainty, and the sum of each band's stored values."""
    bands, rows = values.shape[-1], (count + 1) * _LANES
    if values.dtype == np.uint8 and bands == 3 and len(found.labels) < 1 << 23:
        pairs, sure = np.zeros((rows, 2), np.int64), np.zeros(rows)
        _add_up_bytes(found.labels, found.memberships[0], values.ravel(), pairs, sure)
        (pixels, green), (red, blue) = np.divmod(pairs.reshape(-1, _LANES, 2).sum(axis=1).T, 1 << 32)
        return np.array([pixels, sure.reshape(-1, _LANES).sum(axis=1), red, green, blue]).T
    lanes = np.zeros((-(-bands // 3), rows, 5))
    _add_up(found.labels, found.memberships[0], levels.planes(values), lanes)
    groups = lanes.reshape(len(lanes), -1, _LANES, 5).sum(axis=2)
    totals = np.hstack([groups[0, :, :2], *groups[..., 2:]])[:, : 2 + bands]
    totals[:, 2:] = totals[:, :1] * levels.low + totals[:, 2:] * (levels.high - levels.low)
    return totals


@dataclass(frozen=True)
class Tally:
    """Arrays are indexed by label; 0 is "left out"."""

    pixels: NDArray[np.int64]
    certainty: NDArray[np.float64]
    """The sum of each pixel's membership of its own label."""
    values: NDArray[np.float64]
    """The sum of stored values, by band."""
    objective: float

    @classmethod
    def of(
        cls, found: Assignment, values: NDArray[np.generic], levels: Levels, count: int, m: float
    ) -> "Tally":
        """From an assignment with costs and largest memberships, and the (..., bands) values it labels."""
        totals, certainty = _totals(found, values, levels, count), found.memberships[0]
        # With the best memberships put in, a point's share of J is its least cost times u ** (m - 1).
        shares = found.costs * (certainty if m == 2 else certainty ** np.float32(m - 1))
        return cls(totals[:, 0].astype(np.int64), totals[:, 1], totals[:, 2:], float(shares.sum()))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.pixels + other.pixels,
            self.certainty + other.certainty,
            self.values + other.values,
            self.objective + other.objective,
        )

    @property
    def means(self) -> NDArray[np.float64]:
        """Mean stored values; 0 for a label without pixels."""
        return self.values / np.maximum(self.pixels, 1)[:, None]


def total(tallies: list[Tally]) -> Tally:
    return sum(tallies[1:], tallies[0])


@dataclass(frozen=True)
class Labeller(ABC):
    """Gives the labels and memberships of any window on one picture. Every method returns these."""

    picture: Image
    count: int
    """The highest label."""
    m: float

    @abstractmethod
    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        """For the window's pixels, row by row, valid or not. Costs come with the largest memberships."""

    def windows(self, memberships: Memberships) -> list[Window]:
        """Blocks that cover the picture, of a size that suits `assign`."""
        return row_windows(self.picture, self.count if memberships == "all" else 1)

    def known_labels(self) -> NDArray[Any] | None:
        """The labels of the whole picture, if it holds them already."""
        return None

    def memberships(self, window: Window, which: Memberships) -> NDArray[np.float32]:
        """The memberships that are shown. `assign` may leave soft edges out of its largest ones."""
        return self.assign(window, which).memberships

    def opacity(self, window: Window, label: int, labels: NDArray[Any]) -> NDArray[np.uint8]:
        """How much of each pixel a label covers, from 0 to 255. `labels` are the window's."""
        return (labels == label) * np.uint8(255)


def label_type(count: int) -> type[np.unsignedinteger[Any]]:
    return np.uint8 if count <= 255 else np.uint16


@dataclass(frozen=True)
class Page:
    """A labelled picture."""

    labeller: Labeller
    labels: NDArray[Any]
    tally: Tally | None = None

    @property
    def picture(self) -> Image:
        return self.labeller.picture


def _assign_valid(labeller: Labeller, window: Window, memberships: Memberships) -> Assignment:
    found = labeller.assign(window, memberships)
    if labeller.picture.valid is not None:
        valid = labeller.picture.valid[window].ravel()
        for part in (found.labels, found.memberships):
            part *= valid
    return found


def _threads_for(windows: list[Window], threads: int | None) -> int | None:
    """A small picture's blocks of whole rows take less time than starting threads does."""
    rows, columns = windows[-1]
    is_quick = columns.start == 0 and rows.stop * columns.stop < SMALL_PICTURE
    return threads if len(windows) >= _WORTH_THREADS and not is_quick else 1


def label_page(labeller: Labeller, threads: int | None, tally_levels: Levels | None = None) -> Page:
    """Label every pixel. With `tally_levels`, of about the data's range, take totals in the same pass."""
    picture = labeller.picture
    if tally_levels is None and (known := labeller.known_labels()) is not None:
        return Page(labeller, known)
    labels = np.empty(picture.shape, label_type(labeller.count))
    which: Memberships = "largest" if tally_levels else "none"

    def work(window: Window) -> Tally | None:
        found = _assign_valid(labeller, window, which)
        labels[window] = found.labels.reshape(labels[window].shape)
        if tally_levels is None:
            return None
        return Tally.of(found, picture.pixels[window], tally_levels, labeller.count, labeller.m)

    windows = labeller.windows(which)
    tallies = [tally for tally in map_threads(work, windows, _threads_for(windows, threads)) if tally]
    page = Page(labeller, labels)
    return replace(page, tally=total(tallies)) if tallies else page


def fill_memberships(
    labeller: Labeller, out: NDArray[np.float32], which: Memberships, threads: int | None
) -> None:
    """Write memberships into `out`, of shape (labels or 1, height, width); left-out pixels get 0."""

    valid = labeller.picture.valid

    def work(window: Window) -> None:
        block = out[:, window[0], window[1]]
        block[...] = labeller.memberships(window, which).reshape(block.shape)
        if valid is not None:
            block *= valid[window]

    windows = labeller.windows("all")
    map_threads(work, windows, _threads_for(windows, threads))
