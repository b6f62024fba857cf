"""Which pixels a `--mask` keeps: those that `evaluate` would read as neither 0, transparent nor void."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.given import source_of
from acsfcm.evaluation.grid import Grid, check_same_grid
from acsfcm.evaluation.masks.colors import FIRST_COLOR, TRANSPARENT, color_name
from acsfcm.evaluation.masks.edges import crisp
from acsfcm.evaluation.masks.rasters import from_decoded
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import BACKGROUND, Stored
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.overlap import Labels
from acsfcm.image import Image
from acsfcm.io.formats.decoded import Decoded, Frame, Meaning
from acsfcm.io.formats.guard import reading
from acsfcm.io.formats.interpret import all_of, opacity_of
from acsfcm.limits import MAX_MEGAPIXELS

Flags = NDArray[np.bool_]
_OPTIONS = Options(channel_axis=2, is_scoring=False)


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


def own_labels(path: Path) -> Labels:
    """The (pages, height, width) labels of a mask that we wrote, however an editor has saved it since."""
    stored = MaskSource(str(path), path).read(_OPTIONS)
    if (highest := int(stored.histogram[0][-1])) >= FIRST_COLOR:
        raise AcsfcmError(f"{path}: the colour {color_name(highest)} is that of no label")
    return stored.labels


def _as_frame(window: Frame | NDArray[Any]) -> Frame:
    return window if isinstance(window, Frame) else Frame(np.asarray(window)[..., None], Meaning())


def _brightness(frame: Frame) -> NDArray[Any]:
    bands = [band for band in range(frame.samples.shape[2]) if band != frame.meaning.alpha]
    return np.maximum.reduce([frame.samples[..., band] for band in bands])


@dataclass(frozen=True)
class WindowRule:
    """Reads each window of a mask that is too large for memory in one and the same way."""

    level: float | None
    """A soft mask keeps what is brighter; any other keeps what is not 0."""

    def __call__(self, window: Frame | NDArray[Any]) -> Flags:
        frame = _as_frame(window)
        brightness, opacity = _brightness(frame), opacity_of(frame.samples, frame.meaning)
        if brightness.dtype == bool and frame.meaning.model == "inverted" and not frame.meaning.from_booleans:
            brightness = ~brightness
        kept = np.abs(brightness) > 0 if self.level is None else brightness > self.level
        kept &= frame.meaning.nodata is None or brightness != frame.meaning.nodata
        kept &= opacity is None or opacity > 127
        return kept if frame.valid is None else kept & frame.valid


def window_rule(windows: Iterable[Frame | NDArray[Any]]) -> WindowRule:
    """Judged as a whole mask would be, on the most varied, darkest, lightest and clearest windows."""
    best: dict[int, tuple[float, Frame]] = {}
    for frame in map(_as_frame, windows):
        if frame.samples.dtype == bool or frame.meaning.palette is not None:
            return WindowRule(None)
        brightness = np.nan_to_num(_brightness(frame))
        mean, alpha = brightness.mean(), frame.samples[..., frame.meaning.alpha or 0]
        for trait, score in enumerate([len(np.unique(brightness)), -mean, mean, -float(alpha.min())]):
            if trait not in best or score > best[trait][0]:
                best[trait] = score, frame
    frames = [frame for _, frame in best.values()]
    width = max(frame.samples.shape[1] for frame in frames)
    pixels = np.vstack(
        [np.pad(f.samples, [(0, 0), (0, width - f.samples.shape[1]), (0, 0)], "edge") for f in frames]
    )
    sample = Frame(pixels, frames[0].meaning)
    with reading("the mask"):
        stored = crisp(from_decoded(Decoded([sample]), _OPTIONS), _OPTIONS)
    kept, opacity = _kept(stored)[0], opacity_of(pixels, sample.meaning)
    brightness = _brightness(sample).astype(np.float64)
    dropped = brightness[~kept & np.isfinite(brightness) & (opacity is None or opacity > 127)]
    if not len(dropped):
        return WindowRule(None if kept.all() or opacity is None else -np.inf)
    return WindowRule((dropped.max() + brightness[kept].min(initial=np.inf)) / 2 if stored.notes else None)
