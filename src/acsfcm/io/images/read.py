"""Read a file, an array, or a PIL or nibabel image into upright pages of grey, RGB or bands."""

import math
import os
import re
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from acsfcm.core.errors import MAX_MEGAPIXELS, AcsfcmError
from acsfcm.core.image import Image
from acsfcm.core.units import parse_pixel_size
from acsfcm.io.images.arrays import decode_array
from acsfcm.io.images.decoded import AlphaUse, ChannelAxis, Decoded, Reader, reading
from acsfcm.io.images.interpret import all_of, described, in_any_band, interpret, profile_notes, settled
from acsfcm.io.names import CAMERA_RAW, DICOM, is_dicom, refusal, side_mask, unread_kind

_HEAD_BYTES = 4096
# AVIF comes before HEIF, whose general brands it also carries.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "WEBP": rb"RIFF.{4}WEBP",
    "AVIF": rb".{4}ftyp(?:.{4}){0,14}?avi[fs]",
    "HEIF": rb".{4}ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1)",
    "NIfTI": rb".{344}n\+1\x00|.{4}n\+2\x00",
}


def open_file(path: Path) -> IO[bytes]:
    if path.is_dir():
        raise AcsfcmError("this is a folder, not an image")
    if path.exists() and not path.is_file():
        raise AcsfcmError("this is not a regular file")  # opening a pipe would wait for ever
    return path.open("rb")


def format_of(file: IO[bytes]) -> str:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise AcsfcmError("the file is empty")
    if re.match(_SIGNATURES["NIfTI"], _decompressed(head), re.DOTALL):
        return "NIfTI"
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
    unread = DICOM if is_dicom(head) else unread_kind(file.name)
    # Most raw files are TIFFs in which only a preview is an ordinary picture.
    if unread and (kind is None or (kind, unread) == ("TIFF", CAMERA_RAW)):
        raise AcsfcmError(refusal(unread))
    if kind is None:
        raise AcsfcmError(
            "not an image in a supported format (JPEG, PNG, TIFF, BMP, GIF, WebP, AVIF, HEIC, NIfTI)"
        )
    return kind


def is_tiff(path: Path) -> bool:
    """False too for a file that cannot be read, which its own reader reports."""
    try:
        with open_file(path) as file:
            return format_of(file) == "TIFF"
    except (AcsfcmError, OSError):
        return False


def _decompressed(head: bytes) -> bytes:
    return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES) if head[:3] == b"\x1f\x8b\x08" else b""


def reader_for(file: IO[bytes], channel_axis: ChannelAxis = "auto") -> Reader:
    kind = format_of(file)
    if kind == "TIFF":
        from acsfcm.io.images.tiff import TiffReader

        return TiffReader(file, channel_axis)
    if kind == "NIfTI":
        from acsfcm.io.images.nifti import NiftiReader

        return NiftiReader.of_file(file, channel_axis)
    if kind == "HEIF":
        from acsfcm.io.images.heif import HeifReader

        return HeifReader(file)
    from acsfcm.io.images.pillow import PillowReader

    return PillowReader(file, kind)


def read_image(
    image: Any,
    *,
    channel_axis: ChannelAxis = "auto",
    alpha: AlphaUse = None,
    pixel_size: Any = None,
    white: float | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    threads: int | None = None,
) -> Image:
    """Read an image, and mark the pixels that are left out.

    Parameters
    ----------
    image : path, PIL image, nibabel image or array
        Never changed, and not copied if it is already in the form that `Image` describes.
    channel_axis : int, "none" or "auto"
        The axis of the bands in an array, or in the array that a TIFF or NIfTI file holds. With "none"
        or None, three axes are a stack of grey pages. "auto" follows the file; in an array it takes
        two axes as grey, and otherwise the last as the bands.
    alpha : "mask" or "band", optional
        Whether the last band is transparency or data.
    pixel_size : str, optional
        Such as "0.5um" or "1,1,2.5mm". It overrules the file's.
    white : float, optional
        The value of full intensity, where the file does not fix it.
    max_megapixels : float
        A file with more pixels, over all its pages, is refused from its header.
    threads : int, optional
        For TIFF decoding and colour conversion; one a core by default.
    """
    spacing = parse_pixel_size(pixel_size)
    with reading(_name(image)):
        decoded = decode(
            image, channel_axis=channel_axis, alpha=alpha, max_megapixels=max_megapixels, threads=threads
        )
        frames = settled(decoded.frames, alpha)
        whole = Image.stacked([interpret(frame, threads) for frame in frames])
        if whole.valid is not None and not whole.valid.any():
            advice = "" if whole.alpha is None else "; if the last band is data, pass --alpha band"
            raise AcsfcmError(f"every pixel is transparent, masked or marked as no data{advice}")
        notes = decoded.notes + profile_notes(frames[0])
        whole = replace(whole, white=whole.white or white, path=_path(image), notes=notes)
        return described(whole, frames[0], decoded.metadata, spacing)


def peek_pixels(path: str | os.PathLike[str], channel_axis: ChannelAxis = "auto") -> int:
    """The pixels on all the pages that `read_image` would give, from the header alone."""
    with reading(os.fspath(path)), open_file(Path(path)) as file:
        return reader_for(file, channel_axis).pixels


def decode(
    image: Any,
    *,
    channel_axis: ChannelAxis = "auto",
    alpha: AlphaUse = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    threads: int | None = None,
) -> Decoded:
    """The samples as stored, and what the file says they mean. Call it within `reading`."""
    if (path := _path(image) or _file_behind(image)) is not None:
        with open_file(path) as file:
            kind, reader = format_of(file), reader_for(file, channel_axis)
            if (megapixels := reader.pixels / 1e6) > max_megapixels:
                raise AcsfcmError(
                    f"{megapixels:.6g} megapixels is over the limit of {max_megapixels:g}; "
                    f"if there is memory for it, pass --max-megapixels {math.ceil(megapixels)}"
                )
            decoded = reader.decode(threads)._replace(format=kind)
        return _with_side_mask(decoded, mask, max_megapixels) if (mask := side_mask(path)) else decoded
    if _is_pil_image(image):
        from acsfcm.io.images.pillow import decode_pil_image

        return decode_pil_image(image)._replace(format=image.format or "")
    if isinstance(image, getattr(sys.modules.get("nibabel"), "Nifti1Pair", ())):
        from acsfcm.io.images.nifti import NiftiReader

        return NiftiReader(image, channel_axis).decode(threads)._replace(format="NIfTI")
    return decode_array(image, channel_axis, alpha)


def _with_side_mask(decoded: Decoded, mask: Path, max_megapixels: float) -> Decoded:
    with reading(mask.name):
        keep = in_any_band(decode(mask, max_megapixels=max_megapixels).frames[0].samples != 0)
    check_side_mask(mask, keep.shape, decoded.frames[0].samples.shape[:2])
    return decoded._replace(
        frames=[frame._replace(valid=all_of([frame.valid, keep])) for frame in decoded.frames]
    )


def check_side_mask(mask: Path, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if shape != wanted:
        raise AcsfcmError(f"its side file {mask.name} is the mask of an image of another size")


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


def _name(image: Any) -> str:
    if _path(image) is not None:
        return os.fsdecode(image)
    return os.fsdecode(getattr(image, "filename", None) or "image") if _is_pil_image(image) else "image"
