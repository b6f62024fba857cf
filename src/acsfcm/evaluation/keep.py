"""Which pixels a `--mask` keeps: those that `evaluate` would read as neither 0, transparent nor void."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.grid import Grid, check_same_grid
from acsfcm.evaluation.masks.colors import FIRST_COLOR, TRANSPARENT, color_name
from acsfcm.evaluation.masks.edges import crisp
from acsfcm.evaluation.masks.rasters import from_decoded
from acsfcm.evaluation.masks.sources import MaskSource, is_path
from acsfcm.evaluation.masks.stored import BACKGROUND, Stored
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.overlap import Labels
from acsfcm.evaluation.own import provenance_of
from acsfcm.image import Image
from acsfcm.io.formats.decoded import Decoded, Frame, Meaning
from acsfcm.io.formats.guard import reading
from acsfcm.io.formats.interpret import all_of, opacity_of
from acsfcm.limits import MAX_MEGAPIXELS

Flags = NDArray[np.bool_]
_OPTIONS = Options(channel_axis=2, is_scoring=False)


def _kept(stored: Stored) -> Flags:
    values = stored.histogram[0]
    shown = values if stored.palette is None else stored.palette[values]
    is_black_ink = shown.tolist() in ([0, TRANSPARENT], [TRANSPARENT, 0])
    backgrounds = [value for value, name in stored.names.items() if name == BACKGROUND]
    dropped = {
        *values[shown == TRANSPARENT].tolist(),
        *stored.void,
        *backgrounds,
        *([] if is_black_ink else [0]),
    }
    return np.logical_and.reduce([stored.layers[0] != value for value in dropped])


def kept_pixels(mask: Any, shape: tuple[int, ...] | Grid, max_megapixels: float = MAX_MEGAPIXELS) -> Flags:
    """(pages, height, width), for an image of shape ([pages,] height, width). One page may serve for all."""
    grid = shape if isinstance(shape, Grid) else Grid((1, *shape)[-3:])
    if is_path(mask):
        source = MaskSource(os.fsdecode(mask), Path(mask), provenance=provenance_of(Path(mask)))
    else:
        source = MaskSource("mask", content=mask)
    # The image tells whether three or four planes are pages.
    if isinstance(mask, np.ndarray):
        is_stack = mask.shape == grid.shape or grid.nifti is not None
    else:
        is_stack = grid.shape[0] in (3, 4)
    options = replace(_OPTIONS, channel_axis="none" if is_stack else "auto", max_megapixels=max_megapixels)
    stored = source.read(
        options if is_stack or not isinstance(mask, np.ndarray) else replace(options, channel_axis=2), grid
    )
    own = stored.grid or Grid(stored.layers[0].shape)
    kept: Any = _kept(stored)
    kept = kept if own.nifti else grid.in_page_order(kept)
    if len(kept) == 1:
        kept = np.broadcast_to(kept, (grid.shape[0], *kept.shape[1:]))
    elif own.nifti and grid.nifti and grid.shape[0] % len(kept) == 0 and own.nifti.same_grid(grid.nifti):
        kept = np.tile(kept, (grid.shape[0] // len(kept), 1, 1))  # one volume serves every time point
    check_same_grid(
        own._replace(shape=kept.shape), f"the mask {source}" if source.path else "the mask", grid, "the image"
    )
    return kept


def apply_mask(image: Image, mask: Any, max_megapixels: float = MAX_MEGAPIXELS) -> Image:
    """The image with all that the mask does not keep left out."""
    if mask is None:
        return image
    valid = all_of([image.valid, kept_pixels(mask, Grid.of(image), max_megapixels).reshape(image.shape)])
    if valid is not None and not valid.any():
        raise AcsfcmError(f"{image.path or 'image'}: the mask leaves no pixels to segment")
    return replace(image, valid=valid)


def own_labels(path: Path) -> Labels:
    """The (pages, height, width) labels of a mask that we wrote, however an editor has saved it since."""
    stored = MaskSource(str(path), path).read(_OPTIONS)
    if (highest := int(stored.histogram[0][-1])) >= FIRST_COLOR:
        raise AcsfcmError(f"{path}: the colour {color_name(highest)} is that of no label")
    return stored.layers[0]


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
        if brightness.dtype == bool and frame.meaning.model == "inverted":
            brightness = ~brightness
        kept = np.abs(brightness) > 0 if self.level is None else brightness > self.level
        kept &= frame.meaning.nodata is None or brightness != frame.meaning.nodata
        kept &= opacity is None or opacity > 127
        return kept if frame.valid is None else kept & frame.valid


def window_rule(windows: Iterable[Frame | NDArray[Any]]) -> WindowRule:
    """Judged as a whole mask would be, on the windows that hold the most values, the lowest and the highest."""
    best: dict[str, tuple[float, Frame]] = {}
    for frame in map(_as_frame, windows):
        if frame.samples.dtype == bool or frame.meaning.palette is not None:
            return WindowRule(None)
        brightness = np.nan_to_num(_brightness(frame))
        traits = {
            "values": len(np.unique(brightness)),
            "dark": -brightness.mean(),
            "light": brightness.mean(),
        }
        traits["clear"] = -float(frame.samples[..., frame.meaning.alpha or 0].min())
        best |= {
            key: (score, frame) for key, score in traits.items() if key not in best or score > best[key][0]
        }
    frames = [frame for _, frame in best.values()]
    pixels = np.concatenate(
        [frame.samples.reshape(1, -1, frame.samples.shape[2]) for frame in frames], axis=1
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
