"""From stored samples and a header to an Image. What the header leaves open is settled here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.image import Image
from acsfcm.core.units import Spacing
from acsfcm.io.images import colors
from acsfcm.io.images.colors import full_scale
from acsfcm.io.images.decoded import AlphaUse, Meaning, Metadata, StoredPage, by_rows, packed

Flags = NDArray[np.bool_]

FAINTEST_VISIBLE = 32  # of 255. Background removers leave a haze below it, over the whole old background.

_NO_SLICE_DISTANCE = "The file gives no distance between slices. For sizes in real units, pass --pixel-size."

_NEARLY_OPAQUE = 0.99
_OPAQUE_SHARE = 0.3  # of the visible pixels. A cut-out has far more, and a band of measurements far fewer.
_BLOCK_VALUES = 1 << 20
_ENOUGH_BLOCKS = 16
_MOST_BLOCKS = 128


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


def _kept_bands(meaning: Meaning, bands: int) -> Sequence[int]:
    return meaning.order or [band for band in range(bands) if band != meaning.alpha]


def _in_working_colours(samples: NDArray[Any], meaning: Meaning, threads: int | None) -> Image:
    if meaning.palette is not None:
        entries = interpret(StoredPage(meaning.palette[None, :, :3], Meaning("rgb", profile=meaning.profile)))
        return Image(colors.look_up(entries.pixels[0], samples[..., 0], threads), True, white=255)

    pixels = packed(samples, _kept_bands(meaning, samples.shape[2]), _working_dtype(samples.dtype))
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
    return tuple(names[band] or f"band {band + 1}" for band in _kept_bands(meaning, bands))


def with_alpha_use(meaning: Meaning, bands: int, use: AlphaUse) -> Meaning:
    """Follow `--alpha`, where there is a band that it could mean."""
    if use == "band" and meaning.alpha is not None and meaning.palette is None:
        unsettled = meaning.unsettled & {"bits"}
        return replace(
            meaning, model="bands", order=None, alpha=None, premultiplied=False, unsettled=unsettled
        )
    if use == "mask" and meaning.alpha is None and meaning.model == "bands" and bands > 1:
        model = "rgb" if bands == 4 else meaning.model
        return replace(meaning, model=model, alpha=bands - 1, unsettled=meaning.unsettled | {"opaque"})
    return replace(meaning, unsettled=meaning.unsettled - {"alpha"}) if use else meaning


def opaque_level(band: NDArray[Any], bits: int | None = None) -> float | None:
    """The value of full opacity, if these values look like opacity at all."""
    top = float(np.nanmax(band))
    # GDAL writes 255 for opaque in any type.
    for opaque in sorted({255, full_scale(band.dtype, bits)}):
        if _NEARLY_OPAQUE * opaque <= top <= opaque:
            visible = np.count_nonzero(band >= opaque * FAINTEST_VISIBLE / 255)
            if np.count_nonzero(band >= _NEARLY_OPAQUE * opaque) >= _OPAQUE_SHARE * visible:
                return opaque
    return None


def checked_on(meaning: Meaning, blocks: Iterable[NDArray[Any]]) -> Meaning:
    """Resolve the meaning's unsettled on blocks of samples, of which only as many are taken as it needs."""
    if not meaning.unsettled:
        return meaning
    values = _sampled(blocks, meaning.alpha)
    checked = replace(meaning, unsettled=frozenset())
    if not values.size:
        return checked
    if "bits" in meaning.unsettled and values.max() > full_scale(values.dtype, meaning.bits):
        checked = replace(checked, bits=None)
    if "opaque" not in meaning.unsettled or meaning.alpha is None:
        return checked
    if level := opaque_level(values, checked.bits):
        return replace(checked, opaque=level)
    if "alpha" not in meaning.unsettled:  # the user's word makes a mask of any range of values
        top, full = float(np.nanmax(values)), full_scale(values.dtype, checked.bits)
        return checked if full / 2 <= top <= full else replace(checked, opaque=top)
    if values.min() == values.max():
        return checked
    raise AcsfcmError(
        f"band {meaning.alpha + 1} is marked as transparency, but its values look like data. Pass "
        "--alpha band if it is data, --alpha mask if it is transparency, or --channel-axis none "
        "if the bands are the pages of a stack"
    )


def _sampled(blocks: Iterable[NDArray[Any]], alpha: int | None) -> NDArray[Any]:
    """Values of the alpha band, or of all bands if there is none, from blocks that are not blank."""
    seen = []
    for block in blocks:
        values = block if alpha is None else block[..., alpha]
        if not values.any():
            continue
        seen.append(values.flat[:: 1 + values.size // _BLOCK_VALUES])
        if len(seen) % _ENOUGH_BLOCKS == 0 and (
            alpha is None or len(seen) == _MOST_BLOCKS or opaque_level(np.concatenate(seen))
        ):
            break
    return np.concatenate(seen) if seen else np.empty(0)


def settled(frames: list[StoredPage], use: AlphaUse) -> list[StoredPage]:
    """Whole pages, which share one reading of their alpha band and their bits."""
    bands = frames[0].samples.shape[2]
    frames = [frame._replace(meaning=with_alpha_use(frame.meaning, bands, use)) for frame in frames]
    if not frames[0].meaning.unsettled:
        return frames
    meaning = checked_on(frames[0].meaning, (frame.samples for frame in frames))
    return [frame._replace(meaning=meaning) for frame in frames]
