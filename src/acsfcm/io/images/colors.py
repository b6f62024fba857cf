"""Turn each colour model, ICC profile and NCLX description into grey or sRGB, in the samples' own type."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from acsfcm.io.images.decoded import Model, by_rows

_D65 = (0.3127, 0.3290, 1.0)
_LINEAR_SRGB: dict[str, Any] = {
    "whitepoint": _D65,
    "primaries": (0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    "gamma": 1,
}
# x, y of red, green and blue. Other codes are sRGB's primaries, or close to them.
_WIDE_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_HDR_TRANSFERS = (16, 18)  # PQ, HLG

Space = Literal["gray", "rgb", "cmyk", "lab"]

_BANDS = {"gray": 1, "rgb": 3, "cmyk": 4}
_HEADER_BYTES = 128
# The profile that cameras and editors embed, "sRGB IEC61966-2.1": known without loading Little CMS.
_COMMON_SRGB_CHECKSUM = 0x34E73C02

# Each call to Little CMS builds its transform anew, so it gets large blocks.
_CMS_BLOCK_PIXELS = 1 << 21
_RGB_FROM_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def nclx_profile(primaries: int) -> bytes | None:
    """An ICC profile for wide-gamut primaries, with sRGB's curve."""
    if primaries not in _WIDE_PRIMARIES:
        return None
    import imagecodecs

    levels = np.linspace(0, 1, 4096, dtype=np.float32)
    curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    corners = [value for x, y in _WIDE_PRIMARIES[primaries] for value in (x, y, 1.0)]
    return imagecodecs.cms_profile("rgb", whitepoint=_D65, primaries=corners, transferfunction=curve)


def nclx_notes(transfer: int) -> tuple[str, ...]:
    hdr = transfer in _HDR_TRANSFERS
    return ("This HDR image was not tone-mapped, so it looks flatter than in a viewer.",) if hdr else ()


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


def to_srgb(pixels: NDArray[Any], profile: bytes, space: Space, linear: bool = False) -> NDArray[Any]:
    """Three sRGB bands, perhaps `linear`, from uint8, uint16 or float32 pixels, in the same dtype."""
    import imagecodecs

    # Little CMS speeds up 16-bit transforms with a coarse table, which costs them their precision.
    exact = pixels.dtype != np.uint8
    return imagecodecs.cms_transform(
        np.ascontiguousarray(pixels[..., 0] if space == "gray" else pixels),
        profile,
        imagecodecs.cms_profile("rgb", **_LINEAR_SRGB) if linear else imagecodecs.cms_profile("srgb"),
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


def full_scale(dtype: np.dtype[Any], bits: int | None) -> float:
    """The stored value of full intensity, or of full opacity."""
    if dtype.kind in "fb":
        return 1
    return 2**bits - 1 if bits and dtype.kind == "u" else np.iinfo(dtype).max


def look_up(table: NDArray[Any], indices: NDArray[Any], threads: int | None) -> NDArray[Any]:
    return by_rows(lambda rows: table.take(indices[rows], axis=0, mode="clip"), indices.shape, threads)


def stored_as(values: NDArray[Any], dtype: np.dtype[Any], full: float) -> NDArray[Any]:
    """Round computed values back to the samples' dtype. Floats may stay brighter than white."""
    if dtype.kind == "f":
        return np.maximum(values, 0).astype(dtype, copy=False)
    if dtype.itemsize > 2:
        values = values.astype(np.float64)  # float32 rounds the largest integer up, out of range
    return np.rint(values.clip(0, full)).astype(dtype)


def unpremultiply(
    pixels: NDArray[Any], alpha: NDArray[Any], full: float, threads: int | None
) -> NDArray[Any]:
    def divide(rows: slice) -> NDArray[Any]:
        opacity = alpha[rows, :, None] / full
        return stored_as(pixels[rows] / np.where(opacity > 0, opacity, 1), pixels.dtype, full)

    return by_rows(divide, pixels.shape, threads)


def to_gray_or_rgb(pixels: NDArray[Any], model: Model, full: float, threads: int | None) -> NDArray[Any]:
    """Convert by the model's own formula, which needs no profile."""
    if model == "inverted":
        return ~pixels if pixels.dtype.kind == "i" else full - pixels
    if model == "cmyk":
        return _on_fractions(lambda ink: (1 - ink[..., :3]) * (1 - ink[..., 3:]), pixels, full, threads)
    if model == "ycbcr":
        neutral = np.array([0, 1, 1], np.float32) * ((full + 1) // 2 / full)
        return _on_fractions(lambda ycc: (ycc - neutral) @ _RGB_FROM_YCBCR, pixels, full, threads)
    if model in ("lab", "offset lab"):
        return by_rows(lambda rows: _from_lab(pixels[rows], model, full), pixels.shape, threads)
    return pixels


def apply_profile(
    pixels: NDArray[Any], profile: bytes, space: Space, full: float, threads: int | None
) -> NDArray[Any]:
    if space == "gray" and pixels.dtype in (np.uint8, np.uint16):
        levels = np.arange(full + 1).astype(pixels.dtype).reshape(-1, 1, 1)
        table = _through_profile(levels, profile, space, full, 1)[:, 0]
        return look_up(table, pixels[..., 0], threads)
    if space == "rgb" and pixels.dtype == np.uint16 and full == 65535:
        from acsfcm.io.images.matrix_profile import converter

        if convert := converter(profile):
            return by_rows(lambda rows: convert(pixels[rows]), pixels.shape, threads)
    return _through_profile(pixels, profile, space, full, threads)


def _through_profile(
    pixels: NDArray[Any], profile: bytes, space: Space, full: float, threads: int | None
) -> NDArray[Any]:
    bands = 1 if space == "gray" else 3

    def convert(block: NDArray[Any]) -> NDArray[Any]:
        if space == "cmyk" and block.dtype.kind == "f":
            block = block * 100  # Little CMS takes floating-point ink in percent
        return to_srgb(block, profile, space)[..., :bands]

    if pixels.dtype in (np.uint8, np.uint16) and full == np.iinfo(pixels.dtype).max:
        return by_rows(lambda rows: convert(pixels[rows]), pixels.shape, threads, _CMS_BLOCK_PIXELS)
    return _on_fractions(convert, pixels, full, threads)


def _on_fractions(
    convert: Callable[[NDArray[Any]], NDArray[Any]], pixels: NDArray[Any], full: float, threads: int | None
) -> NDArray[Any]:
    def block(rows: slice) -> NDArray[Any]:
        fractions = np.nan_to_num(pixels[rows].astype(np.float32), copy=False, posinf=0, neginf=0) / full
        return stored_as(convert(fractions) * full, pixels.dtype, full)

    return by_rows(block, pixels.shape, threads)


def _from_lab(stored: NDArray[Any], model: Model, full: float) -> NDArray[Any]:
    lab = stored.astype(np.float32)
    if stored.dtype.kind != "f":
        lab[..., 0] *= 100 / full
        chroma = lab[..., 1:]
        chroma *= 256 / (full + 1)
        # TIFF stores a* and b* as signed bytes; the ICC form adds 128 instead.
        chroma -= 128 if model == "offset lab" else 256 * (chroma >= 128)
    return stored_as(lab_to_srgb(lab) * full, stored.dtype, full)
