"""Segment a Dask array: fit from its chunks now, and label each chunk when it is asked for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats
from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.evaluation.keep import kept_pixels
from acsfcm.features.frame import Frame
from acsfcm.features.shading import ShadingField
from acsfcm.image import Image, Window
from acsfcm.io.formats import decoded
from acsfcm.io.formats.arrays import arrange_pages, as_array, decode_array
from acsfcm.io.formats.guard import reading
from acsfcm.io.formats.interpret import in_any_band, interpret
from acsfcm.io.formats.settle import settled
from acsfcm.jobs.streamed.grid import shape_of
from acsfcm.jobs.streamed.tile import TileLabeller, as_classes, halo_for
from acsfcm.methods.classes import Fitted, check_model, fit_classes
from acsfcm.methods.labelling import fill_memberships, label_page, label_type
from acsfcm.methods.model import Model, as_model
from acsfcm.methods.pixel_labeller import PixelLabeller
from acsfcm.methods.sampler import Request, Sampler
from acsfcm.methods.shading import find_shading, wants_evening
from acsfcm.settings import Settings

_SHORTEST_CHUNK = 64  # shorter ones are merged: they would be mostly halo, and give too small a sample
_PROBE_VALUES = 1 << 22  # that tell whether a last band is opacity
_WHOLE = "pass array.compute()"


@dataclass(frozen=True)
class _Layout:
    """What a task needs to know of the whole array."""

    meaning: decoded.Meaning
    white: float | None
    row_edges: tuple[int, ...]
    column_edges: tuple[int, ...]
    shading: tuple[ShadingField, ...] = ()
    """A field for each page, if the light is evened."""

    def tile(self, block_id: tuple[int, ...]) -> Window:
        _, row, column, *_ = block_id
        return slice(*self.row_edges[row : row + 2]), slice(*self.column_edges[column : column + 2])

    def frame(self, tile: Window, halo: int = 0) -> Frame:
        top, left = (max(span.start - halo, 0) for span in tile)
        return Frame((top, left), (self.row_edges[-1], self.column_edges[-1]))

    def evened(self, picture: Image, frame: Frame, page: int) -> Image | None:
        return self.shading[page].evened(picture, frame) if self.shading else None

    def picture(self, block: NDArray[Any], keep: NDArray[np.bool_] | None = None) -> Image:
        valid = None if keep is None else keep[0, :, :, 0]
        if np.ma.is_masked(block):
            shown = ~in_any_band(np.ma.getmaskarray(block)[0])
            valid = shown if valid is None else valid & shown
        picture = interpret(decoded.Frame(np.asarray(block)[0], self.meaning, valid))
        return replace(picture, white=picture.white or self.white)


@dataclass(frozen=True, eq=False, repr=False)
class LazyResult:
    """Classes of a Dask array. `labels` and `memberships()` are Dask arrays, chunked like the image."""

    model: Model
    notes: tuple[str, ...]
    _arrays: tuple[da.Array, ...]
    """(pages, height, width, bands), and the mask if there is one, with a page a chunk."""
    _layout: _Layout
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
    def labels(self) -> da.Array:
        """(height, width), or (pages, height, width) for a stack: 1..k, and 0 where left out."""
        return self._mapped(_labels, 1, label_type(self.count))[..., 0]

    def memberships(self) -> da.Array:
        """The labels' shape plus an axis of k; [..., i] is label i + 1. Left-out pixels have zeros."""
        return self._mapped(_memberships, self.count, np.float32)

    def _mapped(self, compute: Any, channels: int, dtype: Any) -> da.Array:
        pages = self._arrays[0]
        mapped = da.map_overlap(
            partial(_on_block, compute, self.model, self._layout),
            *self._arrays,
            depth={axis: self.model.extractor.halo * (pages.numblocks[axis] > 1) for axis in (1, 2)},
            boundary="none",
            trim=False,  # the halo is never labelled
            align_arrays=False,
            chunks=(*pages.chunks[:3], (channels,)),
            meta=np.empty((0, 0, 0, 0), dtype),
            token="acsfcm",
        ).rechunk((1, *self._chunks, -1))
        return mapped[0] if len(mapped) == 1 else mapped

    def __repr__(self) -> str:
        _, height, width, _ = self._arrays[0].shape
        return f"<LazyResult: {self.count} classes, {width}×{height}>"


def _on_block(
    compute: Any, model: Model, layout: _Layout, *blocks: NDArray[Any], block_id: tuple[int, ...] = ()
) -> NDArray[Any]:
    tile = layout.tile(block_id)
    picture, frame = layout.picture(*blocks), layout.frame(tile, model.extractor.halo)
    around = PixelLabeller(model, picture, frame, layout.evened(picture, frame, block_id[0]))
    return compute(TileLabeller(around, tile))[None]


def _labels(labeller: TileLabeller) -> NDArray[Any]:
    return label_page(labeller, threads=1).labels[..., None]


def _memberships(labeller: TileLabeller) -> NDArray[np.float32]:
    planes = np.empty((labeller.count, *shape_of(labeller.tile)), np.float32)
    fill_memberships(labeller, planes, "all", threads=1)
    return np.moveaxis(planes, 0, -1)


def _sample(layout: _Layout, request: Request, block_id: tuple[int, ...], *blocks: NDArray[Any]) -> list[Any]:
    picture, frame = layout.picture(*blocks), layout.frame(layout.tile(block_id))
    return request.draw(layout.evened(picture, frame, block_id[0]) or picture, frame, request.budget)


def _sampler(arrays: tuple[da.Array, ...], layout: _Layout, settings: Settings) -> Sampler:
    block_ids = list(product(*map(range, arrays[0].numblocks)))
    blocks = [array.to_delayed().ravel() for array in arrays]
    sample = dask.delayed(lambda task, *parts: task(*parts))

    def gather(requests: list[Request]) -> list[list[Any]]:
        # Wrapped, or Dask would take the request and the layout apart, looking for tasks in them.
        tasks = (
            sample(
                partial(_sample, layout, request, block_ids[request.tile]),
                *(block[request.tile] for block in blocks),
            )
            for request in requests
        )
        return list(dask.compute(*tasks, **_workers(settings)))

    return Sampler(len(block_ids), gather, arrays[0].shape[3])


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
    model = None if settings.model is None else as_model(settings.model)
    if settings.wants_regions or settings.deep or settings.subject or (model and model.deep):
        raise UsageError(f"Regions, the subject and deep features need the whole image in memory: {_WHOLE}.")
    if settings.examples is not None:
        raise UsageError("Learn from a part that is in memory, with acsfcm.learn, and pass that as model=.")
    if settings.objects is not None or settings.pixel_size is not None:
        raise UsageError(f"A Dask array gets labels and memberships. For objects and sizes, {_WHOLE}.")
    settings, notes = as_classes(settings, f"Pass classes=N to set their number; for regions, {_WHOLE}.")
    pages, meaning, reading_notes = _arranged(array, settings)
    chunks = pages.chunks[1:3]
    pages = _rechunked(pages, max(_SHORTEST_CHUNK, halo_for(settings, model)))
    arrays = (pages,) if settings.mask is None else (pages, _keep(settings.mask, pages, settings))
    rows, columns = (tuple(np.cumsum((0, *sizes)).tolist()) for sizes in pages.chunks[1:3])
    layout = _Layout(meaning, settings.white, rows, columns)
    like = layout.picture(np.zeros((1, 1, 1, pages.shape[3]), pages.dtype))
    if model:
        check_model(model, like, _sampler(arrays, layout, settings))
    if wants_evening(settings, model):
        frame = layout.frame(layout.tile((0, 0, 0)))
        each_page = (tuple(part[page : page + 1] for part in arrays) for page in range(len(pages)))
        fields = (find_shading(_sampler(page, layout, settings), like, frame, model) for page in each_page)
        layout = replace(layout, shading=tuple(fields))
    fitted = Fitted(model) if model else fit_classes(_sampler(arrays, layout, settings), settings)
    return LazyResult(fitted.model, reading_notes + notes + fitted.notes, arrays, layout, chunks)
