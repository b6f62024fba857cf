"""A mask as its file or array holds it, before the set has decided what its values mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.colors import TRANSPARENT, color_labels
from acsfcm.evaluation.overlap import Labels, count_keys

BACKGROUND = "background"
_BACKGROUND_NAMES = {BACKGROUND, "_background_", "__background__"}


@dataclass(frozen=True)
class Stored:
    layers: tuple[Labels, ...]
    """One (pages, height, width) array for each person or scale."""
    kind: str
    """The encoding, in words."""
    colored: bool = False
    """The values are colour labels, and not all of them grey."""
    palette: Labels | None = None
    """The colour label of each value."""
    names: Mapping[int, str] = field(default_factory=dict)
    """Annotations: the category of each value."""
    numbers: Mapping[str, int] = field(default_factory=dict)
    """Annotations: the number of each category, where the format has one."""
    instances: bool = False
    bilevel: bool = False
    jpeg: bool = False
    ours: bool = False

    @cached_property
    def histogram(self) -> tuple[Labels, Labels]:
        """The distinct values, and their pixel counts."""
        labels = self.layers[0] if len(self.layers) == 1 else np.concatenate(self.layers, axis=None)
        return count_keys(labels, int(labels.max()) + 1 if labels.min() >= 0 else 2**63)


def class_name(name: object) -> str:
    if name is None or not (text := str(name).strip()):
        raise AcsfcmError("a class has no name")
    return BACKGROUND if text.casefold() in _BACKGROUND_NAMES else text


def relabel(labels: Labels, mapping: Mapping[int, int]) -> Labels:
    """Replace the values in `mapping`, and keep the others."""
    changed = sorted(item for item in mapping.items() if item[0] != item[1])
    if not changed:
        return labels
    old, new = (whole_numbers(np.array(column)) for column in zip(*changed, strict=True))
    place = np.searchsorted(old[:-1], labels)
    return whole_numbers(np.where(old[place] == labels, new[place], labels))


def whole_numbers(array: NDArray[Any]) -> Labels:
    """A copy in the narrowest integer type that holds the values."""
    if array.dtype.kind not in "buif":
        raise AcsfcmError(f"labels must be numbers, not {array.dtype}")
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            raise AcsfcmError("it holds NaN or infinity; give those pixels a label, and ignore that label")
        if (array != np.rint(array)).any():
            array = _eight_bit_levels(array)
    low, high = int(array.min()), int(array.max())
    narrow: list[Any] = [np.uint8, np.uint16, np.int32]
    fitting = (kind for kind in narrow if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return array.astype(next(fitting, np.int64), order="C")


def _eight_bit_levels(array: NDArray[Any]) -> NDArray[Any]:
    """Undo the division by 255 that matplotlib and torchvision apply as they read a mask."""
    levels = np.rint(array * 255)
    if array.min() < 0 or array.max() > 1 or np.abs(array * 255 - levels).max() > 1e-3:
        raise AcsfcmError("it holds fractions, not labels; threshold probabilities or take their argmax")
    return levels


def from_samples(samples: NDArray[Any], clear: NDArray[np.bool_] | None, suffix: str, **facts: Any) -> Stored:
    """A mask from (pages, height, width, 1 or 3) samples, which are transparent where `clear`."""
    if samples.shape[-1] not in (1, 3):
        raise AcsfcmError(f"it has {samples.shape[-1]} bands, but a mask has one band or three colours")
    if samples.shape[-1] == 1 or (samples[..., 1:] == samples[..., :-1]).all():
        labels, colored = whole_numbers(samples[..., 0]), False
    else:
        samples = whole_numbers(samples)
        if samples.dtype not in (np.uint8, np.uint16):
            raise AcsfcmError("its colours are neither 8-bit nor 16-bit")
        labels, colored = color_labels(samples >> 8 if samples.dtype == np.uint16 else samples), True
    kind = "colour-coded" if colored else "16-bit" if labels.dtype == np.uint16 else "grey"
    if clear is not None and clear.any():
        labels, colored = np.where(clear, np.int32(TRANSPARENT), labels), True
    return Stored((labels,), f"{kind} {suffix}", colored, **facts)


def from_array(image: Any, kind: str = "array", ours: bool = False) -> Stored:
    """Two axes are one page. Three are colours if the last holds 1, 3 or 4, and otherwise a stack."""
    array = np.asarray(image)
    if array.ndim not in (2, 3) or not array.size:
        raise AcsfcmError(
            f"a mask has the shape (height, width) or (pages, height, width), not {array.shape}"
        )
    if array.ndim == 2 or ours or array.shape[2] not in (1, 3, 4):
        labels = whole_numbers(array).reshape(-1, *array.shape[-2:])
        return Stored((labels,), kind, bilevel=array.dtype == bool, ours=ours)
    samples = whole_numbers(array)[None]
    if array.shape[2] > 1 and samples.max() == 1 and (samples.sum(axis=-1) == 1).all():
        return Stored((whole_numbers(samples.argmax(axis=-1)),), f"one-hot {kind}")
    return from_samples(samples[..., :3], samples[..., 3] == 0 if array.shape[2] == 4 else None, kind)


def as_shown(stored: Stored) -> Stored:
    """A palette mask by its colours."""
    if stored.palette is None:
        return stored
    colored = bool(stored.palette[stored.histogram[0]].max() > 255)
    labels = stored.palette[stored.layers[0]]
    return replace(
        stored, layers=(labels if colored else labels.astype("u1"),), palette=None, colored=colored
    )
