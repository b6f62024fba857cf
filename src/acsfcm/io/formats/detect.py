"""Choose a file's reader by its first bytes. Each library is imported only for a file that needs it."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.decoded import Reader

# AVIF comes before HEIF, whose general brands it also carries.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "WEBP": rb"RIFF.{4}WEBP",
    "AVIF": rb".{4}ftyp(?:.{4})*?avi[fs]",
    "HEIF": rb".{4}ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1)",
}


def open_file(path: Path) -> IO[bytes]:
    if path.is_dir():
        raise AcsfcmError("this is a folder, not an image")
    if path.exists() and not path.is_file():
        raise AcsfcmError("this is not a regular file")  # opening a pipe would wait for ever
    return path.open("rb")


def format_of(file: IO[bytes]) -> str:
    head = file.read(64)
    file.seek(0)
    if not head:
        raise AcsfcmError("the file is empty")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    raise AcsfcmError("not an image in a supported format (JPEG, PNG, TIFF, BMP, GIF, WebP, AVIF, HEIC)")


def reader_for(file: IO[bytes]) -> Reader:
    kind = format_of(file)
    if kind == "TIFF":
        from acsfcm.io.formats.tiff import TiffReader

        return TiffReader(file)
    if kind == "HEIF":
        if not find_spec("pi_heif"):
            raise AcsfcmError("HEIC needs pi-heif, which has wheels up to Python 3.14 only")
        from acsfcm.io.formats.heif import HeifReader

        return HeifReader(file)
    from acsfcm.io.formats.pillow import PillowReader

    return PillowReader(file, kind)
