"""Cut a photo into its connected parts."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_REGIONS, AcsfcmError, UsageError
from acsfcm.core.settings import Settings
from acsfcm.core.text import counted
from acsfcm.engine.fcm import Assignment, Floats, assign
from acsfcm.measure.connected import Indices, Runs, keep_connected
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import plan_of
from acsfcm.methods.labelling import Labeller, label_type
from acsfcm.methods.regions.adjacency import Table, add_rows
from acsfcm.methods.regions.hierarchy import FUZZINESS, Hierarchy
from acsfcm.methods.regions.labeller import SuperpixelLabeller, raise_to_lead
from acsfcm.methods.regions.outlines import to_full_size
from acsfcm.methods.regions.superpixels import SUPERPIXELS
from acsfcm.methods.result import Findings


def _hierarchy_for(analysis: ImageAnalysis, settings: Settings, wanted: int) -> Hierarchy:
    """The usual hierarchy, or one on a finer watershed if that has fewer basins than are wanted."""
    deep, least_basins = bool(settings.deep), 0
    if wanted > len(analysis.superpixels(deep).basin_areas):
        least_basins = 2 << wanted.bit_length()  # a round number, which nearby counts share
    return analysis.hierarchy(deep, plan_of(settings), settings.seed, least_basins)


def _connected_runs(analysis: ImageAnalysis, basin_runs: Runs, regions: Indices) -> Runs:
    """Full-size labels, each connected. Numbers past the regions' are islands too small for the watershed."""
    image, working = analysis.image, analysis.working
    runs = replace(basin_runs, values=np.append(regions + 1, 0).astype(np.uint16)[basin_runs.values])
    if working.factor == 1:
        return runs
    small = runs.painted()
    runs = to_full_size(working, small, image.valid, analysis.threads)
    # A region of a working pixel or two can lose every vote at full size.
    if len(lost := np.setdiff1d(regions + 1, runs.values)):
        labels = runs.painted()
        for label in lost:
            row, column = np.argwhere(small == label)[0] * working.factor
            cell = slice(row, row + working.factor), slice(column, column + working.factor)
            labels[cell] = label if image.valid is None else label * image.valid[cell]
        runs = Runs.of(labels)
    return replace(runs, values=keep_connected(runs))


def _cut(analysis: ImageAnalysis, hierarchy: Hierarchy, count: int) -> tuple[Indices, Runs]:
    """The region of each basin, from 0, and the full-size labels, from 1."""
    basins, regions = hierarchy.superpixels.basins, hierarchy.cut(count)
    _refuse_too_many(int(regions.max()) + 1)
    runs = _connected_runs(analysis, Runs.of(basins), regions)
    _refuse_too_many(int(runs.values.max()))
    return regions, runs


def _centres(hierarchy: Hierarchy, features: Table, regions: Indices, runs: Runs, factor: int) -> Floats:
    """Each region's mean features. An island has those of the basin that it lies in."""
    superpixels, count = hierarchy.superpixels, int(regions.max()) + 1
    areas, voter_of = superpixels.basin_areas, hierarchy.voters.graph.owners
    centres = (
        add_rows(areas[:, None] * features[voter_of], regions, count) / np.bincount(regions, areas)[:, None]
    )
    on_island = runs.values > count
    firsts = runs.starts[on_island][np.unique(runs.values[on_island], return_index=True)[1]]
    rows, columns = np.divmod(firsts, runs.width)
    return np.vstack([centres, features[voter_of[superpixels.basins[rows // factor, columns // factor]]]])


def _memberships(
    features: Table, voter_of: Indices, centres: Floats, regions: Indices, m: float
) -> Assignment:
    """Each basin's FCM memberships of the regions' centres, with its own region raised to the lead."""
    _, costs, shares = assign(np.ascontiguousarray(features.T), centres, m, "all", costs=True)
    return Assignment(
        (regions + 1).astype(np.uint16), costs[voter_of], raise_to_lead(shares[:, voter_of], regions)
    )


def _notes(count: int, wanted: int | None, is_blank: bool) -> tuple[str, ...]:
    if wanted is None or wanted == count:
        return ()
    if count > wanted:
        cause = "the left-out pixels cut the picture into separate parts"
    else:
        cause = "the picture is all one colour" if is_blank else "the picture has too few pixels"
    return (f"Found {counted(count, 'region')}, not {wanted}: {cause}.",)


def _refuse_too_many(count: int) -> None:
    if count > MAX_REGIONS:
        raise AcsfcmError(
            f"The left-out pixels cut the picture into {count} separate parts, "
            f"and the limit is {MAX_REGIONS} regions. Use classes (-k) instead."
        )


def find_regions(analysis: ImageAnalysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    """Cut the image's hierarchy at the number of regions or the detail that the settings ask for."""
    if (settings.sample_size or 0) > SUPERPIXELS:
        raise UsageError(
            f"For regions, --sample-size is the number of superpixels that vote: at most {SUPERPIXELS}."
        )
    working = analysis.working
    wanted = settings.regions if isinstance(settings.regions, int) else None
    hierarchy = _hierarchy_for(analysis, settings, 1 if working.is_blank else wanted or 1)
    count = 1 if working.is_blank else wanted or hierarchy.count_at(settings.detail or 1)
    regions, runs = _cut(analysis, hierarchy, count)
    islands = int(runs.values.max()) - count
    if wanted and islands > 0:
        regions, runs = _cut(analysis, hierarchy, max(count - islands, 1))

    voters, m = hierarchy.voters, settings.m or FUZZINESS
    features = np.hstack(list(voters.features.values())).astype(np.float32)
    by_size = np.argsort(-np.bincount(runs.values, runs.lengths)[1:], kind="stable")
    rank, count = np.argsort(by_size), len(by_size)
    centres = _centres(hierarchy, features, regions, runs, working.factor)[by_size]
    numbers: NDArray[Any] = np.append(0, rank + 1).astype(label_type(count))
    labels = replace(runs, values=numbers[runs.values]).painted()
    of_basins = partial(_memberships, features, voters.graph.owners, centres, rank[regions], m)
    labeller = SuperpixelLabeller(
        analysis.image, count, m, analysis, labels, hierarchy.superpixels.basins, of_basins
    )
    names = [f"{kind} {axis + 1}" for kind, part in voters.features.items() for axis in range(part.shape[1])]
    notes = _notes(count, wanted, working.is_blank)
    return [labeller], Findings("regions", settings, centres, names, m, notes, voters.history)
