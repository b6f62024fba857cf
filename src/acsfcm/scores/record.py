"""Compare one prediction with its truths, and keep only what the scores need."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_CLASSES, AcsfcmError
from acsfcm.io.masks.encoding import Mask
from acsfcm.io.masks.stored import check_same_grid
from acsfcm.scores.classes import ClassSums, class_sums, match_labels
from acsfcm.scores.options import ScoringOptions
from acsfcm.scores.overlap import Cells, ObjectCounts, RegionSums, count_objects, overlap, region_sums

Named = list[tuple[int, int]]


@dataclass(frozen=True)
class Record:
    """One image's part in the scores: plain numbers, and no pixels."""

    name: str
    pixels: int
    people: int
    regions: RegionSums
    classes: ClassSums
    boundary: list[int] | None
    """Predicted boundary pixels that are right, all predicted, true ones found, all true."""
    overlaps: list[Cells]
    """One table a person, where labels wait to be matched for the whole set."""
    unlabelled: list[int]
    named: Named = field(default_factory=list)
    """The labels that were matched by name, each with its class."""
    objects: ObjectCounts | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Record":
        parts: dict[str, Any] = {
            "regions": RegionSums(**data["regions"]),
            "classes": ClassSums(**data["classes"]),
            "named": list(map(tuple, data.get("named", ()))),
            "objects": data.get("objects") and ObjectCounts(**data["objects"]),
        }
        return cls(**data | parts)


class Comparison:
    """Gives the same parts as a `Record`, but works each out only when it is asked for."""

    def __init__(
        self,
        name: str,
        predicted: Mask,
        truths: Sequence[Mask],
        by_name: Mapping[int, int],
        options: ScoringOptions,
    ) -> None:
        predicted = predicted.in_order_of(truths[0].grid)
        truths = [truth.in_order_of(predicted.grid) for truth in truths]
        for truth in truths:
            check_same_grid(predicted.grid, predicted.source, truth.grid, truth.source)
        self.named: Named = list(by_name.items())
        self.name, self.predicted, self.truths, self._options = name, predicted, truths, options
        self.pixels, self.people = predicted.labels.size, len(truths)
        self.tables = [overlap(predicted.labels, truth.labels, truth.void) for truth in truths]
        for table, truth in zip(self.tables, truths, strict=True):
            if not table.total:
                raise AcsfcmError(f"{truth.source}: every pixel is ignored, so there is nothing to score")
        # Taken at its number, a void label predicts no class.
        void = truths[0].void if options.match == "none" else frozenset()
        self.unlabelled = sorted(predicted.void | (void - by_name.keys()))

    @cached_property
    def regions(self) -> RegionSums:
        return region_sums(self.tables, left_out=self.predicted.void)

    @cached_property
    def matches(self) -> list[dict[int, int]]:
        by_name = dict(self.named)
        return [match_labels(table, self._options.match, self.unlabelled, by_name) for table in self.tables]

    @cached_property
    def classes(self) -> ClassSums:
        return class_sums(self.tables, self.matches, 0 if self._options.instances else MAX_CLASSES)

    @cached_property
    def objects(self) -> ObjectCounts | None:
        if not self._options.instances:
            return None
        return count_objects(self.tables, self.predicted.labels, self.predicted.void)

    def void(self) -> NDArray[np.bool_]:
        """The pixels that any person's truth ignores."""
        void = np.zeros(self.predicted.labels.shape, bool)
        for truth in self.truths:
            for label in truth.void:
                void |= truth.labels == label
        return void

    @cached_property
    def boundary(self) -> list[int] | None:
        if not self._options.boundaries:
            return None
        from acsfcm.scores.boundaries import boundary_counts

        return boundary_counts(self.predicted.labels, [truth.labels for truth in self.truths], self.void())

    def record(self) -> Record:
        overlaps = [table.cells() for table in self.tables] if self._options.matches_once else []
        return Record(
            self.name,
            self.pixels,
            self.people,
            self.regions,
            self.classes,
            self.boundary,
            overlaps,
            self.unlabelled,
            self.named,
            self.objects,
        )
