"""The objects of a picture that is seen one block at a time.

Each block is split together with a halo. Two parts on either side of a seam are one object if both blocks
say so. Pixels and totals wait on disk, so memory holds a few numbers for each object and no more.
"""

import pickle
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from acsfcm.image import Window
from acsfcm.measure.objects import Count, MinSize, least_size, number_type, object_totals, renumbering
from acsfcm.measure.properties import Totals
from acsfcm.measure.scale import Scale, pixel_scale
from acsfcm.measure.scene import Scene
from acsfcm.measure.splitting import Splitter

Seam = tuple[int, int, int]
"""The axis that crosses it, and the row and column where it starts."""


class _Block(NamedTuple):
    pixels: NDArray[np.int64]
    """Of each of its parts."""
    sizes: NDArray[np.float64]
    specks: int
    places: dict[str, tuple[int, int]]
    """Where in the spool its "parts", "seams" and "totals" lie."""


def _seams(surrounded: NDArray[Any], window: Window) -> dict[Seam, NDArray[Any]]:
    """Along each side of the block, the parts that go on beyond it."""
    rows, columns = window
    sides = {
        (0, rows.start, columns.start): surrounded[[1, 0], 1:-1],
        (0, rows.stop, columns.start): surrounded[[-2, -1], 1:-1],
        (1, rows.start, columns.start): surrounded[1:-1, [1, 0]].T,
        (1, rows.start, columns.stop): surrounded[1:-1, [-2, -1]].T,
    }
    return {seam: within * (within == beyond) for seam, (within, beyond) in sides.items()}


class TiledObjects:
    """Threads `add` the blocks in any order. After `join`, the rest gives them back in reading order."""

    def __init__(self, splitter: Splitter, min_size: MinSize, scale: Scale | None, spool: IO[bytes]) -> None:
        self._splitter, self._least, self._scale = splitter, least_size(splitter, min_size), scale
        self._spool, self._lock = spool, threading.Lock()
        self._blocks: dict[tuple[int, int], _Block] = {}
        self._numbers: dict[tuple[int, int], NDArray[Any]] = {}
        """By block, the object of each of its parts."""
        self._finished: dict[tuple[int, int], int] = {}
        """By block, how many objects have no part in any later one."""

    def _put(self, content: Any) -> tuple[int, int]:
        data = imagecodecs.zstd_encode(pickle.dumps(content), 1)
        with self._lock:
            offset = self._spool.seek(0, 2)
            self._spool.write(data)
        return offset, len(data)

    def _get(self, corner: tuple[int, int], name: str) -> Any:
        offset, size = self._blocks[corner].places[name]
        with self._lock:
            self._spool.seek(offset)
            data = self._spool.read(size)
        return pickle.loads(imagecodecs.zstd_decode(data))

    def add(self, window: Window, scene: Scene, inner: Window) -> None:
        """The block is `window` of the picture and `inner` of the scene."""
        padded = np.pad(self._splitter.split(scene), 1)
        surrounded = padded[tuple(slice(span.start, span.stop + 2) for span in inner)]
        pixels = np.bincount(surrounded[1:-1, 1:-1].ravel(), minlength=padded.max() + 1)[1:]
        is_open = np.isin(np.arange(len(pixels)) + 1, np.concatenate([*_seams(surrounded, window).values()]))
        is_kept = is_open | (pixels >= max(self._least, 1))
        surrounded, corner = renumbering(is_kept)[surrounded], (window[0].start, window[1].start)
        scale = self._scale or pixel_scale(2)
        totals = object_totals(scene.block(inner), surrounded, int(is_kept.sum()), scale, corner)
        stored = {"parts": surrounded[1:-1, 1:-1], "seams": _seams(surrounded, window), "totals": totals}
        places = {name: self._put(content) for name, content in stored.items()}
        specks = np.count_nonzero(pixels) - len(totals)
        self._blocks[corner] = _Block(totals.pixels, totals.sums["size"], int(specks), places)

    def _links(self, corners: list[tuple[int, int]], firsts: NDArray[np.int64]) -> NDArray[np.int64]:
        """(2, links): parts that meet across a seam."""
        waiting: dict[Seam, NDArray[Any]] = {}
        links = [np.empty((2, 0), np.int64)]
        for corner, first in zip(corners, firsts, strict=False):
            for seam, parts in self._get(corner, "seams").items():
                own = np.where(parts > 0, parts - 1 + first, -1)
                if seam in waiting:
                    pairs = np.array([own, waiting.pop(seam)])
                    links.append(np.unique(pairs[:, pairs.min(axis=0) >= 0], axis=1))
                else:
                    waiting[seam] = own
        return np.hstack(links)

    def join(self, label: int) -> Count:
        """Number the objects in the order of their last parts, so that each block finishes the next few."""
        corners = sorted(self._blocks)
        blocks = [self._blocks[corner] for corner in corners]
        firsts = np.cumsum([0] + [len(block.pixels) for block in blocks])
        links, parts = self._links(corners, firsts), np.arange(firsts[-1])
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (len(parts), len(parts)))
        groups, group = connected_components(graph, directed=False)
        is_kept = np.bincount(group, np.concatenate([block.pixels for block in blocks])) >= self._least
        last = np.zeros(groups, np.int64)
        np.maximum.at(last, group, parts)
        is_last = (last[group] == parts) & is_kept[group]
        count, finished = int(is_kept.sum()), np.append(0, np.cumsum(is_last))
        numbers = renumbering(is_last)[1:][last[group]].astype(number_type(count))
        self._numbers = dict(zip(corners, np.split(numbers, firsts[1:-1]), strict=True))
        self._finished = dict(zip(corners, finished[firsts[1:]].tolist(), strict=True))
        sizes = np.bincount(numbers, np.concatenate([block.sizes for block in blocks]), count + 1)[1:]
        dropped = groups - count + sum(block.specks for block in blocks)
        return Count(label, self._least, dropped, sizes, self._scale, self._splitter.notes)

    def numbers(self) -> Iterator[tuple[tuple[int, int], NDArray[Any]]]:
        """Each block's first row and column, and its pixels' objects."""
        for corner, numbers in self._numbers.items():
            yield corner, np.insert(numbers, 0, 0)[self._get(corner, "parts")]

    def totals(self) -> Iterator[Totals]:
        """For each block, those of the objects that it finishes."""
        carried: list[Totals] = []
        waiting, done = np.empty(0, np.int64), 0
        for corner, finished in self._finished.items():
            totals = Totals.joined([*carried, self._get(corner, "totals")])
            numbers = np.append(waiting, self._numbers[corner])
            is_waiting = numbers > finished
            yield totals.regrouped((numbers - done).clip(0) * ~is_waiting, finished - done)
            waiting, done = np.unique(numbers[is_waiting]), finished
            carried = [totals.regrouped((np.searchsorted(waiting, numbers) + 1) * is_waiting, len(waiting))]

    def polygons(self) -> Iterator[NDArray[Any]]:
        """For each block, the outlines of the objects that it finishes."""
        import shapely

        from acsfcm.measure.outlines import trace_outlines

        waiting, done = defaultdict(list), 0
        for (top, left), numbers in self.numbers():
            outlines = trace_outlines(numbers)
            outlines.points[:] += left, top
            for number, polygon in zip(outlines.labels.tolist(), outlines.polygons(), strict=True):
                waiting[number].append(polygon)
            finished = [waiting.pop(number + 1) for number in range(done, self._finished[top, left])]
            yield np.array(
                [shapely.union_all(parts) if len(parts) > 1 else parts[0] for parts in finished], object
            )
            done += len(finished)
