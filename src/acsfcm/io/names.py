"""What a file's name says: whether it is an image, its stem, and the side files that belong to it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".gif", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".btf", ".tf8", ".svs", ".nii", ".nii.gz"}
)

DICOM, CAMERA_RAW = "DICOM", "camera raw"
_TO_TIFF = "export it as TIFF"
# Each kind of image that cannot be read: its suffixes, and what to do about it.
_UNREAD = {
    DICOM: ("dcm dicom dic ima", "convert the series to NIfTI with dcm2niix"),
    "medical volume": ("nrrd nhdr mha mhd mgz mgh mnc gipl rec", "convert it to NIfTI"),
    "microscopy": (
        "czi nd2 lif lsm oib oif oir vsi zvi ims dv stk mrc dm3 dm4 ndpi mrxs scn bif vms qptiff isyntax",
        "convert it to OME-TIFF with Bio-Formats' bfconvert",
    ),
    CAMERA_RAW: (
        "raw dng cr2 cr3 crw nef nrw arw sr2 srf orf rw2 raf pef srw rwl x3f 3fr iiq erf kdc dcr mrw mos",
        _TO_TIFF,
    ),
    "other image": (
        "img img.gz hdr jp2 j2k jxl psd xcf exr tga ppm pgm pbm pnm pcx fits fit fts ecw sid",
        _TO_TIFF,
    ),
}
_KINDS = {f".{suffix}": kind for kind, (suffixes, _) in _UNREAD.items() for suffix in suffixes.split()}


def suffix_of(name: str | os.PathLike[str]) -> str:
    """In lower case; `.nii.gz` is one suffix."""
    suffixes = PurePath(name).suffixes
    is_compressed = len(suffixes) > 1 and suffixes[-1].lower() == ".gz"
    return "".join(suffixes[-2:] if is_compressed else suffixes[-1:]).lower()


def stem_of(name: str | os.PathLike[str]) -> str:
    plain = PurePath(name).name
    return plain[: len(plain) - len(suffix_of(plain))]


def unread_kind(path: str | os.PathLike[str]) -> str | None:
    """The kind of image that a file holds, such as "camera raw", if it is one that cannot be read."""
    suffix = suffix_of(path)
    with suppress(OSError):
        if not suffix.strip(".0123456789") and Path(path).is_file():  # scanners write IM0001 and 1.2.840.7
            with Path(path).open("rb") as file:
                return DICOM if is_dicom(file.read(132)) else None
    return _KINDS.get(suffix)


def is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def refusal(kind: str) -> str:
    return f"its format ({kind}) is not supported; {_UNREAD[kind][1]}"


def side_mask(path: Path) -> Path | None:
    """The mask that GDAL keeps beside an image."""
    return next(iter(_existing(path.parent, path.name, [".msk"])), None)


def side_files(path: Path) -> list[Path]:
    """The files beside an image that give its place on the earth, its no-data value or its mask."""
    suffix = path.suffix.lower()
    world_files = [suffix[:2] + suffix[-1:] + "w", suffix + "w"] if suffix else []
    return [
        *_existing(path.parent, path.stem, dict.fromkeys([*world_files, ".wld", ".tab"])),
        *_existing(path.parent, path.name, [".aux.xml", ".msk"]),
    ]


def _existing(folder: Path, start: str, endings: Iterable[str]) -> list[Path]:
    # Listing the folder instead would make a batch quadratic in its files.
    paths = (folder / (start + case) for ending in endings for case in (ending, ending.upper()))
    return list(filter(os.path.isfile, paths))
