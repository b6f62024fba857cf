"""What every vector format is written from: a shape for each label, or for each object."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from acsfcm.errors import UsageError
from acsfcm.measure.holes import open_holes
from acsfcm.measure.outlines import trace_for_painting, trace_outlines
from acsfcm.methods.result import Segmentation

_UNNAMED = {"classes": "class", "regions": "region", "subject": "label"}


def label_name(result: Segmentation, label: int) -> str:
    return result.findings.names.get(label) or f"{_UNNAMED[result.findings.kind]}_{label}"


def class_names(result: Segmentation) -> dict[int, str]:
    """The labels that are exported: the class that was split into objects, or all but a background."""
    if result.objects:
        return {result.objects.label: label_name(result, result.objects.label)}
    names = {label: label_name(result, label) for label in range(1, result.count + 1)}
    return {label: name for label, name in names.items() if name.strip(" _").lower() != "background"}


@dataclass(frozen=True)
class Shapes:
    numbers: NDArray[Any]
    """Each pixel's shape, which is its label or its object; 0 for none."""
    names: dict[int, str]
    """By label."""
    object_label: int | None

    @classmethod
    def of(cls, result: Segmentation) -> "Shapes":
        if len(result.pages) > 1:
            raise UsageError("Outlines are for single pictures. Save a stack's mask or table instead.")
        names = class_names(result)
        if result.objects:
            return cls(result.objects.numbers, names, result.objects.label)
        return cls(result.labels * np.isin(result.labels, list(names)), names, None)

    def label_of(self, number: int) -> int:
        return self.object_label or number

    def geometries(self) -> tuple[list[int], NDArray[Any]]:
        """The shapes' numbers, and a Polygon for each object or a MultiPolygon for each label."""
        outlines = trace_outlines(self.numbers)
        polygons, owners = outlines.polygons(), outlines.labels
        order = np.argsort(owners, kind="stable")
        numbers, places = np.unique(owners[order], return_inverse=True)
        if self.object_label or not len(numbers):
            return numbers.tolist(), polygons[order]
        return numbers.tolist(), shapely.multipolygons(polygons[order], indices=places)

    def simple_polygons(self, for_painting: bool) -> dict[int, list[NDArray[np.float64]]]:
        """Each shape as arrays of (x, y), for formats that have no holes."""
        outlines = trace_for_painting(self.numbers) if for_painting else trace_outlines(self.numbers)
        parts, origins = open_holes(outlines, self.numbers)
        points, ends = shapely.get_coordinates(parts), np.cumsum(shapely.get_num_coordinates(parts))
        found: dict[int, list[NDArray[np.float64]]] = {}
        for number, ring in zip(outlines.labels[origins].tolist(), np.split(points, ends), strict=False):
            found.setdefault(number, []).append(ring[:-1])
        return dict(sorted(found.items()))
