"""Cut-outs: the photo's own pixels behind a soft edge, with nothing under the transparent ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.display import to_screen
from acsfcm.features.levels import Levels
from acsfcm.image import Image, Window
from acsfcm.io.write import Raster
from acsfcm.matting.foreground import unmix_foreground
from acsfcm.matting.matte import as_bytes
from acsfcm.matting.pyramid import bounds, overlap, widened
from acsfcm.methods.labelling import Page
from acsfcm.methods.result import Segmentation
from acsfcm.threads import map_threads, spans

_SUBJECT = 1
_SURROUNDINGS = 16  # pixels around a cut-out that show the colour behind its edge
_STRIP = 64


def _opacity(result: Segmentation, page: Page, label: int) -> NDArray[np.uint8]:
    """A subject's membership, a region's coverage, or all of a class."""
    labeller, kind = page.labeller, result.findings.kind
    if kind != "subject" and not hasattr(labeller, "coverage"):
        return (page.labels == label) * np.uint8(255)
    opacity = np.zeros(page.labels.shape, np.uint8)

    def fill(window: Window) -> None:
        if kind == "subject":
            shares = labeller.assign(window, "all").memberships[label - 1]
            opacity[window] = as_bytes(shares).reshape(opacity[window].shape)
        elif (page.labels[window] == label).any():
            present, shares = labeller.coverage(window)  # type: ignore[attr-defined]
            opacity[window] = as_bytes(shares[np.searchsorted(present, label)])

    map_threads(fill, labeller.windows("all"), result.findings.settings.threads)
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
    whole = slice(0, picture.shape[0]), slice(0, picture.shape[1])
    window = overlap(widened(bounds(opacity) or (slice(0, 1), slice(0, 1)), _SURROUNDINGS), whole)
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


def label_cutout(result: Segmentation, label: int) -> Raster:
    pages = [_cut(page.picture, _opacity(result, page, label), result.levels) for page in result.pages]
    return Raster(pages, is_color=True)


def subject_cutout(
    result: Segmentation, background: Sequence[int] | None = None, crop: bool = False
) -> Raster:
    """On a `background` of (red, green, blue) bytes, it has no alpha."""
    (pixels,) = label_cutout(result, _SUBJECT).pages
    origin = (0, 0)
    if crop and (window := bounds(pixels[..., 3])):
        pixels, origin = pixels[window], (window[0].start, window[1].start)
    return Raster([pixels if background is None else _over(pixels, background)], is_color=True, origin=origin)


def subject_alpha(result: Segmentation) -> Raster:
    return Raster([_opacity(result, result.pages[0], _SUBJECT)])
