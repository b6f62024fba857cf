"""Choose a file's reader by its first bytes. Each library is imported only for a file that needs it."""

import re
import zlib
from pathlib import Path
from typing import IO

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.decoded import ChannelAxis, Reader
from acsfcm.io.names import CAMERA_RAW, DICOM, is_dicom, refusal, unread_kind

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
        from acsfcm.io.formats.tiff import TiffReader

        return TiffReader(file, channel_axis)
    if kind == "NIfTI":
        from acsfcm.io.formats.nifti import NiftiReader

        return NiftiReader.of_file(file, channel_axis)
    if kind == "HEIF":
        from acsfcm.io.formats.heif import HeifReader

        return HeifReader(file)
    from acsfcm.io.formats.pillow import PillowReader

    return PillowReader(file, kind)
