"""Segment a Dask array: fit from its chunks now, and label each chunk when it is asked for."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.image import Frame, Image
from acsfcm.core.settings import Settings
from acsfcm.core.windows import Window, overlap, whole_window, widened, within
from acsfcm.engine.fcm import Floats
from acsfcm.features.extractor import halo_of
from acsfcm.io.images import decoded
from acsfcm.io.images.arrays import arrange_pages, as_array, decode_array
from acsfcm.io.images.decoded import reading
from acsfcm.io.images.interpret import in_any_band, interpret, settled
from acsfcm.io.masks import HasMask
from acsfcm.io.masks.given import result_mask
from acsfcm.io.masks.keep import kept_pixels
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.tiles import Preparation, Tile, TileSource, TileTask
from acsfcm.methods.classes.labeller import PixelLabeller
from acsfcm.methods.classes.preparing import prepared
from acsfcm.methods.classes.tiled import TileLabelling, as_classes, levels_of
from acsfcm.methods.labelling import fill_memberships, label_page, label_type
from acsfcm.methods.model import Model
from acsfcm.methods.result import Findings
from acsfcm.pipeline import fit, given_model

_SHORTEST_CHUNK = 64  # shorter ones are merged: they would be mostly halo
_PROBE_VALUES = 1 << 22  # that tell whether a last band is opacity
_WHOLE = "pass array.compute()"


@dataclass(frozen=True)
class _Layout:
    """What a task needs to know of the whole array."""

    meaning: decoded.Meaning
    white: float | None
    edges: tuple[tuple[int, ...], ...]
    """Of the chunks, along the rows and along the columns."""
    steps: Sequence[Sequence[Preparation]] = ()
    """For each page."""

    @property
    def frame(self) -> Frame:
        return Frame((0, 0), tuple(edges[-1] for edges in self.edges))

    def chunk(self, *index: int) -> Window:
        return tuple(slice(*edges[at : at + 2]) for edges, at in zip(self.edges, index, strict=True))

    def chunks_under(self, window: Window) -> list[range]:
        return [
            range(bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop))
            for edges, span in zip(self.edges, window, strict=True)
        ]

    def picture(self, block: NDArray[Any], keep: NDArray[np.bool_] | None = None) -> Image:
        valid = None if keep is None else np.asarray(keep)[0, :, :, 0]
        if np.ma.is_masked(block):
            shown = ~in_any_band(np.ma.getmaskarray(block)[0])
            valid = shown if valid is None else valid & shown
        picture = interpret(decoded.StoredPage(np.asarray(block)[0], self.meaning, valid))
        return replace(picture, white=picture.white or self.white)

    def on_pixels(self, task: TileTask, read: Window, *arrays: NDArray[Any]) -> Any:
        """Run a task on the pixels, and the mask if there is one, in the window `read`."""
        around = Tile.read(self.picture(*arrays), read, self.frame, self.steps[task.part])
        return task.work(replace(around, window=task.window, part=task.part))

    def on_chunks(self, task: TileTask, read: Window, *grids: list[list[NDArray[Any]]]) -> Any:
        """The same, from the rows and columns of chunks that lie under that window."""
        rows, columns = self.chunks_under(read)

        def cropped(chunk: NDArray[Any], window: Window) -> NDArray[Any]:
            return chunk[:, *within(overlap(read, window), window)]

        def joined(grid: list[list[NDArray[Any]]]) -> NDArray[Any]:
            lines = [
                [cropped(chunk, self.chunk(row, column)) for chunk, column in zip(line, columns, strict=True)]
                for line, row in zip(grid, rows, strict=True)
            ]
            return np.ma.concatenate([np.ma.concatenate(line, axis=2) for line in lines], axis=1)

        return self.on_pixels(task, read, *map(joined, grids))


class DaskSource(TileSource):
    """`arrays` are (pages, height, width, bands), and the mask if there is one, with a page a chunk."""

    def __init__(self, arrays: tuple[da.Array, ...], meaning: decoded.Meaning, settings: Settings) -> None:
        self.arrays, self._settings, pages = arrays, settings, arrays[0]
        edges = tuple(tuple(np.cumsum((0, *sizes)).tolist()) for sizes in pages.chunks[1:3])
        self._layout = _Layout(meaning, settings.white, edges)
        like = self._layout.picture(np.zeros((1, 1, 1, pages.shape[3]), pages.dtype))
        super().__init__(like, self._layout.frame, len(pages), settings.threads)

    @property
    def layout(self) -> _Layout:
        return replace(self._layout, steps=self.steps)

    def run(self, tasks: Sequence[TileTask], halo: int = 0, pixel_bytes: int = 0) -> list[Any]:
        chunks, layout, delayed = [array.to_delayed()[..., 0] for array in self.arrays], self.layout, []
        # The work is wrapped, or Dask would take it apart, looking for tasks in it.
        call = dask.delayed(lambda work, *grids: work(*grids))
        for task in tasks:
            read = self.with_halo(task.window, halo)
            grids = (own[task.part][np.ix_(*layout.chunks_under(read))].tolist() for own in chunks)
            delayed.append(call(partial(layout.on_chunks, task, read), *grids))
        return list(dask.compute(*delayed, **_workers(self._settings)))


@dataclass(frozen=True, eq=False, repr=False)
class LazyResult(HasMask):
    """Classes of a Dask array. `labels` and `memberships()` are Dask arrays, chunked like the image."""

    model: Model
    _findings: Findings
    _source: DaskSource
    _chunks: tuple[tuple[int, ...], ...]
    """The caller's own, along the rows and the columns."""

    @property
    def centers(self) -> Floats:
        """(k, features), in the colour space's own units."""
        return self.model.label_centers

    @property
    def count(self) -> int:
        return self.model.count

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What the user should know. Where that depends on the labels, asking for it computes them."""
        source, findings = self._source, self._findings
        if not (findings.ids or findings.may_follow_the_light):
            return findings.notes
        labelling = TileLabelling.of(source, findings, levels_of(source))
        tasks = [
            TileTask(page, source.layout.chunk(row, column), labelling.summarise)
            for page, row, column in np.ndindex(source.arrays[0].numblocks[:3])
        ]
        return labelling.joined(source, source.run(tasks, self.model.features.halo)).notes

    @cached_property
    def labels(self) -> da.Array:
        """(height, width), or (pages, height, width) for a stack: 1..k, and 0 where left out."""
        return self._mapped(_labels, 1, label_type(self.count))[..., 0]

    def memberships(self) -> da.Array:
        """The labels' shape plus an axis of k; [..., i] is label i + 1. Left-out pixels have zeros."""
        return self._mapped(_memberships, self.count, np.float32)

    def as_mask(self, role: str, instances: bool) -> MaskSource:
        return result_mask(role, self.labels, instances, self.model.names, self._findings.ids)

    def _mapped(self, compute: Any, channels: int, dtype: Any) -> da.Array:
        pages = self._source.arrays[0]
        mapped = da.map_overlap(
            partial(_on_block, compute, self.model, self._source.layout),
            *self._source.arrays,
            depth={axis: self.model.features.halo * (pages.numblocks[axis] > 1) for axis in (1, 2)},
            boundary="none",
            trim=False,  # the halo is never labelled
            align_arrays=False,
            chunks=(*pages.chunks[:3], (channels,)),
            meta=np.empty((0, 0, 0, 0), dtype),
            token="acsfcm",
        ).rechunk((1, *self._chunks, -1))
        return mapped[0] if len(mapped) == 1 else mapped

    def __repr__(self) -> str:
        height, width = self._source.frame.shape
        return f"<LazyResult: {self.count} classes, {width}×{height}>"


def _on_block(
    compute: Any, model: Model, layout: _Layout, *arrays: NDArray[Any], block_id: tuple[int, ...] = ()
) -> NDArray[Any]:
    task = TileTask(block_id[0], layout.chunk(*block_id[1:3]), partial(PixelLabeller.of, model))
    read = widened(task.window, model.features.halo, whole_window(layout.frame.shape))
    return compute(layout.on_pixels(task, read, *arrays))[None]


def _labels(labeller: PixelLabeller) -> NDArray[Any]:
    return label_page(labeller, threads=1).labels[..., None]


def _memberships(labeller: PixelLabeller) -> NDArray[np.float32]:
    planes = np.empty((labeller.count, *labeller.picture.shape), np.float32)
    fill_memberships(labeller, planes, "all", threads=1)
    return np.moveaxis(planes, 0, -1)


def _workers(settings: Settings) -> dict[str, int]:
    return {"num_workers": settings.threads} if settings.threads else {}


def _arranged(array: da.Array, settings: Settings) -> tuple[da.Array, decoded.Meaning, tuple[str, ...]]:
    """(pages, height, width, bands), with the meaning and the notes that the whole array would get."""
    with reading("image"):
        if np.isnan(array.shape).any():
            raise AcsfcmError("its size is unknown; call array.compute_chunk_sizes() first")
        as_array(np.broadcast_to(False, array.shape))
        pages: da.Array = arrange_pages(array, settings.channel_axis)
    probe = np.zeros((1, 1, 1, pages.shape[3]), pages.dtype)
    if settings.alpha == "mask" or (pages.shape[3] == 4 and not settings.alpha):
        step = math.ceil(math.sqrt(pages.size / _PROBE_VALUES))
        probe = np.asarray(pages[:, ::step, ::step].compute(**_workers(settings)))
    with reading("image"):
        sample = decode_array(probe, -1, settings.alpha)
        return pages, settled(sample.frames, settings.alpha)[0].meaning, sample.notes


def _rechunked(pages: da.Array, shortest: int) -> da.Array:
    rows, columns = (
        ensure_minimum_chunksize(min(shortest, sum(chunks)), chunks) for chunks in pages.chunks[1:3]
    )
    return pages.rechunk((1, rows, columns, -1))


def _keep(mask: Any, pages: da.Array, settings: Settings) -> da.Array:
    count, *shape = pages.shape[:3]
    chunks = (*pages.chunks[:3], 1)
    if not isinstance(mask, da.Array):
        keep = kept_pixels(mask, (count, *shape), settings.max_megapixels)
        return da.stack([da.from_array(page, chunks[1:3]) for page in keep])[..., None]
    if mask.shape not in (tuple(shape), (count, *shape)):
        raise AcsfcmError(
            f"mask: its shape is {mask.shape}, but the image's height and width are {tuple(shape)}"
        )
    inside = da.ma.filled((mask != 0) & ~da.isnan(mask), False)
    return da.broadcast_to(inside, (count, *shape))[..., None].rechunk(chunks)


def segment_lazily(array: da.Array, settings: Settings) -> LazyResult:
    model = given_model(settings)
    if settings.wants_regions or settings.deep or settings.subject or (model and model.features.deep):
        raise UsageError(f"Regions, the subject and deep features need the whole image in memory: {_WHOLE}.")
    if settings.examples is not None:
        raise UsageError("Learn from a part that is in memory, with acsfcm.learn, and pass that as model=.")
    if settings.objects is not None or settings.pixel_size is not None:
        raise UsageError(f"A Dask array gets labels and memberships. For objects and sizes, {_WHOLE}.")
    settings, notes = as_classes(settings, f"Pass classes=N to set their number; for regions, {_WHOLE}.")
    pages, meaning, reading_notes = _arranged(array, settings)
    chunks = pages.chunks[1:3]
    halo = model.features.halo if model else halo_of(settings.smooth, settings.texture)
    pages = _rechunked(pages, max(_SHORTEST_CHUNK, halo))
    arrays = (pages,) if settings.mask is None else (pages, _keep(settings.mask, pages, settings))
    source = prepared(DaskSource(arrays, meaning, settings), settings, model)
    fitted = fit(source, settings, model)
    findings = Findings.of_classes(replace(fitted, notes=reading_notes + notes + fitted.notes), settings)
    return LazyResult(fitted.model, findings, source, chunks)
