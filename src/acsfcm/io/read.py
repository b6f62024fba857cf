"""Read a file, a PIL image or an array into upright pages of grey, sRGB or plain bands."""

import math
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.image import Image
from acsfcm.io.formats.arrays import ChannelAxis, as_array, decode_array
from acsfcm.io.formats.decoded import Decoded, Frame
from acsfcm.io.formats.detect import open_file, reader_for
from acsfcm.io.formats.guard import reading
from acsfcm.io.formats.interpret import all_of, in_any_band, interpret, profile_notes
from acsfcm.limits import MAX_MEGAPIXELS

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".gif", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".btf", ".tf8", ".svs"}
)


def read_image(
    image: Any,
    *,
    mask: Any = None,
    channel_axis: ChannelAxis = "auto",
    max_megapixels: float = MAX_MEGAPIXELS,
    threads: int | None = None,
) -> Image:
    """Read an image, and mark the pixels that are left out.

    Parameters
    ----------
    image : path, PIL image or array
        Never changed, and not copied if it is already in the form that `Image` describes.
    mask : path, PIL image or array, optional
        Non-zero keeps a pixel. A stack takes one mask for all pages, or one for each.
    channel_axis : int, None or "auto"
        For arrays: the axis of the bands, or None if there is none, so that three axes are a stack of
        grey pages. "auto" takes two axes as grey, and otherwise the last as the bands.
    max_megapixels : float
        A file with more pixels, over all its pages, is refused from its header.
    threads : int, optional
        For TIFF decoding and colour conversion; one a core by default.
    """
    name = _name(image, "image")
    with reading(name):
        decoded = _decode(image, channel_axis, max_megapixels, threads)
        notes = decoded.notes + profile_notes(decoded.frames[0])
        pages = [interpret(frame, threads) for frame in decoded.frames]
    if _nothing_left(pages):
        raise AcsfcmError(f"{name}: every pixel is transparent, masked or marked as no data")
    if mask is not None:
        keep = read_mask(mask, pages[0].shape, len(pages), max_megapixels=max_megapixels)
        pages = [replace(page, valid=all_of([page.valid, k])) for page, k in zip(pages, keep, strict=True)]
        if _nothing_left(pages):
            raise AcsfcmError(f"{name}: the mask leaves no pixels to segment")
    return replace(Image.stacked(pages), path=_path(image), geotags=decoded.geotags, notes=notes)


def read_mask(
    mask: Any, shape: tuple[int, int], pages: int = 1, *, max_megapixels: float = MAX_MEGAPIXELS
) -> list[NDArray[np.bool_]]:
    """The pixels to keep on each of `pages` pages of size `shape`."""
    with reading(_name(mask, "mask")):
        axis: ChannelAxis = "auto"
        if _path(mask) is None and not _is_pil_image(mask) and (array := as_array(mask)).ndim == 3:
            paged = array.shape == (pages, *shape) or (array.shape[1:] == shape != array.shape[:2])
            axis = None if paged else -1
        keep = [kept_pixels(frame) for frame in _decode(mask, axis, max_megapixels, 1).frames]
        check_mask_size(keep[0].shape, shape)
        if len(keep) not in (1, pages):
            raise AcsfcmError(f"the mask has {len(keep)} pages, but the image has {pages}")
    return keep * (pages // len(keep))


def check_mask_size(mask: tuple[int, ...], image: tuple[int, ...]) -> None:
    if mask != image:
        found, wanted = (f"{width}×{height}" for height, width in (mask, image))
        raise AcsfcmError(f"the mask is {found} pixels, but the image is {wanted}")


def peek_pixels(path: str | os.PathLike[str]) -> int:
    """The pixels on all the pages that `read_image` would give, from the header alone."""
    with reading(os.fspath(path)), open_file(Path(path)) as file:
        return reader_for(file).pixels


def _decode(image: Any, channel_axis: ChannelAxis, max_megapixels: float, threads: int | None) -> Decoded:
    if (path := _path(image) or _file_behind(image)) is not None:
        with open_file(path) as file:
            reader = reader_for(file)
            if (megapixels := reader.pixels / 1e6) > max_megapixels:
                raise AcsfcmError(
                    f"{megapixels:.6g} megapixels is over the limit of {max_megapixels:g}; "
                    f"if there is memory for it, pass --max-megapixels {math.ceil(megapixels)}"
                )
            return reader.decode(threads)
    if _is_pil_image(image):
        from acsfcm.io.formats.pillow import decode_pil_image

        return decode_pil_image(image)
    return decode_array(image, channel_axis)


def kept_pixels(frame: Frame) -> NDArray[np.bool_]:
    if frame.meaning.palette is not None:
        return frame.samples[..., 0] != 0
    picture = interpret(frame._replace(meaning=replace(frame.meaning, profile=None)))
    keep = in_any_band(picture.pixels != 0)
    return keep if picture.valid is None else keep & picture.valid


def _nothing_left(pages: list[Image]) -> bool:
    return all(page.valid is not None and not page.valid.any() for page in pages)


def _path(image: Any) -> Path | None:
    return Path(os.fsdecode(image)) if isinstance(image, str | os.PathLike) else None


def _is_pil_image(image: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return isinstance(image, getattr(module, "Image", ()))


def _file_behind(image: Any) -> Path | None:
    """The file of a PIL image that is not decoded yet, in a format of which Pillow reads only part."""
    if not _is_pil_image(image) or image.format not in ("PNG", "TIFF", "AVIF"):
        return None
    path = Path(os.fsdecode(getattr(image, "filename", "")))
    # A PIL image is one frame, so that looping over a file's frames gives each once.
    undecoded = getattr(image, "tile", None) and not getattr(image, "is_animated", False)
    return path if undecoded and path.is_file() else None


def _name(image: Any, role: str) -> str:
    if _path(image) is not None:
        return os.fsdecode(image)
    return os.fsdecode(getattr(image, "filename", None) or role) if _is_pil_image(image) else role
