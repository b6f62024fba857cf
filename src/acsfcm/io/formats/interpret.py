"""From stored samples to a Image. Each pixel is read on its own, so a window equals a crop of the whole."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.image import Image
from acsfcm.io.formats import colors, profiles
from acsfcm.io.formats.decoded import Frame, Meaning
from acsfcm.io.formats.rows import by_rows, packed

Flags = NDArray[np.bool_]


def interpret(frame: Frame, threads: int | None = 1) -> Image:
    samples, meaning, _ = frame
    valid = all_of([frame.valid, *_valid_by_rule(samples, meaning)])
    if meaning.palette is not None:
        entries = interpret(Frame(meaning.palette[None, :, :3], Meaning("rgb", profile=meaning.profile)))
        return Image(colors.look_up(entries.pixels[0], samples[..., 0], threads), True, valid, 255)

    bands = meaning.order or [band for band in range(samples.shape[2]) if band != meaning.alpha]
    pixels = packed(samples, bands, _working_dtype(samples.dtype))
    full = colors.full_scale(samples.dtype, meaning.bits)
    if meaning.premultiplied:
        pixels = colors.unpremultiply(pixels, samples[:, :, meaning.alpha], full, threads)
    if pixels.dtype == np.uint8 and full < 255:
        levels = np.rint(np.linspace(0, 255, int(full) + 1)).astype(np.uint8)
        pixels, full = colors.look_up(levels, pixels, threads), 255

    space = _profile_space(samples, meaning)
    profile = meaning.profile if _verdict(samples, meaning) == "convert" else None
    if not (profile and space == "cmyk"):
        pixels = colors.to_gray_or_rgb(pixels, meaning.model, full, threads)
    if profile and space:
        pixels = colors.apply_profile(pixels, profile, space, full, threads)

    # A 16-bit container often holds a sensor's 12 bits, so it does not fix white.
    fixed = pixels.dtype == np.uint8 or (pixels.dtype.kind == "u" and full < np.iinfo(pixels.dtype).max)
    return Image(pixels, meaning.model not in ("bands", "inverted"), valid, full if fixed else None)


def profile_notes(frame: Frame) -> tuple[str, ...]:
    damaged = _verdict(frame.samples, frame.meaning) == "damaged"
    return ("The colour profile is damaged and was ignored.",) if damaged else ()


def all_of(conditions: Iterable[Flags | None]) -> Flags | None:
    """The pixels that meet every condition; None if all do."""
    binding = [flags for flags in conditions if flags is not None and not flags.all()]
    return np.ascontiguousarray(reduce(np.logical_and, binding)) if binding else None


def in_any_band(flags: NDArray[Any]) -> Flags:
    """`flags.any(axis=2)`, which is slow on an axis of a few items."""
    if flags.shape[2] > 8:
        return np.asarray(flags.any(axis=2))
    return reduce(np.logical_or, np.moveaxis(flags, 2, 0))


def _working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder()


def _profile_space(samples: NDArray[Any], meaning: Meaning) -> profiles.Space | None:
    if meaning.model in ("rgb", "palette", "ycbcr"):
        return "rgb"
    if meaning.model == "cmyk":
        return "cmyk"
    return "gray" if samples.shape[2] - (meaning.alpha is not None) == 1 else None


def _verdict(samples: NDArray[Any], meaning: Meaning) -> str:
    space = _profile_space(samples, meaning)
    if not meaning.profile or space is None or samples.dtype.kind == "i":
        return "skip"
    return profiles.judge(meaning.profile, space)


def _valid_by_rule(samples: NDArray[Any], meaning: Meaning) -> Iterable[Flags]:
    if meaning.alpha is not None:
        yield samples[..., meaning.alpha] > 0
    if meaning.palette is not None and not meaning.palette[:, 3:].all():
        yield colors.look_up(meaning.palette[:, 3] > 0, samples[..., 0], 1)
    if meaning.transparent is not None:
        key = np.asarray(meaning.transparent)
        yield by_rows(lambda rows: in_any_band(samples[rows] != key), samples.shape)
    if samples.dtype.kind == "f":
        yield by_rows(lambda rows: _finite(samples[rows]), samples.shape)
    if (nodata := meaning.nodata) is not None:
        measured = slice(None) if meaning.alpha is None else np.arange(samples.shape[2]) != meaning.alpha
        yield by_rows(lambda rows: _has_data(samples[rows][..., measured], nodata), samples.shape)


def _finite(samples: NDArray[Any]) -> Flags:
    finite = np.isfinite(samples)
    return np.ones(samples.shape[:2], bool) if finite.all() else ~in_any_band(~finite)


def _has_data(samples: NDArray[Any], nodata: float) -> Flags:
    # Zero, or any byte, is also a true reading in a single band (pure blue has no red); -9999 never is.
    if nodata == 0 or samples.dtype.itemsize == 1:
        return in_any_band(samples != nodata)
    if abs(nodata) > 1e30:  # the lowest float, which files give to varying numbers of digits
        return ~in_any_band(np.abs(samples) >= abs(nodata) * 0.9999)
    return ~in_any_band(samples == nodata)
