"""Which of a TIFF's pages are the picture, and what their axes are."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray
from tifffile import TiffFile, TiffPage, TiffPageSeries

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.io.formats.decoded import ChannelAxis
from acsfcm.limits import MAX_BANDS

BAND_AXES = "CS"
_UNDESCRIBED = ("generic", "uniform")  # tifffile's kinds of series for pages without metadata


class Choice(NamedTuple):
    series: TiffPageSeries
    image: int
    """Its place among the images that the file's metadata describes."""
    pages: list[TiffPage] | None = None
    """Pages that no metadata arranges, each of which has tags of its own."""
    mask_page: TiffPage | None = None
    note: str | None = None
    """Says what was passed over."""


def _area(page: TiffPage) -> int:
    return page.imagelength * page.imagewidth


def _without_previews(pages: list[TiffPage]) -> list[int]:
    """The places of the pages that are at least half as large as the largest."""
    largest = max(map(_area, pages))
    return [index for index, page in enumerate(pages) if 2 * _area(page) >= largest]


def choose_pages(tiff: TiffFile) -> Choice:
    """The first full-size image. Previews and a pyramid's smaller levels are passed over."""
    index = _without_previews([series.keyframe for series in tiff.series])[0]
    series = tiff.series[index]
    is_one_page = series.size == series.keyframe.size and series.kind != "ome"
    if (series.kind in _UNDESCRIBED or is_one_page) and series.keyframe.imagedepth == 1:
        is_slide = series.kind not in _UNDESCRIBED and series.is_pyramidal
        return _plain_pages(tiff, is_slide)
    note = "The file holds several images; only the first at full size was used."
    return Choice(series, index, note=note if len(tiff.series) > 1 else None)


def _plain_pages(tiff: TiffFile, is_slide: bool) -> Choice:
    every = [page.aspage() for page in tiff.pages]
    every += [page.aspage() for page in every[0].pages or ()]  # a preview may keep the picture below it
    unmarked = [page for page in every if not (page.is_reduced or page.is_mask)]
    pages = [unmarked[index] for index in _without_previews(unmarked)] if unmarked else every[:1]
    if len(set(map(_layout, pages))) > 1:
        pages = pages[:1]
    first, note = pages[0], None
    if not unmarked:
        note = "Only the file's preview could be read; export the full picture as TIFF."
    elif len(pages) < len(unmarked) and not is_slide:  # a slide's levels are no news
        note = "The pages differ in size or type; only the first at full size was used."
        note = note if len(pages) == 1 else "Pages that are smaller than the stack's were passed over."
    masks = (page for page in every if page.is_mask and page.shape == first.shaped[2:4])
    shape, axes = ((len(pages), *first.shape), "I" + first.axes)
    series = TiffPageSeries(pages, shape, first.dtype, axes, parent=tiff, kind="generic")
    return Choice(series, 0, pages, next(masks, None) if len(pages) == 1 else None, note)


def _layout(page: TiffPage) -> tuple[Any, ...]:
    return page.shaped, page.dtype, page.bitspersample, page.photometric, page.extrasamples


def axes_of(series: TiffPageSeries, channel_axis: ChannelAxis) -> str:
    """tifffile's letters for the axes of `series.shape`, after `--channel-axis`."""
    axes, shape = series.axes, series.shape
    if channel_axis in (None, "none") and axes.endswith("S"):
        return axes  # nobody wants a photo's three colours as the width of its pages
    if channel_axis == "auto":
        # tifffile.imwrite stores a (height, width, 40) array as many pages, 40 pixels wide.
        if series.kind != "shaped" or not axes.endswith("QYX") or not _bands_may_come_last(*shape[-3:]):
            return axes
        if shape[-1] > 16 or 2 * shape[-1] > min(shape[-3:-1]):
            raise AcsfcmError(
                f"the file does not say whether shape {shape} ends with {shape[-1]} bands or is a stack of "
                "pages. Pass --channel-axis -1 for bands, or --channel-axis none for a stack"
            )
        channel_axis = -1
    letters = ["Q" if axis in BAND_AXES + "YX" else axis for axis in axes]
    spatial = list(range(len(axes)))
    if isinstance(channel_axis, int):
        if len(axes) < 3 or not -len(axes) <= channel_axis < len(axes):
            raise UsageError(f"--channel-axis {channel_axis} cannot be the bands of shape {shape}")
        letters[spatial.pop(channel_axis)] = "S" if axes[channel_axis] == "S" else "C"
    letters[spatial[-2]], letters[spatial[-1]] = "Y", "X"
    return "".join(letters)


def _bands_may_come_last(first: int, middle: int, last: int) -> bool:
    """If the last axis is much the shortest, or the other two make a squarer picture than the pages are."""
    shortest, longest = sorted((first, middle))
    is_squarer = middle / last > 1.1 * longest / shortest
    is_short = 2 * last <= shortest or (last < shortest and is_squarer)
    return last <= MAX_BANDS and (is_short or first == middle != last)


def size_along(letters: str, shape: tuple[int, ...], axes: str) -> int:
    return math.prod(size for size, axis in zip(shape, axes, strict=True) if axis in letters)


def as_pages(array: NDArray[Any], axes: str) -> NDArray[Any]:
    """(pages, height, width, bands): channels become bands, and a volume's slices consecutive pages."""
    ranks = {"Z": 1, "Y": 2, "X": 3, "C": 4, "S": 5}
    order = sorted(range(len(axes)), key=lambda position: ranks.get(axes[position], 0))
    page = (size_along(letters, array.shape, axes) for letters in ("Y", "X", BAND_AXES))
    return array.transpose(order).reshape(-1, *page)
