"""Turn each colour model into grey or sRGB, in the samples' own dtype and units."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.io.formats import profiles
from acsfcm.io.formats.decoded import Model
from acsfcm.io.formats.rows import by_rows

# Each call to Little CMS builds its transform anew, so it gets large blocks.
_CMS_BLOCK_PIXELS = 1 << 21
_RGB_FROM_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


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
    pixels: NDArray[Any], profile: bytes, space: profiles.Space, full: float, threads: int | None
) -> NDArray[Any]:
    if space == "gray" and pixels.dtype in (np.uint8, np.uint16):
        levels = np.arange(full + 1).astype(pixels.dtype).reshape(-1, 1, 1)
        table = _through_profile(levels, profile, space, full, 1)[:, 0]
        return look_up(table, pixels[..., 0], threads)
    return _through_profile(pixels, profile, space, full, threads)


def _through_profile(
    pixels: NDArray[Any], profile: bytes, space: profiles.Space, full: float, threads: int | None
) -> NDArray[Any]:
    bands = 1 if space == "gray" else 3

    def convert(block: NDArray[Any]) -> NDArray[Any]:
        if space == "cmyk" and block.dtype.kind == "f":
            block = block * 100  # Little CMS takes floating-point ink in percent
        return profiles.to_srgb(block, profile, space)[..., :bands]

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
    return stored_as(profiles.lab_to_srgb(lab) * full, stored.dtype, full)
