"""Cut-outs: the photo's own pixels behind a soft edge, with nothing under the transparent ones."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from acsfcm.core.finish import Finish
from acsfcm.core.image import Image
from acsfcm.core.output_table import Target
from acsfcm.core.settings import SUBJECT
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import (
    Window,
    bounds,
    origin_of,
    overlap,
    shape_of,
    shifted,
    spans,
    whole_window,
    widened,
    within,
)
from acsfcm.features.levels import Levels
from acsfcm.features.value_range import display_levels, to_screen
from acsfcm.io.images.read import read_image
from acsfcm.io.images.write import Raster, write_raster
from acsfcm.matting.foreground import spread, unmix_foreground
from acsfcm.matting.pyramid import at_level, level_for
from acsfcm.methods.labelling import Page
from acsfcm.methods.result import Segmentation

_SURROUNDINGS = 16  # pixels around a cut-out that show the colour behind its edge
_STRIP = 64
_BLURRED_AREA = 250_000  # the most pixels that a background is blurred on
_BLUR = 0.015  # of the root of the picture's area


def _opacity(result: Segmentation, page: Page, label: int) -> NDArray[np.uint8]:
    """A subject's membership, a region's coverage, or all of a class."""
    opacity = np.zeros(page.labels.shape, np.uint8)

    def fill(window: Window) -> None:
        opacity[window] = page.labeller.opacity(window, label, page.labels[window])

    map_threads(fill, page.labeller.windows("all"), result.findings.settings.threads)
    return opacity if page.picture.valid is None else opacity * page.picture.valid


def _own_colours(picture: Image, window: Window, levels: Levels) -> NDArray[Any]:
    """RGB: 16 bits where the picture has all 16, and otherwise 8, as a screen shows it."""
    pixels = picture.pixels[window]
    is_plain = picture.is_color or picture.bands == 1
    if is_plain and pixels.dtype == np.uint16 and levels == Levels(0, 65535) and not picture.nifti:
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return to_screen(pixels, levels)


def _cut(picture: Image, opacity: NDArray[np.uint8], levels: Levels) -> NDArray[Any]:
    """RGBA, of the picture's size."""
    window = widened(bounds(opacity) or whole_window((1, 1)), _SURROUNDINGS, whole_window(picture.shape))
    colours = _own_colours(picture, window, levels)
    rgba = np.zeros((*picture.shape, 4), colours.dtype)
    part, opacity = rgba[window], opacity[window]
    for band in range(3):  # several times as fast as copying three bands at once
        part[..., band] = colours[..., band]
    unmix_foreground(part[..., :3], opacity)
    if picture.alpha is not None:
        opacity = np.minimum(opacity, picture.alpha[window])
    part[..., 3] = opacity
    part[..., 3] *= np.iinfo(rgba.dtype).max // 255
    packed = part.view(f"u{4 * rgba.itemsize}")
    packed *= (opacity > 0)[..., None]
    return rgba


def _over(rgba: NDArray[Any], ground: NDArray[np.uint8]) -> NDArray[Any]:
    top = np.iinfo(rgba.dtype).max
    rgb = np.empty((*rgba.shape[:2], 3), rgba.dtype)
    for rows in spans(len(rgb), _STRIP):
        share = rgba[rows, :, 3] / np.float32(top)
        for band in range(3):
            behind = np.broadcast_to(ground, rgb.shape)[rows, :, band] * np.float32(top // 255)
            rgb[rows, :, band] = behind + share * (rgba[rows, :, band] - behind) + 0.5
    return rgb


def _centred(inner: Window, shape: Iterable[float]) -> Window:
    """A window of this shape around `inner`. It may reach past the picture."""
    sizes = list(map(round, shape))
    starts = [(axis.start + axis.stop - size) // 2 for axis, size in zip(inner, sizes, strict=True)]
    return shifted(whole_window(sizes), starts)


def _framed(rgba: NDArray[Any], frame: Window) -> NDArray[Any]:
    """Clear where the frame reaches past the picture."""
    out, shown = np.zeros((*shape_of(frame), 4), rgba.dtype), overlap(frame, whole_window(rgba.shape[:2]))
    out[within(shown, frame)] = rgba[shown]
    return out


def _resized(rgba: NDArray[Any], scale: float) -> NDArray[Any]:
    """Colours are weighted by their opacity, so that no dark fringe comes from the clear pixels."""
    size = [max(round(side * scale), 1) for side in rgba.shape[1::-1]]

    def resized(plane: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(PIL.Image.fromarray(plane).resize(size, PIL.Image.Resampling.BICUBIC))

    weights = rgba[..., 3].astype(np.float32)
    opacity = resized(weights)
    colours = [resized(weights * rgba[..., band]) / opacity.clip(0.5) * (opacity > 0.5) for band in range(3)]
    return np.rint(np.dstack([*colours, opacity])).clip(0, np.iinfo(rgba.dtype).max).astype(rgba.dtype)


def _blurred(picture: Image, opacity: NDArray[np.uint8], levels: Levels, frame: Window) -> PIL.Image.Image:
    """A small picture of the background alone, so that no halo of the subject's colours surrounds it."""
    from scipy.ndimage import gaussian_filter

    is_ground = opacity == 0 if picture.valid is None else (opacity == 0) & picture.valid
    ground = np.dstack([to_screen(picture.pixels, levels), is_ground * np.uint8(255)])
    level = level_for(frame, _BLURRED_AREA)
    small = np.asarray(PIL.Image.fromarray(ground).reduce(1 << level))  # Pillow weights colours by alpha
    planes = np.moveaxis(_framed(small, at_level(frame, level)), 2, 0).astype(np.float32)
    radius = _BLUR * planes[0].size ** 0.5
    filled = gaussian_filter(spread(planes[:3], planes[3] / 255), (0, radius, radius))
    return PIL.Image.fromarray(np.dstack(np.rint(filled)).astype(np.uint8))


def _backdrop(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    """A picture, scaled and trimmed to fill this size. Where it is transparent it is white."""
    picture = read_image(path).pages[0]
    rgb = to_screen(picture.pixels, display_levels([picture]))
    if picture.alpha is not None:
        rgb = _over(np.dstack([rgb, picture.alpha]), np.full(3, 255, np.uint8))
    return np.asarray(PIL.ImageOps.fit(PIL.Image.fromarray(rgb), size))


def finished_cutout(picture: Image, opacity: NDArray[np.uint8], levels: Levels, finish: Finish) -> Raster:
    """One page of RGBA, or of RGB if it has a background."""
    pixels, frame = _cut(picture, opacity, levels), whole_window(picture.shape)
    if finish.crop:
        subject = bounds(pixels[..., 3]) or frame
        pixels, sides, scale = pixels[subject], np.array(shape_of(subject)), 1.0
        shape = sides + 2 * round(finish.margin * sides.max())
        if finish.canvas:
            shape = np.array(finish.canvas[::-1])
            scale = min((shape - 2 * finish.margin * shape.min()) / sides)
            pixels = _resized(pixels, scale)
        pixels = _framed(pixels, _centred(whole_window(pixels.shape[:2]), shape))
        frame = _centred(subject, shape / scale)
    size = pixels.shape[1], pixels.shape[0]
    if isinstance(finish.background, Path):
        pixels = _over(pixels, _backdrop(finish.background, size))
    elif finish.background == "blur":
        pixels = _over(pixels, np.asarray(_blurred(picture, opacity, levels, frame).resize(size)))
    elif finish.background:
        pixels = _over(pixels, np.array(finish.background, np.uint8))
    top, left = origin_of(frame)
    return Raster([pixels], is_color=True, origin=(top, left), dpi=picture.dpi)


def _cut_pages(result: Segmentation, label: int) -> list[NDArray[Any]]:
    return [_cut(page.picture, _opacity(result, page, label), result.levels) for page in result.pages]


def write_label(result: Segmentation, target: Target) -> None:
    target.save(Raster(_cut_pages(result, target.label), is_color=True, dpi=result.source.dpi))


def write_subject(result: Segmentation, target: Target) -> None:
    assert target.outputs
    page, finish = result.pages[0], target.outputs.finish
    raster = finished_cutout(page.picture, _opacity(result, page, SUBJECT), result.levels, finish)
    if finish.format:
        write_raster(target.path, f".{finish.format}", raster, result.source)
    else:
        target.save(raster)


def write_alpha(result: Segmentation, target: Target) -> None:
    target.save(Raster([_opacity(result, result.pages[0], SUBJECT)], dpi=result.source.dpi))
