"""Which pixels a `--mask` keeps: those that `evaluate` would read as neither 0, transparent nor void."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_MEGAPIXELS, AcsfcmError
from acsfcm.core.image import Image
from acsfcm.core.windows import Window
from acsfcm.io.images.decoded import Decoded, reading
from acsfcm.io.images.interpret import all_of
from acsfcm.io.images.tiled import TiledTiff
from acsfcm.io.masks.edges import is_soft
from acsfcm.io.masks.given import source_of
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.rasters import from_decoded
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import BACKGROUND, Grid, Labels, Stored, check_same_grid
from acsfcm.io.palette import FIRST_COLOR, TRANSPARENT, color_name

Flags = NDArray[np.bool_]
_OPTIONS = MaskOptions(channel_axis=2, is_scoring=False, is_selection=True)


def _kept(stored: Stored) -> Flags:
    dropped = {*stored.histogram[0][stored.shown == TRANSPARENT].tolist(), *stored.void}
    dropped |= {value for value, name in stored.names.items() if name == BACKGROUND}
    if set(stored.shown.tolist()) != {0, TRANSPARENT}:  # black painted on a clear layer is the selection
        dropped.add(0)
    kept = np.ones(stored.labels.shape, bool)
    for value in dropped:
        kept &= stored.labels != value
    return kept


def _channel_axis(mask: Any, grid: Grid) -> int | str:
    """The image tells whether three or four planes are pages or colours."""
    if isinstance(mask, np.ndarray):
        return "none" if mask.shape == grid.shape or grid.nifti else 2
    return "none" if grid.shape[0] in (3, 4) else "auto"


def kept_pixels(
    mask: Any, shape: tuple[int, ...] | Grid, max_megapixels: float = MAX_MEGAPIXELS, depth: int = 1
) -> Flags:
    """(pages, height, width), for an image of shape ([pages,] height, width).

    One page may serve for all, and one volume of `depth` pages for every time point.
    """
    grid = shape if isinstance(shape, Grid) else Grid((1, *shape)[-3:])
    options = replace(_OPTIONS, channel_axis=_channel_axis(mask, grid), max_megapixels=max_megapixels)
    source = source_of(mask, "mask", options)
    stored = source.read(options, grid)
    own = stored.grid or Grid(stored.labels.shape)
    kept = own.for_image(_kept(stored), grid)
    if len(kept) == 1:
        kept = np.broadcast_to(kept, (grid.shape[0], *kept.shape[1:]))
    elif len(kept) == depth and (own.nifti or not grid.nifti):  # else the order of its axes is unknown
        kept = np.tile(kept, (grid.shape[0] // depth, 1, 1))
    name = f"the mask {source}" if source.path else "the mask"
    check_same_grid(own._replace(shape=kept.shape), name, grid, "the image")
    return kept


def apply_mask(image: Image, mask: Any, max_megapixels: float = MAX_MEGAPIXELS) -> Image:
    """The image with all that the mask does not keep left out."""
    if mask is None:
        return image
    kept = kept_pixels(mask, Grid.of(image), max_megapixels, image.depth)
    valid = all_of([image.valid, kept.reshape(image.shape)])
    if valid is not None and not valid.any():
        raise AcsfcmError(f"{image.path or 'image'}: the mask leaves no pixels to segment")
    return replace(image, valid=valid)


def own_labels(path: Path, grid: Grid) -> Labels:
    """The (pages, height, width) labels of a mask that we wrote, however an editor has saved it since."""
    options = MaskOptions(channel_axis=_channel_axis(path, grid), is_scoring=False)
    stored = MaskSource(str(path), path).read(options)
    if (highest := int(stored.histogram[0][-1])) >= FIRST_COLOR:
        raise AcsfcmError(f"{path}: the colour {color_name(highest)} is that of no label")
    own = stored.grid or Grid(stored.labels.shape)
    labels = own.for_image(stored.labels, grid)
    check_same_grid(own._replace(shape=labels.shape), "it", grid, "the image")
    return labels


def windowed_mask(path: Path, tiff: TiledTiff, windows: list[Window]) -> Callable[[Window], Flags] | None:
    """What a TIFF mask keeps of any window; None if it has soft edges, which are judged on the whole."""

    def stored(window: Window) -> Stored:
        with reading(path):
            return from_decoded(Decoded([tiff.frame(*window)], lossy=tiff.is_lossy), _OPTIONS)

    def is_plain(part: Stored) -> bool:
        return part.is_exact or not (part.lossy or TRANSPARENT in part.shown or is_soft(part))

    return (lambda window: _kept(stored(window))[0]) if all(map(is_plain, map(stored, windows))) else None
