"""The scores of one image, or of many together."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_CLASSES
from acsfcm.core.text import some_of
from acsfcm.io.masks.encoding import Encoding
from acsfcm.scores.classes import NO_CLASS, Confusion
from acsfcm.scores.options import ScoringOptions
from acsfcm.scores.overlap import ObjectCounts, Overlap
from acsfcm.scores.record import Comparison, Record

SCORES = (
    *("pri", "vi", "covering", "boundary_precision", "boundary_recall", "boundary_f"),
    *("mean_iou", "dice", "accuracy", "ari", "ignored"),
)
OBJECT_SCORES = ("object_f1", "count_error", "true_objects", "predicted_objects")
_MOST_CLASSES_IN_A_LINE, _MOST_CLASSES_IN_A_MATRIX = 12, 256


class ClassScore(NamedTuple):
    label: int
    name: str
    iou: float
    dice: float
    true_pixels: int
    predicted_pixels: int


class Scores:
    """Each score is worked out when it is first read."""

    def __init__(self, parts: Sequence[Record | Comparison], encoding: Encoding) -> None:
        self._parts, self._encoding = parts, encoding

    @property
    def pri(self) -> float:
        """Probabilistic Rand index: the share of pixel pairs on which prediction and truth agree."""
        return fmean(part.regions.pri for part in self._parts)

    @property
    def vi(self) -> float:
        """Variation of information, in bits. Lower is better."""
        return fmean(part.regions.vi for part in self._parts)

    @property
    def ari(self) -> float:
        """Adjusted Rand index: 0 by chance."""
        return fmean(part.regions.ari for part in self._parts)

    @property
    def covering(self) -> float:
        """Each true region's best IoU, weighted by its area."""
        return sum(part.regions.covered for part in self._parts) / self._scored

    @property
    def ignored(self) -> float:
        """The share of the truth's pixels that was not scored."""
        return 1 - self._scored / sum(part.pixels * part.people for part in self._parts)

    @property
    def _scored(self) -> int:
        return sum(part.regions.scored for part in self._parts)

    @cached_property
    def _boundary(self) -> tuple[float | None, ...]:
        counts = [part.boundary for part in self._parts if part.boundary]
        if not counts:
            return None, None, None
        right, predicted, found, true = np.sum(counts, axis=0).tolist()
        if not predicted or not true:  # to draw no boundary is right only where there is none
            return (1.0, 1.0, 1.0) if predicted == true else (0.0, 0.0, 0.0)
        precision, recall = right / predicted, found / true
        return precision, recall, 2 * precision * recall / (precision + recall) if right else 0.0

    @property
    def boundary_precision(self) -> float | None:
        return self._boundary[0]

    @property
    def boundary_recall(self) -> float | None:
        return self._boundary[1]

    @property
    def boundary_f(self) -> float | None:
        return self._boundary[2]

    @property
    def _objects(self) -> list[ObjectCounts]:
        return [part.objects for part in self._parts if part.objects]

    @property
    def true_objects(self) -> float | None:
        """With `instances`, as are the next three."""
        return sum(each.true for each in self._objects) if self._objects else None

    @property
    def predicted_objects(self) -> float | None:
        return sum(each.predicted for each in self._objects) if self._objects else None

    @property
    def object_f1(self) -> float | None:
        """F1 over all the objects, of which one is found if a predicted object has an IoU of 0.5 with it."""
        if not self._objects:
            return None
        both_sides = sum(each.true + each.predicted for each in self._objects)
        return 2 * sum(each.found for each in self._objects) / both_sides if both_sides else 1.0

    @property
    def count_error(self) -> float | None:
        """How far an image's count is off, as a share of its true count; the mean over the images."""
        errors = [abs(each.predicted - each.true) / max(each.true, 1) for each in self._objects]
        return fmean(errors) if errors else None

    @property
    def keys(self) -> tuple[str, ...]:
        """The names of the scores that apply."""
        return SCORES + OBJECT_SCORES if self._objects else SCORES

    @cached_property
    def _pooled(self) -> Confusion | None:
        """All the pixels in one table; None where labels are not classes that the images share."""
        if not all(part.classes.confusion for part in self._parts):
            return None
        table = Overlap.of_cells([cell for part in self._parts for cell in part.classes.confusion])
        return Confusion(table) if len(table.truth) <= MAX_CLASSES else None

    @property
    def mean_iou(self) -> float:
        return float(self._pooled.iou.mean()) if self._pooled else self.mean_iou_per_image

    @property
    def mean_iou_per_image(self) -> float:
        """The mean of each image's own mean IoU."""
        return fmean(part.classes.mean_iou for part in self._parts)

    @property
    def dice(self) -> float:
        """The mean over the classes."""
        return float(self._pooled.dice.mean()) if self._pooled else fmean(p.classes.dice for p in self._parts)

    @property
    def accuracy(self) -> float:
        return self._pooled.accuracy if self._pooled else fmean(part.classes.accuracy for part in self._parts)

    @property
    def classes(self) -> list[ClassScore]:
        """Empty for instances, and where several people labelled an image."""
        if not (pooled := self._pooled):
            return []
        columns = pooled.classes, pooled.iou, pooled.dice, pooled.true_pixels, pooled.predicted_pixels
        return [
            ClassScore(label, self._encoding.name_of(label), iou, dice, int(true), int(predicted))
            for label, iou, dice, true, predicted in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]

    @property
    def confusion(self) -> NDArray[Any] | None:
        """Pixels by true class (rows) and predicted class, ordered as `classes`, then "no class"."""
        pooled = self._pooled
        return pooled.matrix() if pooled and len(pooled.classes) <= _MOST_CLASSES_IN_A_MATRIX else None

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.keys} | {
            "classes": [c._asdict() for c in self.classes]
        }

    def __repr__(self) -> str:
        shown = (f"{key}={value:.4f}" for key in self.keys if (value := getattr(self, key)) is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


class ImageScores(Scores):
    def __init__(self, part: Record | Comparison, encoding: Encoding) -> None:
        super().__init__([part], encoding)
        self.name, self.people = part.name, part.people

    @property
    def matches(self) -> dict[int, int]:
        """The true class that each predicted label was taken for."""
        return dict(self._parts[0].classes.matches)

    def to_json(self) -> dict[str, Any]:
        matches = {str(label): match for label, match in self.matches.items()}
        return {"name": self.name, **super().to_json(), "people": self.people, "matches": matches}


class Evaluation(Scores):
    """The overall scores; `images` has each image's own."""

    def __init__(
        self, parts: Sequence[Record | Comparison], encoding: Encoding, options: ScoringOptions
    ) -> None:
        super().__init__(parts, encoding)
        self.options = options
        self.images = [ImageScores(part, encoding) for part in parts]
        self.reading = {"truth": list(encoding.notes)}
        """How the masks were read, in sentences."""
        self.problems: list[str] = []
        """Each file that is in no score, and why."""

    @property
    def method(self) -> list[str]:
        """How labels were matched and scores combined, in sentences."""
        match = self.options.match
        scope = "once for the set" if self.options.matches_once else "in each image"
        matching = (
            f"Labels were matched to the truth {match}, {scope}, which flatters IoU, Dice and accuracy."
        )
        pooled, means = ["covering"], ["PRI", "VI", "ARI"]
        if self.options.boundaries:
            pooled.append("boundary scores")
        if self.options.instances:
            pooled.append("object F1")
            means.append("count error")
        if self._pooled:
            pooled += ["IoU", "Dice", "accuracy"]
        else:
            means += ["IoU", "Dice", "accuracy"]
        over = "people, then images" if any(part.people > 1 for part in self._parts) else "images"
        combining = f"Pooled over the set: {', '.join(pooled)}. Means over {over}: {', '.join(means)}."
        sentences = ["Labels were compared as they are, with no matching." if match == "none" else matching]
        named = {true for part in self._parts for _, true in part.named if true != NO_CLASS}
        if named and (match != "none" or self._encoding.names):
            listed = some_of([self._encoding.name_of(true) for true in sorted(named)], 12)
            by_name = f"Matched by their own name or number, not by overlap: {listed}."
            by_overlap = (dict(p.classes.matches).keys() - dict(p.named).keys() for p in self._parts)
            sentences = [by_name, *sentences] if any(by_overlap) else [by_name]
        if sum(part.people for part in self._parts) > 1:
            sentences.append(combining)
        return sentences

    @property
    def headline(self) -> str:
        """Each class's own scores, since a mean with the background flatters a small class."""
        if not 0 < len(self.classes) <= _MOST_CLASSES_IN_A_LINE:
            return f"mean IoU {self.mean_iou:.3f}, mean Dice {self.dice:.3f}"
        return "; ".join(
            f"class {each.name}: IoU {each.iou:.3f}, Dice {each.dice:.3f}" for each in self.classes
        )

    def overall(self) -> dict[str, Any]:
        confusion = self.confusion
        return super().to_json() | {
            "mean_iou_per_image": self.mean_iou_per_image,
            "confusion": None if confusion is None else confusion.tolist(),
            "count": len(self.images),
            "headline": self.headline,
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "overall": self.overall(),
            "images": [image.to_json() for image in self.images],
            "match": self.options.match,
            "match_per": self.options.match_per or "image",
            "method": self.method,
            "reading": self.reading,
            "problems": self.problems,
        }
