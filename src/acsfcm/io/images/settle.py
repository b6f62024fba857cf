"""Settle what a header leaves in doubt, by the user's word or by the samples themselves."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.images.colors import full_scale
from acsfcm.io.images.decoded import AlphaUse, Meaning, StoredPage
from acsfcm.io.images.interpret import FAINTEST_VISIBLE

_NEARLY_OPAQUE = 0.99
_OPAQUE_SHARE = 0.3  # of the visible pixels. A cut-out has far more, and a band of measurements far fewer.
_BLOCK_VALUES = 1 << 20
_ENOUGH_BLOCKS = 16
_MOST_BLOCKS = 128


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
