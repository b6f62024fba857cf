"""Cut-outs: the photo's own pixels behind a soft edge, with nothing under the transparent ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.output_table import Target
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, bounds, spans, whole_window, widened
from acsfcm.features.levels import Levels
from acsfcm.features.value_range import to_screen
from acsfcm.io.images.write import Raster
from acsfcm.matting.foreground import unmix_foreground
from acsfcm.methods.labelling import Page
from acsfcm.methods.result import Segmentation

_SUBJECT = 1
_SURROUNDINGS = 16  # pixels around a cut-out that show the colour behind its edge
_STRIP = 64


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


def _over(rgba: NDArray[Any], background: Sequence[int]) -> NDArray[Any]:
    top = np.iinfo(rgba.dtype).max
    ground = np.array(background, np.float32) * (top // 255)
    rgb = np.empty((*rgba.shape[:2], 3), rgba.dtype)
    for rows in spans(len(rgb), _STRIP):
        share = rgba[rows, :, 3] / np.float32(top)
        for band, behind in enumerate(ground):
            rgb[rows, :, band] = behind + share * (rgba[rows, :, band] - behind) + 0.5
    return rgb


def _cut_pages(result: Segmentation, label: int) -> list[NDArray[Any]]:
    return [_cut(page.picture, _opacity(result, page, label), result.levels) for page in result.pages]


def write_label(result: Segmentation, target: Target) -> None:
    target.save(Raster(_cut_pages(result, target.label), is_color=True))


def write_subject(result: Segmentation, target: Target) -> None:
    """On a background it has no alpha."""
    [pixels], origin, outputs = _cut_pages(result, _SUBJECT), (0, 0), target.outputs
    assert outputs
    if outputs.crop and (window := bounds(pixels[..., 3])):
        pixels, origin = pixels[window], (window[0].start, window[1].start)
    if outputs.background is not None:
        pixels = _over(pixels, outputs.background)
    target.save(Raster([pixels], is_color=True, origin=origin))


def write_alpha(result: Segmentation, target: Target) -> None:
    target.save(Raster([_opacity(result, result.pages[0], _SUBJECT)]))
