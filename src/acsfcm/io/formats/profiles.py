"""Convert colours to sRGB with Little CMS."""

import zlib
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Space = Literal["gray", "rgb", "cmyk", "lab"]

_BANDS = {"gray": 1, "rgb": 3, "cmyk": 4}
_HEADER_BYTES = 128
# The profile that cameras and editors embed, "sRGB IEC61966-2.1": known without loading Little CMS.
_COMMON_SRGB_CHECKSUM = 0x34E73C02


@lru_cache(maxsize=8)
def judge(profile: bytes, space: Space) -> Literal["convert", "skip", "damaged"]:
    """Whether an ICC profile would change samples of `space`."""
    if zlib.crc32(profile[_HEADER_BYTES:]) == _COMMON_SRGB_CHECKSUM:
        return "skip"
    if profile[36:40] != b"acsp":
        return "damaged"
    if profile[16:20].strip().lower() != space.encode():
        return "skip"  # left over from before the picture was converted
    # Names mislead ("sRGB linear"), so try the profile on a grid of colours.
    bands = _BANDS[space]
    grid = (np.indices((6,) * bands).reshape(bands, 1, -1).T * 51).astype(np.uint8, order="C")
    try:
        converted = to_srgb(grid, profile, space)
    except RuntimeError:
        return "damaged"
    unchanged = space != "cmyk" and np.abs(converted.astype(int) - grid).max() <= 1
    return "skip" if unchanged else "convert"


def to_srgb(pixels: NDArray[Any], profile: bytes, space: Space) -> NDArray[Any]:
    """Three sRGB bands from uint8, uint16 or float32 pixels, in the same dtype."""
    import imagecodecs

    # Little CMS speeds up 16-bit transforms with a coarse table, which costs them their precision.
    exact = pixels.dtype != np.uint8
    return imagecodecs.cms_transform(
        np.ascontiguousarray(pixels[..., 0] if space == "gray" else pixels),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        outcolorspace="rgb",
        planar=False,
        outplanar=False,
        intent=imagecodecs.CMS.INTENT.PERCEPTUAL,
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE if exact else 0,
    )


def lab_to_srgb(lab: NDArray[np.float32]) -> NDArray[np.float32]:
    """sRGB, with white at 1, from CIELAB under D50."""
    import imagecodecs

    return to_srgb(lab, imagecodecs.cms_profile("lab4"), "lab")
