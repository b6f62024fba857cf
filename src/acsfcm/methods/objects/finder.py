"""Find, count and measure the separate objects of one class, a block at a time.

Each block is split together with a halo. Two pieces on either side of a seam are one object if both blocks
say so. Blocks wait in a store, which for a streamed image is on disk.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from acsfcm.core.errors import UsageError
from acsfcm.core.settings import Settings
from acsfcm.core.units import METRES, parse_diameter
from acsfcm.core.windows import Window, blocks, origin_of, shape_of, thinned, whole_window, within
from acsfcm.features.filter_bank import FilterBank
from acsfcm.io.tiles import Tile, TileSource, TileTask
from acsfcm.measure.connected import components, number_type, renumbering
from acsfcm.measure.properties import Table, Totals, bands_of, count_entries, object_columns, stacked
from acsfcm.measure.scale import Scale, pixel_scale
from acsfcm.measure.skeleton import skeleton_sums
from acsfcm.methods.objects.splitting import ClassRole, Scene, Splitter
from acsfcm.methods.result import Segmentation

_SAMPLED_SIDE = {2: 1024, 3: 128}  # of the blocks on which the typical object is measured, by dimensions
_SAMPLED_BLOCKS = 3
_HALO_WIDTHS, _WIDEST_HALO = 4, 512
_SIDE_STEP, _SIDE_HALOS = 1024, 8
_PLAIN_HALO, _SPECK = 64, 10  # in pixels, where no typical object is measured
_WORKING_BYTES = 100  # for each pixel of a block and its halo
_CRISP = 0.99  # a mean membership; noise that is cut in two has about 0.87
_BLANK = "No objects stand out from the background. If there are some, give their --diameter."

Labels = Callable[[Tile], tuple[NDArray[Any], NDArray[np.float32], NDArray[Any] | None]]
"""Gives the labels in a tile's window, the memberships of those, and the labels before any correction."""
Store = MutableMapping[Any, Any]
Seam = tuple[int, int, tuple[int, ...]]
"""The page or volume, the axis that crosses it, and where it starts."""


@dataclass(frozen=True)
class ObjectRequest:
    names: dict[int, str]
    """Of the labels that are split, in the order asked for; "" for one that has none."""
    pixels: int
    """How many have those labels."""
    settings: Settings
    role: ClassRole
    diameter: float | None
    """Of the typical object, in the shortest side of a pixel, unless it is to be estimated."""
    scale: Scale | None
    given: NDArray[Any] | None = None
    """(parts, *shape): each pixel's object, from 1, where something else has told them apart already."""

    @classmethod
    def of(cls, result: Segmentation, pixels: int) -> "ObjectRequest":
        findings, model = result.findings, result.model
        names = {label: findings.names.get(label, "") for label in findings.object_labels()}
        role = ClassRole.OUTLINES
        if findings.has_plain_background and len(names) == 1:
            role = ClassRole.HINTS
        elif model and model.classifier.diameter and list(names) == [2]:  # numbered masks taught it
            role = ClassRole.CHOOSES
        return cls(names, pixels, findings.settings, role, _diameter(result), result.scale)


def _diameter(result: Segmentation) -> float | None:
    """As the user gave it, or else as numbered masks taught it."""
    given, model, scale = result.findings.settings.diameter, result.model, result.scale
    metres = scale and min(scale.steps) * METRES[scale.length_unit]
    if given is not None:
        width, unit = parse_diameter(given)
        if unit and not metres:
            raise UsageError(f"--diameter {given} needs the pixels' size: give --pixel-size.")
        return width * METRES[unit] / metres if unit and metres else width
    if not (model and (taught := model.classifier.diameter)):
        return None
    if isinstance(model.features, FilterBank) and model.features.pixel_size and metres:
        taught *= model.features.pixel_size / metres
    return taught if 2 <= taught <= max(result.shape) else None


class _Block(NamedTuple):
    """What stays in memory of a block. Its arrays have a value for each piece of an object."""

    part: int
    window: Window
    pixels: NDArray[np.int64]
    sizes: NDArray[np.float64]
    firsts: NDArray[np.int64]
    """The flat index of the first pixel, in the whole image."""
    votes: NDArray[np.int64]
    """(labels, pieces): the pixels that have each of the labels."""
    specks: int


@dataclass(frozen=True, eq=False)
class Objects:
    """Objects are numbered from 1, in the reading order of their first pixels."""

    names: dict[int, str]
    """Of the labels that were split."""
    labels: NDArray[Any] = field(repr=False)
    """Each object's: the one of those that most of its pixels have."""
    min_size: int
    """In pixels."""
    dropped: int
    """How many were smaller than that, or larger than `max_size`."""
    sizes: NDArray[Any] = field(repr=False)
    """Each object's, in the scale's unit or else in pixels."""
    scale: Scale | None
    notes: tuple[str, ...]
    numbers: NDArray[Any] = field(repr=False)
    """Each pixel's object, or 0. Shaped like the labels."""
    blocks: "JoinedBlocks" = field(repr=False)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def label(self) -> int:
        """The first class that was split."""
        return next(iter(self.names))

    @property
    def counts(self) -> dict[int, int]:
        return {label: int(np.count_nonzero(self.labels == label)) for label in self.names}

    def summary(self) -> dict[str, Any]:
        median = float(f"{np.median(self.sizes):.7g}") if self.count else None
        return {
            "label": self.label,
            "count": self.count,
            "counts": {str(label): count for label, count in self.counts.items()},
            "min_size": self.min_size,
            "dropped": self.dropped,
            "median_size" if self.scale else "median_pixels": median,
        }

    @cached_property
    def table(self) -> Table:
        """A column for each measurement, with a row for each object. `pandas.DataFrame` takes it."""
        blocks, by_part = self.blocks, defaultdict(list)
        for part, numbers, totals in blocks.totals():
            by_part[part].append((numbers, object_columns(totals, blocks.like, self.scale, blocks.shape)))
        tables = []
        for numbers, parts in (zip(*finished, strict=True) for finished in by_part.values()):
            order = np.argsort(np.concatenate(numbers))
            tables.append({name: np.concatenate([each[name] for each in parts])[order] for name in parts[0]})
        names = np.array([self.names[label] for label in self.labels.tolist()], object)
        own = {"object": np.arange(self.count) + 1, "label": self.labels, "name": names}
        return own | stacked(tables, blocks.like)


def _seams(surrounded: NDArray[Any], part: int, window: Window) -> dict[Seam, NDArray[Any]]:
    """Along each side of a block, the pieces that go on beyond it. `surrounded` has a rim of one pixel."""
    seams, origin = {}, origin_of(window)
    for axis, span in enumerate(window):
        lines = np.moveaxis(surrounded, axis, 0)[:, *[slice(1, -1)] * (len(window) - 1)]
        for start, own, beyond in (span.start, lines[1], lines[0]), (span.stop, lines[-2], lines[-1]):
            seams[part, axis, (*origin[:axis], start, *origin[axis + 1 :])] = (own * (own == beyond)).ravel()
    return seams


class JoinedBlocks:
    """The blocks of an image, with their pieces joined into objects whose pixels number within `allowed`."""

    def __init__(
        self, source: TileSource, side: int, blocks: list[_Block], store: Store, allowed: tuple[int, float]
    ) -> None:
        self.side = side
        self.like, self.shape, self._blocks, self._store = source.like, source.frame.shape, blocks, store
        counts = [len(block.pixels) for block in blocks]
        starts = np.cumsum([0, *counts])
        groups, count = components(int(starts[-1]), *self._links(starts))
        pixels, sizes, firsts, votes = (
            np.concatenate(column, axis=-1) for column in zip(*(block[2:6] for block in blocks), strict=True)
        )
        pixels = np.bincount(groups, pixels, count)
        kept = np.flatnonzero((pixels >= allowed[0]) & (pixels <= allowed[1]))
        first = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(first, groups, firsts)
        numbers = np.zeros(count, number_type(len(kept)))
        numbers[kept[np.argsort(first[kept])]] = np.arange(1, len(kept) + 1)
        self._numbers = np.split(numbers[groups], starts[1:-1])
        """For each block, the object of each of its pieces."""
        self._last_block = np.zeros(len(kept) + 1, np.intp)
        np.maximum.at(self._last_block, numbers[groups], np.repeat(np.arange(len(blocks)), counts))
        self._last_block[0] = -1
        self.sizes = np.bincount(numbers[groups], sizes, len(kept) + 1)[1:]
        self.winners = np.argmax([np.bincount(numbers[groups], own, len(kept) + 1)[1:] for own in votes], 0)
        """For each object, the position of its label among those that were split."""
        self.dropped = count - len(kept) + sum(block.specks for block in blocks)

    def _stored(self, block: _Block, name: str) -> Any:
        return self._store[block.part, origin_of(block.window), name]

    def _links(self, starts: NDArray[np.int64]) -> NDArray[np.int64]:
        """(2, links): pieces that meet across a seam."""
        waiting: dict[Seam, NDArray[Any]] = {}
        links = [np.empty((2, 0), np.int64)]
        for block, start in zip(self._blocks, starts, strict=False):
            for seam, pieces in self._stored(block, "seams").items():
                own = np.where(pieces > 0, pieces + (start - 1), -1)
                if seam in waiting:
                    pairs = np.array([own, waiting.pop(seam)])
                    links.append(np.unique(pairs[:, pairs.min(axis=0) >= 0], axis=1))
                elif pieces.any():
                    waiting[seam] = own
        return np.hstack(links)

    def numbers(self) -> Iterator[tuple[int, Window, NDArray[Any]]]:
        """Each block's page or volume, its window, and its pixels' objects, in reading order."""
        for block, numbers in zip(self._blocks, self._numbers, strict=True):
            yield block.part, block.window, np.insert(numbers, 0, 0)[self._stored(block, "pieces")]

    def painted(self, step: int) -> NDArray[Any]:
        """The objects at every `step`th pixel along each axis, with the pages of all parts in a row."""
        shape = shape_of(thinned(whole_window(self.shape), step)[1])
        painted = np.empty((self._blocks[-1].part + 1, *shape), number_type(len(self.sizes)))
        for part, window, numbers in self.numbers():
            taken, place = thinned(window, step)
            painted[part][place] = numbers[taken]
        return painted.reshape(-1, *shape[-2:]) if self.like.is_stack else painted[0]

    def totals(self) -> Iterator[tuple[int, NDArray[Any], Totals]]:
        """For each block: its part, and the numbers and totals of the objects that end in it."""

        def of_objects(is_chosen: NDArray[np.bool_]) -> tuple[NDArray[Any], Totals]:
            own = np.unique(numbers[is_chosen])
            return own, totals.regrouped((np.searchsorted(own, numbers) + 1) * is_chosen, len(own))

        waiting, carried = np.empty(0, np.int64), list[Totals]()
        for index, block in enumerate(self._blocks):
            totals = Totals.joined([*carried, self._stored(block, "totals")])
            numbers = np.append(waiting, self._numbers[index])
            yield block.part, *of_objects(self._last_block[numbers] == index)
            waiting, *carried = of_objects(self._last_block[numbers] > index)

    def polygons(self) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """For each block of a picture, the numbers and outlines of the objects that end in it."""
        import shapely

        from acsfcm.measure.outlines import trace_outlines

        waiting = defaultdict(list)
        for index, (_, window, numbers) in enumerate(self.numbers()):
            outlines = trace_outlines(numbers)
            outlines.points[:] += origin_of(window)[::-1]
            for number, polygon in zip(outlines.labels.tolist(), outlines.polygons(), strict=True):
                waiting[number].append(polygon)
            ended = np.flatnonzero(self._last_block == index)
            pieces = map(waiting.pop, ended.tolist())
            yield ended, np.array([shapely.union_all(own) if own[1:] else own[0] for own in pieces], object)


def find_objects(
    source: TileSource,
    labels_of: Labels,
    request: ObjectRequest,
    label_halo: int = 0,
    store: Store | None = None,
    step: int = 1,
) -> Objects:
    """Split classes into objects, which reach through the slices of a volume but not through time.

    Objects are sought in the pixels without their shading, and measured in the image's own. `labels_of`
    needs tiles with `label_halo`. The result's `numbers` hold every `step`th pixel.
    """
    shape, kept = source.frame.shape, {} if store is None else store
    scale = request.scale or pixel_scale(len(shape))
    steps = tuple(length / min(scale.steps) for length in scale.steps)

    def scene_of(tile: Tile) -> Scene:
        return Scene(tile.core.classified, origin_of(tile.window), tuple(request.names), *labels_of(tile))

    def numbers_of(scene: Scene, tile: Tile) -> NDArray[Any]:
        if request.given is not None:
            return request.given[tile.part][tile.window]
        return splitter.split(scene, threads) if splitter else connected_components(scene.inside)

    def split(window: Window, tile: Tile) -> _Block:
        scene, inner = scene_of(tile), within(window, tile.window)
        padded = np.pad(numbers_of(scene, tile), 1)
        surrounded = padded[tuple(slice(span.start, span.stop + 2) for span in inner)]
        middle = (slice(1, -1),) * len(shape)
        pixels = np.bincount(surrounded[middle].ravel(), minlength=padded.max() + 1)[1:]
        on_seams = np.concatenate([*_seams(surrounded, tile.part, window).values()])
        is_kept = np.isin(np.arange(len(pixels)) + 1, on_seams) | (pixels >= max(min_size, 1))
        kept_as, count = renumbering(is_kept), int(is_kept.sum())
        surrounded = kept_as[surrounded]
        planes = [*bands_of(tile.core.picture.pixels[inner]), scene.membership[inner]]
        totals = Totals.of(surrounded[middle], count, planes, scale, origin_of(window))
        totals.sums["entries"] = count_entries(surrounded, count)
        totals.sums.update(skeleton_sums(kept_as[padded[middle]], count, inner))
        voters = (surrounded[middle][scene.labels[inner] == label] for label in scene.wanted)
        votes = [np.bincount(numbers, minlength=count + 1)[1:] for numbers in voters]
        stored = {
            "pieces": surrounded[middle],
            "seams": _seams(surrounded, tile.part, window),
            "totals": totals,
        }
        kept.update({(tile.part, origin_of(window), name): value for name, value in stored.items()})
        firsts = np.ravel_multi_index(tuple(totals.first_pixels), shape) + tile.part * math.prod(shape)
        specks = int(np.count_nonzero(pixels)) - count
        return _Block(tile.part, window, totals.pixels, totals.sums["size"], firsts, np.array(votes), specks)

    splitter, settings, diameter = None, request.settings, request.diameter
    if diameter and not 2 <= diameter <= max(shape):
        raise UsageError(
            f"--diameter is {diameter:.3g} pixels, and must be from 2 to the image's {max(shape)}."
        )
    min_size, halo = _SPECK if request.given is None else 1, _PLAIN_HALO
    if request.given is None and settings.split != "none":
        scenes = _sampled_scenes(source, scene_of, label_halo, request)
        splitter = Splitter.measured(scenes, steps, request.role, diameter, source.threads)
        min_size, halo = splitter.min_size, min(math.ceil(_HALO_WIDTHS * splitter.width) + 16, _WIDEST_HALO)
    min_size = settings.min_size if isinstance(settings.min_size, int) else min_size
    allowed = max(min_size, 1), settings.max_size or math.inf
    side = max(round(_SIDE_HALOS * halo / _SIDE_STEP), 1) * _SIDE_STEP
    if request.given is not None:  # a given object's parts need not touch, so no seam could join them
        side = max(shape)
    tasks = [
        TileTask(part, source.with_halo(window, halo), partial(split, window))
        for part in range(source.parts)
        for window in blocks(shape, (side, side) if len(shape) == 2 else shape)
    ]
    threads = source.threads if len(tasks) == 1 else 1
    joined = JoinedBlocks(source, side, source.run(tasks, label_halo, _WORKING_BYTES), kept, allowed)
    is_blank = bool(splitter and not len(joined.sizes))
    if is_blank and request.role is ClassRole.HINTS:
        # A crisp class with nothing in it is no ground, but a thing too large for the network to see.
        certainties = np.concatenate([scene.certainty[scene.inside] for scene in scenes])
        if certainties.sum() > _CRISP * len(certainties):
            request = replace(request, role=ClassRole.OUTLINES)
            return find_objects(source, labels_of, request, label_halo, kept, step)
    labels = np.array(list(request.names))[joined.winners]
    found = joined.dropped, joined.sizes, request.scale, (_BLANK,) if is_blank else ()
    return Objects(request.names, labels, min_size, *found, joined.painted(step), joined)


def _sampled_scenes(
    source: TileSource, scene_of: Callable[[Tile], Scene], halo: int, request: ObjectRequest
) -> list[Scene]:
    """A few scattered blocks that have their share of the class."""
    shape = source.frame.shape
    windows = blocks(shape, [_SAMPLED_SIDE[len(shape)]] * len(shape))
    tasks = [TileTask(part, window, scene_of) for part in range(source.parts) for window in windows]
    scenes = (
        source.run([tasks[index]], halo)[0] for index in np.random.default_rng(0).permutation(len(tasks))
    )
    rich = (scene for scene in scenes if np.count_nonzero(scene.inside) >= request.pixels / len(tasks) / 2)
    return list(itertools.islice(rich, _SAMPLED_BLOCKS))
