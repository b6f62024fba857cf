"""Label a picture block by block, on threads. No array of all memberships exists unless one is asked for."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import SMALL_PICTURE
from acsfcm.features.levels import Levels
from acsfcm.image import Image, Window
from acsfcm.methods.tally import Tally, total
from acsfcm.threads import map_threads

Memberships = Literal["none", "largest", "all"]

_WORTH_THREADS = 3  # blocks


class Labeller(Protocol):
    """What gives the pixels of one picture their labels."""

    @property
    def picture(self) -> Image: ...

    @property
    def count(self) -> int:
        """The highest label."""

    @property
    def m(self) -> float: ...

    def windows(self, memberships: Memberships) -> list[Window]: ...

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        """For the window's pixels, row by row, valid or not. Costs come with the largest memberships."""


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
    if tally_levels is None and isinstance(known := getattr(labeller, "finished_labels", None), np.ndarray):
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

    # A labeller with soft edges leaves them out of its quick "largest", which is meant for totals.
    asked: Memberships = "all" if hasattr(labeller, "coverage") else which

    def work(window: Window) -> None:
        block, shares = out[:, window[0], window[1]], _assign_valid(labeller, window, asked).memberships
        block[...] = (shares if asked == which else shares.max(axis=0)).reshape(block.shape)

    windows = labeller.windows(asked)
    map_threads(work, windows, _threads_for(windows, threads))
