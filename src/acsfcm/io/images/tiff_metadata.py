"""What a TIFF's tags, ImageJ description and OME-XML say of its samples, axes, calibration and place."""

import math
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from tifffile import (
    COMPRESSION,
    DATATYPE,
    EXTRASAMPLE,
    PHOTOMETRIC,
    PLANARCONFIG,
    TiffFile,
    TiffPage,
    imagej_metadata_tag,
)

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Calibration, Image
from acsfcm.core.units import METRES, SECONDS, stated_number, stated_spacing
from acsfcm.io.images.decoded import Meaning, Metadata, Model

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

# By their numbers in ImageJ's Calibration.java.
_CURVES = {
    0: "straight line, clipped at zero",
    **dict.fromkeys((1, 2, 3), "polynomial"),
    **dict.fromkeys((4, 11, 13), "exponential"),
    5: "power",
    **dict.fromkeys((6, 9), "logarithm"),
    **dict.fromkeys((7, 10), "Rodbard"),
    8: "gamma variate",
    12: "Gaussian",
    21: "uncalibrated OD",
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


def imagej_calibration(tiff: TiffFile, page: TiffPage) -> tuple[Calibration, tuple[str, ...]]:
    """The straight line that ImageJ applies to its measurements, or a note that names another curve."""
    stated = tiff.imagej_metadata or {}
    curve, offset, slope = (stated.get(key) for key in ("cf", "c0", "c1"))
    if curve not in _CURVES or page.samplesperpixel > 1 or page.dtype not in ("uint8", "uint16", "int16"):
        return Calibration(), ()  # ImageJ calibrates neither colours nor floats
    if curve == 0:
        if not (stated_number(slope) and (offset == 0 or stated_number(offset))):
            return Calibration(), ()
        line = Calibration(float(stated["c0"]), float(stated["c1"]))
        if page.dtype == "int16":  # which ImageJ first makes unsigned
            return line._replace(offset=line.offset + 32768 * line.slope), ()
        if not (stated.get("zeroclip") and page.dtype == "uint8" and min(0, 255 * line.slope) < -line.offset):
            return line, ()
    note = f"ImageJ's calibration curve ({_CURVES[curve]}) was not applied, so means are of stored values."
    return Calibration(), (f"{note} To apply it, convert the image to 32-bit in ImageJ.",)


def imagej_metadata(tiff: TiffFile, page: TiffPage) -> Metadata:
    stated = tiff.imagej_metadata or {}
    unit = str(stated.get("unit", ""))
    width, height = (1 / per_unit if per_unit else 0 for per_unit in page.resolution)
    spacing = stated_spacing(
        (width, unit),
        (height, str(stated.get("yunit", unit))),
        (stated_number(stated.get("spacing", 1)), str(stated.get("zunit", unit))),  # ImageJ leaves out a 1
    )
    seconds = stated_number(stated.get("finterval")) * SECONDS.get(stated.get("tunit", "sec"), 0)
    labels = stated.get("Labels", ())
    labels = [labels] if isinstance(labels, str) else labels
    # There is a label for each plane. They name the channels if they repeat with them.
    names = [label.partition("\n")[0] for label in labels]
    channels = stated.get("channels", 1)
    repeat = channels > 1 and names == names[:channels] * (len(names) // channels)
    return Metadata(
        spacing=spacing, frame_seconds=seconds or None, band_names=tuple(names[:channels]) if repeat else ()
    )


def imagej_options(source: Image, axes: dict[str, int], band_names: tuple[str, ...]) -> dict[str, Any]:
    """tifffile's keywords for a hyperstack whose `axes` count the frames, slices and channels.

    Its own `imagej=True` refuses tiles, separate planes and 32-bit integers.
    """
    images = math.prod(axes.values())
    stated: dict[str, Any] = {"ImageJ": "1.11a"}
    options: dict[str, Any] = {"extratags": []}
    if images > 1:
        stated |= {"images": images, **{axis: size for axis, size in axes.items() if size > 1}}
        stated |= {"hyperstack": "true", "mode": "grayscale"} if axes["channels"] > 1 else {}
    if spacing := source.spacing or source.file_spacing:
        unit, metres = spacing.unit, spacing.steps[-1] * METRES[spacing.unit]
        if not 1e-4 < spacing.steps[-1] < 1e4:  # a TIFF's resolution is a ratio of 32-bit integers
            unit = min(METRES, key=lambda name: abs(math.log(metres / METRES[name])))
        *slice_step, height, width = (step * (METRES[spacing.unit] / METRES[unit]) for step in spacing.steps)
        stated["unit"] = unit
        stated |= {"spacing": slice_step[0]} if slice_step else {}
        options |= {"resolution": (1 / width, 1 / height), "resolutionunit": "none"}
    if source.frame_seconds:
        stated["finterval"] = source.frame_seconds
    if band_names and axes:
        labels = list(band_names) * (images // len(band_names))
        options["extratags"] = imagej_metadata_tag({"Labels": labels}, "<")
    return options | {"description": "".join(f"{key}={value}\n" for key, value in stated.items())}


class Ome:
    """The images of one file. A set's XML describes all its files, into which tifffile would follow it."""

    def __init__(self, xml: str, path: Path) -> None:
        self._root = ElementTree.fromstring(xml)
        own = self._root.get("UUID")
        if (elsewhere := self._root.find("{*}BinaryOnly")) is not None:
            self._root = ElementTree.fromstring(_companion(path, elsewhere.get("MetadataFile", "")) or xml)
        links = self._root.findall(".//{*}TiffData/{*}UUID")
        uuids = {link.text for link in links}
        if own not in uuids:
            own = next(
                (link.text for link in links if len(uuids) == 1 or link.get("FileName") == path.name), None
            )
        for image in self._root.findall("{*}Image"):
            pixels = image.find("{*}Pixels")
            if pixels is None or not _narrow(pixels, own):
                self._root.remove(image)
        self._pixels = self._root.findall("{*}Image/{*}Pixels")
        self.is_part_of_set = len(uuids) > 1

    @property
    def xml(self) -> str:
        return ElementTree.tostring(self._root, "unicode", short_empty_elements=False)

    def significant_bits(self, image: int) -> int:
        return int(stated_number(self._pixels[image].get("SignificantBits")))

    def metadata(self, image: int) -> Metadata:
        pixels = self._pixels[image]
        sizes = (
            (stated_number(pixels.get(f"PhysicalSize{axis}")), pixels.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XYZ"
        )
        seconds = stated_number(pixels.get("TimeIncrement"))
        seconds *= SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 0)
        names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
        return Metadata(spacing=stated_spacing(*sizes), frame_seconds=seconds or None, band_names=names)


def _companion(path: Path, name: str) -> str | bytes | None:
    """The XML of a set that keeps it in one place, if that file lies beside this one."""
    companion = path.parent / PurePosixPath(name).name
    if not companion.is_file():
        return None
    if companion.suffix.lower() in (".ome", ".xml"):
        return companion.read_bytes()
    with TiffFile(companion) as tiff:
        return tiff.ome_metadata


def _narrow(pixels: Element, own: str | None) -> bool:
    """Rewrite the element as if the planes in file `own` were the whole image. False if there are none."""
    blocks = pixels.findall("{*}TiffData")
    ours = [block for block in blocks if block.findtext("{*}UUID", own) == own]
    for block in ours:
        block[:] = []  # without its UUID, it means this file
    if len(ours) in (0, len(blocks)):
        return bool(ours)

    channels = pixels.findall("{*}Channel")
    samples = int(channels[0].get("SamplesPerPixel", 1)) if channels else 1
    axes = pixels.attrib["DimensionOrder"][:1:-1]
    shape = [int(pixels.attrib[f"Size{axis}"]) // (samples if axis == "C" else 1) for axis in axes]
    planes = {}
    for block in ours:
        first = np.ravel_multi_index([int(block.get(f"First{axis}", 0)) for axis in axes], shape)
        for step in range(int(block.get("PlaneCount", 1))):
            planes[int(block.get("IFD", 0)) + step] = np.unravel_index(first + step, shape)
    present = [np.unique(positions).tolist() for positions in zip(*planes.values(), strict=True)]
    for axis, positions in zip(axes, present, strict=True):
        pixels.set(f"Size{axis}", str(len(positions) * (samples if axis == "C" else 1)))
    pixels[:] = [channel for index, channel in enumerate(channels) if index in present[axes.index("C")]]
    for page, place in planes.items():
        firsts = {
            f"First{axis}": str(kept.index(at)) for axis, kept, at in zip(axes, present, place, strict=True)
        }
        ElementTree.SubElement(pixels, "TiffData", firsts, IFD=str(page))
    return True
