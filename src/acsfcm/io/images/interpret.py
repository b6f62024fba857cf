"""From stored samples and a header to an Image. Each pixel is read on its own, so a window reads alike."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import UsageError
from acsfcm.core.image import Image
from acsfcm.core.units import Spacing
from acsfcm.io.images import colors
from acsfcm.io.images.decoded import Meaning, Metadata, StoredPage
from acsfcm.io.images.rows import by_rows, packed

Flags = NDArray[np.bool_]

FAINTEST_VISIBLE = 32  # of 255. Background removers leave a haze below it, over the whole old background.

_NO_SLICE_DISTANCE = "The file gives no distance between slices. For sizes in real units, pass --pixel-size."


def interpret(frame: StoredPage, threads: int | None = 1) -> Image:
    samples, meaning, _ = frame
    picture = _in_working_colours(samples, meaning, threads)
    alpha = opacity_of(samples, meaning)
    visible = None if alpha is None else alpha >= FAINTEST_VISIBLE
    valid = all_of([frame.valid, visible, *_measured(samples, meaning)])
    if valid is None:
        return replace(picture, alpha=None if alpha is None or alpha.min() == 255 else alpha)
    pixels = picture.pixels.copy() if np.may_share_memory(picture.pixels, samples) else picture.pixels
    whole_pixels = pixels.view(f"V{pixels[0, 0].nbytes}")[..., 0]  # faster than band by band
    np.copyto(whole_pixels, np.zeros((), whole_pixels.dtype), where=~valid)
    return replace(picture, pixels=pixels, valid=valid, alpha=None if alpha is None else alpha * valid)


def _in_working_colours(samples: NDArray[Any], meaning: Meaning, threads: int | None) -> Image:
    if meaning.palette is not None:
        entries = interpret(StoredPage(meaning.palette[None, :, :3], Meaning("rgb", profile=meaning.profile)))
        return Image(colors.look_up(entries.pixels[0], samples[..., 0], threads), True, white=255)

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
    return Image(pixels, meaning.model not in ("bands", "inverted"), white=full if fixed else None)


def profile_notes(frame: StoredPage) -> tuple[str, ...]:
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


def _profile_space(samples: NDArray[Any], meaning: Meaning) -> colors.Space | None:
    if meaning.model in ("rgb", "palette", "ycbcr"):
        return "rgb"
    if meaning.model == "cmyk":
        return "cmyk"
    return "gray" if samples.shape[2] - (meaning.alpha is not None) == 1 else None


def _verdict(samples: NDArray[Any], meaning: Meaning) -> str:
    space = _profile_space(samples, meaning)
    if not meaning.profile or space is None or samples.dtype.kind == "i":
        return "skip"
    return colors.judge(meaning.profile, space)


def opacity_of(samples: NDArray[Any], meaning: Meaning) -> NDArray[np.uint8] | None:
    """From an alpha band, a palette or a transparent colour."""
    if meaning.alpha is not None:
        band = samples[..., meaning.alpha]
        opaque = meaning.opaque or colors.full_scale(samples.dtype, meaning.bits)
        if band.dtype == np.uint8 and opaque == 255:
            return np.ascontiguousarray(band)

        def as_bytes(rows: slice) -> NDArray[np.uint8]:
            return colors.stored_as(np.nan_to_num(band[rows] * (255 / opaque)), np.dtype(np.uint8), 255)

        return by_rows(as_bytes, band.shape)
    if meaning.palette is not None and (meaning.palette[:, 3:] < 255).any():
        return colors.look_up(meaning.palette[:, 3], samples[..., 0], 1)
    if meaning.transparent is not None:
        key = np.asarray(meaning.transparent)
        return by_rows(lambda rows: in_any_band(samples[rows] != key) * np.uint8(255), samples.shape)
    return None


def _measured(samples: NDArray[Any], meaning: Meaning) -> Iterable[Flags]:
    if samples.dtype.kind == "f":
        yield by_rows(lambda rows: _finite(samples[rows]), samples.shape)
    if (nodata := meaning.nodata) is not None:
        measured = slice(None) if meaning.alpha is None else np.arange(samples.shape[2]) != meaning.alpha
        yield by_rows(lambda rows: _has_data(samples[rows][..., measured], nodata), samples.shape)


def _finite(samples: NDArray[Any]) -> Flags:
    finite = np.isfinite(samples)
    return np.ones(samples.shape[:2], bool) if finite.all() else ~in_any_band(~finite)


def may_be_a_reading(nodata: float | None, dtype: np.dtype[Any]) -> bool:
    """Zero, or any byte, is also a true reading in a single band (pure blue has no red); -9999 never is."""
    return nodata == 0 or dtype.itemsize == 1


def _has_data(samples: NDArray[Any], nodata: float) -> Flags:
    if may_be_a_reading(nodata, samples.dtype):
        return in_any_band(samples != nodata)
    if abs(nodata) > 1e30:  # the lowest float, which files give to varying numbers of digits
        return ~in_any_band(np.abs(samples) >= abs(nodata) * 0.9999)
    return ~in_any_band(samples == nodata)


def described(image: Image, frame: StoredPage, metadata: Metadata, given: Spacing | None) -> Image:
    """The image with what its header says, and with `--pixel-size`, which may make a stack a volume."""
    depth, spacing, notes = metadata.depth, metadata.spacing, image.notes
    if given:
        spacing = given
        if len(spacing.steps) == 3 and metadata.nifti:
            spacing = spacing._replace(steps=metadata.nifti.in_page_order(spacing.steps[::-1]))
        elif len(spacing.steps) == 3 and metadata.is_plain_stack:
            depth = len(image.pages)
        elif len(spacing.steps) == 2 and depth > 1:
            raise UsageError("this is a volume, so --pixel-size needs x, y and z: 1,1,2.5mm")
    if spacing and depth == 1:
        spacing = spacing._replace(steps=spacing.steps[-2:])
    elif spacing and len(spacing.steps) == 2:
        spacing, notes = None, (*notes, _NO_SLICE_DISTANCE)
    return replace(
        image,
        depth=depth,
        spacing=spacing,
        file_spacing=metadata.spacing,
        dpi=metadata.dpi,
        frame_seconds=metadata.frame_seconds,
        calibration=metadata.calibration,
        band_names=_band_names(metadata.band_names, frame),
        georeference=metadata.georeference,
        nifti=metadata.nifti,
        notes=notes,
    )


def _band_names(names: tuple[str, ...], frame: StoredPage) -> tuple[str, ...]:
    """The names of the bands that `interpret` gives, from those of the stored ones."""
    meaning, bands = frame.meaning, frame.samples.shape[2]
    if len(names) != bands or not any(names) or meaning.model not in ("bands", "inverted", "rgb"):
        return ()
    kept = meaning.order or [band for band in range(bands) if band != meaning.alpha]
    return tuple(names[band] or f"band {band + 1}" for band in kept)
