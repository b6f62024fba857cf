"""What a TIFF page's tags say about its samples and its place on the map."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.decoded import Meaning, Model

# Pixel scale, tie points, transformation, the three GeoKey tags, GDAL's metadata, and rational polynomials.
_GEOGRAPHIC_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)
GDAL_NODATA_TAG = 42113
_J2K_START, _J2K_CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"  # markers of ITU-T T.800, annex A
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
LOSSY = (*_JPEG, COMPRESSION.WEBP)
_MODELS: dict[int, tuple[Model, int]] = {
    PHOTOMETRIC.MINISWHITE: ("inverted", 1),
    PHOTOMETRIC.MINISBLACK: ("bands", 1),
    PHOTOMETRIC.RGB: ("rgb", 3),
    PHOTOMETRIC.PALETTE: ("palette", 1),
    PHOTOMETRIC.SEPARATED: ("cmyk", 4),
    PHOTOMETRIC.YCBCR: ("ycbcr", 3),
    PHOTOMETRIC.CIELAB: ("lab", 3),
    PHOTOMETRIC.ICCLAB: ("offset lab", 3),
}


def meaning_of(page: TiffPage, bands: int) -> Meaning:
    """`bands` exceeds the page's own samples where a stack's channels become bands."""
    alpha, premultiplied = _alpha(page)
    model = _model(page, bands - (alpha is not None))
    return Meaning(
        model,
        bits=page.bitspersample if isinstance(page.bitspersample, int) else None,
        alpha=alpha,
        premultiplied=premultiplied,
        palette=_palette(page) if model == "palette" else None,
        profile=page.iccprofile,
        from_booleans=page.bitspersample == 1 and page.software.startswith("tifffile"),
    )


def bits_in_use(page: TiffPage) -> int:
    """From MaxSampleValue, if that is a sensor's range rather than this picture's brightest value."""
    largest = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return largest.bit_length() if largest + 1 == 2 ** largest.bit_length() else 0


def geographic_tags(page: TiffPage, with_nodata: bool = False) -> list[tuple[Any, ...]]:
    """As tifffile's `extratags`."""
    found = []
    for tag in filter(None, map(page.tags.get, _GEOGRAPHIC_TAGS + (GDAL_NODATA_TAG,) * with_nodata)):
        # Text is copied as stored, since the GeoKeys point into it; numbers must leave the file's byte order.
        value = tag.astuple()[3] if tag.dtype == DATATYPE.ASCII else tuple(np.ravel(tag.value).tolist())
        found.append((tag.code, int(tag.dtype), tag.count, value, True))
    return found


def _alpha(page: TiffPage) -> tuple[int | None, bool]:
    first_extra = page.samplesperpixel - len(page.extrasamples)
    for band, kind in enumerate(page.extrasamples, first_extra):
        if band > 0 and kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return band, kind == EXTRASAMPLE.ASSOCALPHA
    is_unmarked = (page.photometric, page.samplesperpixel, page.extrasamples) == (PHOTOMETRIC.RGB, 4, ())
    return 3 if is_unmarked else None, False  # as OpenCV writes RGBA


def is_saved_array(page: TiffPage) -> bool:
    """By tifffile, GDAL or OpenCV, which take any fourth band for alpha. The last two give no name."""
    return page.software.startswith("tifffile") or (not page.software and "SampleFormat" in page.tags)


def _model(page: TiffPage, bands: int) -> Model:
    if page.photometric not in _MODELS:
        name = getattr(page.photometric, "name", page.photometric)
        raise AcsfcmError(f"TIFF colour model {name} is not supported; export the picture as RGB or grey")
    model, needed = _MODELS[page.photometric]
    if "PhotometricInterpretation" not in page.tags:
        model = "bands"  # tifffile reports a missing tag as min-is-white
    if bands != needed:
        return "bands"
    if model in ("palette", "inverted") and (
        page.parent.is_imagej or page.parent.is_ome or page.parent.is_lsm
    ):
        return "bands"  # a display table, which changes no intensity
    if needed == 3 and page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        return "ycbcr" if _decodes_to_ycbcr(page) else "rgb"
    converted_by_decoder = page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    return "rgb" if model == "ycbcr" and converted_by_decoder else model


def _decodes_to_ycbcr(page: TiffPage) -> bool:
    """imagecodecs converts a JPEG 2000 stream itself if its chroma is subsampled or it names a transform."""
    file = page.parent.filehandle
    file.seek(max(page.dataoffsets))
    header = file.read(1024)
    if not header.startswith(_J2K_START):
        return False
    chroma_step, transform = header[46], header[header.index(_J2K_CODING_STYLE, 51) + 8]
    return chroma_step == 1 and not transform


def has_own_colours(page: TiffPage) -> bool:
    """Whether the page's table jumps between colours, as a photo's palette does and a ramp does not."""
    return page.colormap is not None and np.abs(np.diff(_palette(page).astype(int), axis=0)).mean() > 24


def _palette(page: TiffPage) -> NDArray[np.uint8]:
    if page.colormap is None:
        raise AcsfcmError("the palette is missing")
    table = page.colormap.T
    # The standard asks for 16-bit entries, but some writers store 8-bit ones.
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)
