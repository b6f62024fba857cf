"""Find, count and measure the separate objects of one class."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import UsageError
from acsfcm.image import Image
from acsfcm.measure.columns import Table, bands_of, dimensions_of, object_columns, stacked
from acsfcm.measure.properties import Totals, count_entries
from acsfcm.measure.scale import Scale, pixel_scale, scale_of
from acsfcm.measure.scene import Scene
from acsfcm.measure.splitting import Splitter
from acsfcm.threads import spans

T = TypeVar("T")
MinSize = int | Literal["auto"] | None

BLOCK_SIDE = {2: 1024, 3: 128}
"""Of the blocks on which the typical object is measured, by the number of dimensions."""
_SAMPLED_BLOCKS = 3


@dataclass(frozen=True, eq=False)
class Count:
    """What is known of the objects apart from their pixels."""

    label: int
    """The class that was split."""
    min_size: int
    """In pixels."""
    dropped: int
    """How many were smaller than that."""
    sizes: NDArray[Any] = field(repr=False)
    """Each object's, in the scale's unit or else in pixels."""
    scale: Scale | None
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        return len(self.sizes)

    def summary(self) -> dict[str, Any]:
        median = float(f"{np.median(self.sizes):.7g}") if self.count else None
        return {
            "label": self.label,
            "count": self.count,
            "min_size": self.min_size,
            "dropped": self.dropped,
            "median_size" if self.scale else "median_pixels": median,
        }


@dataclass(frozen=True, eq=False)
class Objects(Count):
    numbers: NDArray[Any] = field(repr=False)
    """Shaped like the labels: objects from 1, in reading order, and 0 for none."""
    _source: Image = field(repr=False)
    _totals: list[Totals] = field(repr=False)

    @cached_property
    def table(self) -> Table:
        """A column for each measurement, with a row for each object. `pandas.DataFrame` takes it."""
        shape = self._source.volumes[0].shape
        tables = [object_columns(totals, self._source, self.scale, shape) for totals in self._totals]
        return {"object": np.arange(self.count) + 1} | stacked(tables, self._source)


def chosen_label(wanted: int | str, names: dict[int, str], count: int) -> int:
    """The label that `--objects` names. A name may be in another case, if that leaves no doubt."""
    if isinstance(wanted, int) and 1 <= wanted <= count:
        return wanted
    for spelling in (str, str.casefold):
        found = [label for label, name in names.items() if spelling(name) == spelling(str(wanted))]
        if len(found) == 1:
            return found[0]
    known = ", ".join(f"{label} ({name})" for label, name in sorted(names.items()))
    choice = f"one of {known}" if known else f"a number from 1 to {count}" if count > 1 else "1"
    raise UsageError(f"--objects {wanted} is not one of this image's labels: choose {choice}.")


def number_type(count: int) -> type[np.unsignedinteger[Any]]:
    return np.uint16 if count <= np.iinfo(np.uint16).max else np.uint32


def renumbering(is_kept: NDArray[np.bool_]) -> NDArray[Any]:
    """By old number, the new one, when those from 1 that are not kept become 0."""
    return np.append(0, np.cumsum(is_kept) * is_kept).astype(np.uint32)


def relative_steps(scale: Scale) -> tuple[float, ...]:
    return tuple(step / min(scale.steps) for step in scale.steps)


def sample_blocks(blocks: Sequence[T], scene_of: Callable[[T], Scene], class_pixels: int) -> list[Scene]:
    """A few scattered blocks that have their share of the class; the same ones, streamed or in memory."""
    scenes = (scene_of(blocks[index]) for index in np.random.default_rng(0).permutation(len(blocks)))
    rich = (scene for scene in scenes if np.count_nonzero(scene.inside) >= class_pixels / len(blocks) / 2)
    return list(itertools.islice(rich, _SAMPLED_BLOCKS))


def least_size(splitter: Splitter, min_size: MinSize) -> int:
    return min_size if isinstance(min_size, int) else splitter.min_size


def object_totals(
    scene: Scene, surrounded: NDArray[Any], count: int, scale: Scale, origin: tuple[int, ...] | None = None
) -> Totals:
    """`surrounded` numbers the scene's objects, and has one pixel more on every side."""
    numbers = surrounded[(slice(1, -1),) * surrounded.ndim]
    totals = Totals.of(numbers, count, [*bands_of(scene.pixels), scene.membership], scale, origin)
    totals.sums["entries"] = count_entries(surrounded, count)
    return totals


def _sample(scenes: list[Scene]) -> list[Scene]:
    shape = scenes[0].labels.shape
    windows = list(itertools.product(*(spans(length, BLOCK_SIDE[len(shape)]) for length in shape)))
    blocks = [scene.block(window) for scene in scenes for window in windows]
    return sample_blocks(blocks, lambda block: block, sum(int(scene.inside.sum()) for scene in scenes))


def find_objects(
    image: Image,
    labels: NDArray[Any],
    label: int,
    certainty: NDArray[np.float32],
    min_size: MinSize = None,
    by_contrast: bool = False,
    evened: NDArray[Any] | None = None,
) -> Objects:
    """Split the class `label`. Objects reach through the slices of a volume, but not through time.

    `certainty` is each pixel's membership of its own label. With `by_contrast`, which suits a picture of
    objects on one background, those too faint for the class are found as well. `evened` is the pixels
    without their shading, in which objects are then sought; the means are of the image's own.
    """
    known = scale_of(image)
    scale = known or pixel_scale(dimensions_of(image))
    shape = (-1, *image.volumes[0].shape)
    pixels = (image.pixels if evened is None else evened).reshape(*shape, image.bands)
    scenes = [
        Scene(values, own, label, sure, relative_steps(scale))
        for values, own, sure in zip(pixels, labels.reshape(shape), certainty.reshape(shape), strict=True)
    ]
    splitter = Splitter.measured(_sample(scenes), by_contrast)
    least = least_size(splitter, min_size)
    numbers, totals, count, dropped = np.zeros((len(scenes), *shape[1:]), np.uint32), [], 0, 0
    for scene, volume, out in zip(scenes, image.volumes, numbers, strict=True):
        found = splitter.split(scene)
        is_kept = np.bincount(found.ravel())[1:] >= least
        renumbered, kept = renumbering(is_kept)[found], int(is_kept.sum())
        measured = replace(scene, pixels=volume.pixels)
        totals.append(object_totals(measured, np.pad(renumbered, 1), kept, scale))
        np.add(renumbered, count, out=out, where=renumbered > 0)
        count += kept
        dropped += len(is_kept) - kept
    sizes = np.concatenate([part.sums["size"] for part in totals])
    numbers = numbers.reshape(labels.shape).astype(number_type(count), copy=False)
    return Objects(label, least, dropped, sizes, known, splitter.notes, numbers, image, totals)
