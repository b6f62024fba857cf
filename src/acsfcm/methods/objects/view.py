"""Show a picture to the counting network at the scale of its objects, which the network itself estimates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.grids import resampled_along
from acsfcm.core.windows import blocks, spans
from acsfcm.networks.objects import CELL, STRIDE, WIDTH, Exposure, Field, peak_of, predict, spaced_out

_NARROWEST, _MOST_ENLARGED = 12, 2  # narrower objects are enlarged, at a cost in time
_BATCH_PIXELS = 1 << 20
_CROP, _CROPS = 96, 5  # at each level
_FILLER = 0.05  # of the vote of an object that fills the picture
_TWO_TONED = 0.82  # of the variance; halving an even slope explains 0.75
_CONFIDENCE = 4  # the power of a sighting's probability, so that many doubtful ones count for little


@dataclass(frozen=True)
class NetworkGrid:
    """The network's square pixels over a block. They lie alike in every block, so neighbours agree."""

    origin: tuple[int, ...]
    shape: tuple[int, ...]
    cells: tuple[float, ...]
    """The sides of one, in the picture's pixels."""

    def _centres(self, axis: int) -> NDArray[np.float64]:
        first, cell = self.origin[axis], self.cells[axis]
        start, stop = math.floor(first / cell / STRIDE), math.ceil((first + self.shape[axis]) / cell / STRIDE)
        return (np.arange(start * STRIDE, stop * STRIDE) + 0.5) * cell - 0.5 - first

    def taken(self, planes: Iterable[Field]) -> Field:
        for axis, cell in enumerate(self.cells, start=-len(self.cells)):
            planes = resampled_along(axis, planes, self._centres(axis), max(cell, 1))
        return np.array(planes)

    def returned(self, planes: Iterable[Field]) -> list[Field]:
        """At the picture's own pixels. The first axis comes last, which leaves them in reading order."""
        for axis, cell in reversed(list(enumerate(self.cells))):
            places = (np.arange(self.shape[axis]) - self._centres(axis)[0]) / cell
            planes = resampled_along(axis, planes, places, max(1 / cell, 1))
        return list(planes)


def zoom_for(width: float) -> float:
    """The side of the network's pixel, in the picture's."""
    return max(width / WIDTH, min(width / _NARROWEST, 1), 1 / _MOST_ENLARGED)


def pixel_predictions(planes: Field, exposure: Exposure, threads: int | None) -> Field:
    """The first three fields of a `Prediction`. A volume's are the mean of its slices' along each axis."""
    if planes.ndim == 3:
        return np.concatenate(predict(exposure.inputs(planes[:-1], planes[-1])[None], threads)[:3])
    total = np.zeros((3, *planes.shape[1:]), np.float32)
    for axis in (1, 2, 3):
        slices, sums = np.moveaxis(planes, axis, 1), np.moveaxis(total, axis, 1)
        for some in spans(slices.shape[1], _BATCH_PIXELS // slices[0, 0].size + 1):
            inputs = exposure.inputs(slices[:-1, some], slices[-1, some])
            sums[:, some] += predict(inputs.swapaxes(0, 1), threads)[:3]
    return total / np.float32(3)


class Level(NamedTuple):
    """Of a pyramid."""

    parts: list[Field]
    """Each is (planes, slices, rows, columns), and its last plane is the guide."""
    exposure: Exposure


def pyramid(parts: list[NDArray[Any]]) -> list[Level]:
    """Halved until an object would fill them."""
    levels, peak = [], peak_of(np.hstack([planes[0].ravel() for planes in parts]))
    while parts:
        values = np.hstack([spaced_out(planes[:-1].reshape(len(planes) - 1, -1)) for planes in parts])
        levels.append(Level(parts, Exposure.measured(values, peak)))
        rows = [own[..., :-1:2, :] + own[..., 1::2, :] for own in parts if min(own.shape[2:]) >= WIDTH]
        parts = [(own[..., :-1:2] + own[..., 1::2]) / 4 for own in rows]
    return levels


def _sightings(level: Level, threads: int | None) -> tuple[Field, Field]:
    """The widths seen in a level, as octaves above `WIDTH`, and the area that each stands for.

    The network sees a few crops, from the busiest to the emptiest, and each stands for those like it.
    """
    crops = [own[:, *at][:, 0] for own in level.parts for at in blocks(own.shape[1:], (1, _CROP, _CROP))]
    crops.sort(key=lambda crop: -crop[0, ::3, ::3].var() * crop.size)
    ranks = np.unique(np.geomspace(1, len(crops) + 1, _CROPS + 1).round().astype(int)) - 1
    chosen = [crops[rank] for rank in (ranks[:-1] + ranks[1:] - 1) // 2]
    padded = np.stack(
        [np.pad(own, [(0, 0), *((0, _CROP - side) for side in own.shape[1:])], "edge") for own in chosen], 1
    )
    found = predict(level.exposure.inputs(padded[:-1], padded[-1]).swapaxes(0, 1), threads)
    areas = np.zeros_like(found.presence)
    for area, crop, count in zip(areas, chosen, np.diff(ranks), strict=True):
        area[: -(-crop.shape[1] // CELL), : -(-crop.shape[2] // CELL)] = count
    return found.octaves.ravel(), (areas * found.presence**_CONFIDENCE).ravel()


def _is_two_toned(levels: Sequence[Level]) -> bool:
    """Whether the picture, with its noise averaged away, has a light and a dark part and not just a slope."""
    signal = np.sort(spaced_out(levels[max(len(levels) - 4, 0)].parts[0][0].ravel()).astype(np.float64))
    below, sums = np.arange(1, len(signal)), np.cumsum(signal - signal.mean())[:-1]
    between = np.square(sums) / (below * (len(signal) - below))  # the variance between two classes (Otsu)
    return bool(between.max(initial=0) > _TWO_TONED * signal.var())


def typical_width(levels: Sequence[Level], threads: int | None) -> float:
    """The width with the most votes, or `WIDTH` where nothing is seen.

    An object's vote grows as its width, so that neither specks nor a few giants decide. One that fills the
    picture, such as a dish, wins only if it holds nothing, and a vignette never.
    """
    seen: list[NDArray[Any]] = [np.zeros(1)]
    votes, side = [np.full(1, 0.01)], max(min(part.shape[2:]) for part in levels[0].parts)
    filler = _FILLER * _is_two_toned(levels)
    for index, level in enumerate(levels):
        octaves, areas = _sightings(level, threads)
        # Each level answers for the widths near `WIDTH`, and the first for all below it too.
        share = (1 - np.abs(octaves if index else octaves.clip(0))).clip(0)
        seen.append(index + octaves)
        counts, widths = areas * share / 4 ** octaves.clip(-1), WIDTH * 2 ** seen[-1]
        votes.append(counts * widths * np.where(widths > 0.7 * side, filler, 1))
    every, candidates = np.concatenate(seen), np.arange(-2, len(levels), 0.25)
    support = np.exp(-2 * np.square(every - candidates[:, None])) * np.concatenate(votes)
    return WIDTH * 2 ** float(np.average(every, weights=support[support.sum(axis=1).argmax()]))
