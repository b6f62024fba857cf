"""What every vector format is written from: a shape for each label, connected part or object."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import orjson
import shapely
from numpy.typing import NDArray

from acsfcm.core.errors import UsageError
from acsfcm.measure.connected import Runs, renumbering
from acsfcm.measure.outlines import open_holes, trace_for_painting, trace_outlines
from acsfcm.methods.result import Segmentation

_UNNAMED = {"classes": "class", "regions": "region", "subject": "label"}
_SPECK_PIXELS = 16  # YOLO learns from masks in cells of 4 by 4 pixels
_SPECK_SHARE = 1e-5  # of a large picture, which a trainer shrinks


def label_name(result: Segmentation, label: int) -> str:
    return result.findings.names.get(label) or f"{_UNNAMED[result.findings.kind]}_{label}"


def class_names(result: Segmentation) -> dict[int, str]:
    """The labels that are exported: those that were split into objects, or all but a background."""
    if result.objects:
        return {label: name or label_name(result, label) for label, name in result.objects.names.items()}
    names = {label: label_name(result, label) for label in range(1, result.count + 1)}
    if result.findings.kind == "regions":  # each was named on purpose
        return names
    return {label: name for label, name in names.items() if name.strip(" _").lower() != "background"}


def _fill_holes(runs: Runs, min_size: int) -> int:
    """Fill, in place, the gaps of fewer pixels that lie within one shape. Returns their count."""
    numbers, neighbours = runs.values, runs.neighbours()
    gap, count = runs.components(neighbours)
    first, second = neighbours
    shores = np.flatnonzero((numbers[first] == 0) != (numbers[second] == 0))
    first, second = first[shores], second[shores]
    gaps, around = gap[np.where(numbers[first], second, first)], numbers[first] + numbers[second]
    fills, stops = np.zeros(count, numbers.dtype), runs.starts + runs.lengths
    fills[gaps] = around
    fills[gaps[fills[gaps] != around]] = 0
    fills[np.bincount(gap, runs.lengths) >= min_size] = 0
    is_at_side = (runs.starts % runs.width == 0) | (stops % runs.width == 0)
    fills[gap[is_at_side | (stops <= runs.width) | (stops > stops[-1] - runs.width)]] = 0
    numbers += fills[gap]
    return int(np.count_nonzero(fills))


@dataclass(frozen=True)
class Shapes:
    runs: Runs
    """Of each pixel's shape; 0 for none."""
    labels: NDArray[Any]
    """By shape."""
    names: dict[int, str]
    """By label."""
    are_objects: bool
    dropped: dict[str, int]
    """How many `specks` were left out, and how many `pinholes` filled."""

    @classmethod
    def of(cls, result: Segmentation) -> "Shapes":
        """A shape for each label or object, with every pixel unless `min_size` is given."""
        min_size = result.findings.settings.min_size
        parts = cls._of_parts(result, min_size if isinstance(min_size, int) and not result.objects else 0)
        if result.objects:
            return parts
        runs = replace(parts.runs, values=parts.labels[parts.runs.values])
        return replace(parts, runs=runs, labels=np.arange(result.count + 1))

    @classmethod
    def for_training(cls, result: Segmentation) -> "Shapes":
        """A shape for each object, or else each 8-connected part of a label, without specks and pinholes."""
        if result not in _FOR_TRAINING:
            min_size = result.findings.settings.min_size
            if not isinstance(min_size, int):
                min_size = max(_SPECK_PIXELS, round(_SPECK_SHARE * result.labels.size))
            _FOR_TRAINING[result] = cls._of_parts(result, min_size)
        return _FOR_TRAINING[result]

    @classmethod
    def _of_parts(cls, result: Segmentation, min_size: int) -> "Shapes":
        if len(result.pages) > 1:
            raise UsageError("Outlines are for single pictures. Save a stack's mask or table instead.")
        names, objects = class_names(result), result.objects
        if objects:  # their specks are dropped already
            runs, labels, specks = Runs.of(objects.numbers), np.append(0, objects.labels), 0
        else:
            runs = Runs.of(result.labels)
            part, count = runs.components(runs.neighbours(corners=True))
            labels = runs.component_values(part, count)
            is_wanted, is_large = np.isin(labels, list(names)), np.bincount(part, runs.lengths) >= min_size
            runs = replace(runs, values=renumbering(is_wanted & is_large)[1:][part])
            labels, specks = np.insert(labels[is_wanted & is_large], 0, 0), int((is_wanted & ~is_large).sum())
        dropped = {"specks": specks, "pinholes": _fill_holes(runs, min_size) if min_size else 0}
        return cls(runs, labels, names, bool(objects), dropped)

    @cached_property
    def numbers(self) -> NDArray[Any]:
        return self.runs.painted()

    @property
    def pixels(self) -> list[int]:
        """By shape."""
        return np.bincount(self.runs.values, self.runs.lengths).astype(np.int64).tolist()

    def label_of(self, number: int) -> int:
        return int(self.labels[number])

    def geometries(self) -> tuple[list[int], NDArray[Any]]:
        """The shapes' numbers, and a MultiPolygon for each."""
        outlines = trace_outlines(self.numbers)
        polygons, owners = outlines.polygons(), outlines.labels
        order = np.argsort(owners, kind="stable")
        numbers, places = np.unique(owners[order], return_inverse=True)
        if not len(numbers):
            return numbers.tolist(), polygons[order]
        return numbers.tolist(), shapely.multipolygons(polygons[order], indices=places)

    def simple_polygons(self, for_painting: bool) -> dict[int, list[NDArray[np.float64]]]:
        """Each shape as arrays of (x, y), for formats that have no holes."""
        outlines = trace_for_painting(self.numbers) if for_painting else trace_outlines(self.numbers)
        parts, origins = open_holes(outlines)
        found: dict[int, list[NDArray[np.float64]]] = {}
        for number, ring in zip(outlines.labels[origins].tolist(), parts, strict=True):
            found.setdefault(number, []).append(ring)
        return dict(sorted(found.items()))


_FOR_TRAINING: WeakKeyDictionary[Segmentation, Shapes] = WeakKeyDictionary()


def json_text(data: Any) -> str:
    """It may hold arrays. Millions of coordinates take the standard library ten times as long."""
    return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode()
