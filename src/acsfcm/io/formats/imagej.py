"""ImageJ's description of a TIFF: its axes, calibration and channel names."""

import math
from typing import Any

from tifffile import TiffFile, TiffPage, imagej_metadata_tag

from acsfcm.image import Calibration, Image
from acsfcm.io.formats.decoded import Metadata
from acsfcm.io.formats.units import METRES, SECONDS, stated_number, stated_spacing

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
