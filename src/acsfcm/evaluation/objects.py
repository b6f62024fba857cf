"""Count the true objects that were found, as the 2018 Data Science Bowl does (Caicedo et al., 2019)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from acsfcm.evaluation.overlap import Labels, Overlap, histogram


@dataclass(frozen=True)
class ObjectCounts:
    """One image's objects, as means over its people."""

    found: float
    true: float
    predicted: float


def count_objects(tables: Sequence[Overlap], predicted: Labels, left_out: Collection[int]) -> ObjectCounts:
    """Every label but 0 is an object. As in COCO, a spare one that lies mostly on void is not counted."""
    labels, sizes = histogram(predicted)
    counts = []
    for table in tables:
        is_object = ~np.isin(table.predicted, [0, *left_out])
        is_hit = (table.iou() >= 0.5) & is_object[table.rows] & (table.truth != 0)[table.columns]
        # At an IoU of exactly a half, an object can have two partners.
        found = min(len(np.unique(table.rows[is_hit])), len(np.unique(table.columns[is_hit])))
        is_counted = 2 * table.row_sums >= sizes[np.searchsorted(labels, table.predicted)]
        is_counted[table.rows[is_hit]] = True
        counts.append((found, int(np.count_nonzero(table.truth)), int(np.sum(is_object & is_counted))))
    return ObjectCounts(*(counts[0] if len(counts) == 1 else np.mean(counts, axis=0).tolist()))
