"""Keep holes in formats that have none, by joining each to the outside with a slit."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from acsfcm.measure.outlines import Outlines

# Within a column of pixels. A slit is far too thin to see, and misses the pixels' centres.
_LEFT, _WIDTH = 0.502, 0.004


def open_holes(outlines: Outlines, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Valid polygons without holes, and which of the outlines' polygons each is from.

    A slit goes up from the top of a hole to the outside or to a higher hole, so a polygon stays whole.
    """
    polygons, is_hole = outlines.polygons(), np.ones(len(outlines.ring_polygons), bool)
    is_hole[np.unique(outlines.ring_polygons, return_index=True)[1]] = False
    if not is_hole.any():
        return polygons, np.arange(len(polygons))
    owners, (columns, rows) = outlines.ring_polygons[is_hole], outlines.tops[is_hole].T
    height, upright = len(labels), np.ascontiguousarray(labels.T)
    run_starts = np.flatnonzero(np.diff(upright, axis=1, prepend=0))
    run_tops = run_starts[np.searchsorted(run_starts, columns * np.int64(height) + rows) - 1] % height
    # A polygon's slits in one column take two lanes in turn, since uniting those that overlap would be slow.
    lanes = np.argsort(np.lexsort((rows, columns, owners))) % 2
    lefts = columns + _LEFT + lanes * (_WIDTH + 0.001)
    slits = shapely.box(lefts, run_tops - 0.6, lefts + _WIDTH, rows + 0.6)
    order = np.argsort(owners, kind="stable")
    holed, places = np.unique(owners[order], return_inverse=True)
    polygons[holed] = shapely.difference(polygons[holed], shapely.multipolygons(slits[order], indices=places))
    parts, origins = shapely.get_parts(polygons, return_index=True)
    return shapely.polygons(shapely.get_exterior_ring(parts)), origins
