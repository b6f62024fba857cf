"""Match predicted labels to true classes, and score the classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.io.masks.stored import Labels
from acsfcm.scores.overlap import Cells, Overlap

NO_CLASS = -(2**53)
"""Stands for the prediction where a label is left out, or matched to no class."""


@dataclass(frozen=True)
class ClassSums:
    """One image's class scores, as means over its people; the tables are there for one person only."""

    mean_iou: float
    dice: float
    accuracy: float
    confusion: Cells
    matches: list[Any]
    """[predicted label, class] for each label that was matched."""


def _one_to_one(table: Overlap) -> tuple[Labels, Labels]:
    """The rows and columns, each used once, that share the most pixels."""
    from acsfcm.scores.assignment import best_assignment

    # IoU settles ties, so that the result does not depend on how the labels are numbered.
    gains = table.counts + table.iou() / (min(len(table.predicted), len(table.truth)) + 1)
    return best_assignment(table.rows, table.columns, gains)


def _many_to_one(table: Overlap) -> tuple[Labels, Labels]:
    order = np.lexsort((-table.iou(), -table.counts, table.rows))
    rows, first = np.unique(table.rows[order], return_index=True)
    return rows, table.columns[order[first]]


def match_labels(
    table: Overlap, match: str, unlabelled: Collection[int], by_name: Mapping[int, int]
) -> dict[int, int]:
    """The class of each predicted label. Those in `unlabelled`, and those left over, get none.

    Labels that are matched `by_name` keep that class, and take it from the others.
    """
    labels = table.predicted[~np.isin(table.predicted, list(unlabelled))].tolist()
    named = {label: by_name[label] for label in labels if label in by_name}
    if match == "none":
        return {label: label for label in labels} | named
    kept = ~np.isin(table.predicted, [*unlabelled, *named])[table.rows]
    if match == "one-to-one":
        kept &= ~np.isin(table.truth, list(by_name.values()))[table.columns]
    if not kept.any():
        return named
    if not kept.all():
        rows, columns = table.rows[kept], table.columns[kept]
        table = Overlap.of_pairs(table.predicted[rows], table.truth[columns], table.counts[kept])
    rows, columns = _one_to_one(table) if match == "one-to-one" else _many_to_one(table)
    return dict(zip(table.predicted[rows].tolist(), table.truth[columns].tolist(), strict=True)) | named


def without(matches: Mapping[int, int], unlabelled: Collection[int]) -> dict[int, int]:
    return {label: match for label, match in matches.items() if label not in unlabelled}


def classes_of(labels: Labels, matches: Mapping[int, int]) -> Labels:
    return np.array([matches.get(label, NO_CLASS) for label in labels.tolist()], np.int64)


class Confusion:
    """Scores of a table whose predicted labels are classes. A class counts if either side has it."""

    def __init__(self, table: Overlap) -> None:
        self.table = table
        is_class = table.predicted != NO_CLASS
        self.classes = np.union1d(table.truth, table.predicted[is_class])
        self._truth = np.searchsorted(self.classes, table.truth)[table.columns]
        last = len(self.classes)
        self._predicted = np.where(is_class, np.searchsorted(self.classes, table.predicted), last)[table.rows]
        self.true_pixels = np.bincount(self._truth, table.counts, last)
        self.predicted_pixels = np.bincount(self._predicted, table.counts, last)[:last]
        right = np.bincount(self._truth, np.where(self._truth == self._predicted, table.counts, 0), last)
        self.iou = right / (self.true_pixels + self.predicted_pixels - right)
        self.dice = 2 * right / (self.true_pixels + self.predicted_pixels)
        self.accuracy = float(right.sum() / table.total)

    @classmethod
    def after(cls, table: Overlap, matches: Mapping[int, int]) -> "Confusion":
        predicted = classes_of(table.predicted, matches)[table.rows]
        return cls(Overlap.of_cells(np.stack([predicted, table.truth[table.columns], table.counts], axis=1)))

    def matrix(self) -> NDArray[Any]:
        """Pixels by true class (rows) and predicted class (columns); the last column is "no class"."""
        matrix = np.zeros((len(self.classes), len(self.classes) + 1), np.int64)
        matrix[self._truth, self._predicted] = self.table.counts
        return matrix


def class_sums(
    tables: Sequence[Overlap], matches: Sequence[Mapping[int, int]], most_classes: int
) -> ClassSums:
    """Score one table per person, each under its own matches. Past `most_classes` no table is kept."""
    people = list(map(Confusion.after, tables, matches))
    keep = len(people) == 1 and len(tables[0].truth) <= most_classes
    present = tables[0].predicted.tolist() if keep and len(tables[0].predicted) <= most_classes else []
    return ClassSums(
        mean_iou=fmean(person.iou.mean() for person in people),
        dice=fmean(person.dice.mean() for person in people),
        accuracy=fmean(person.accuracy for person in people),
        confusion=people[0].table.cells() if keep else [],
        matches=[[label, matches[0][label]] for label in present if label in matches[0]],
    )
