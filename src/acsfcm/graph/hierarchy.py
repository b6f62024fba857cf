"""The hierarchy of regions: merge the sure cases, hold the vote, and merge the rest with its help.

Every merge is recorded with an ultrametric height, as in Arbeláez et al., "Contour detection and
hierarchical image segmentation", 2011. So a cut costs almost nothing, and cuts are nested.
"""

from dataclasses import dataclass

import numpy as np

from acsfcm.engine.fit import Plan
from acsfcm.graph.adjacency import RegionGraph, Table
from acsfcm.graph.classifier import BoundaryClassifier, Classifiers
from acsfcm.graph.connected import Indices, components
from acsfcm.graph.merging import Merges, Scorer, merge
from acsfcm.graph.superpixels import SUPERPIXELS, Superpixels
from acsfcm.graph.votes import appearance, hold_vote, laplacian_eigenmap, unit_spread
from acsfcm.jit import F32x1, I64x1, I64x2, kernel

VOTERS = 110  # regions that the vote is held among
EARLY_PACE, LATE_PACE = 0.5, 0.25
THRESHOLD = 0.43  # the probability from which a border stays, at the usual detail
_SPECK = 0.004  # of the image's area
_UNMARKED = 0.25  # what is left of the probability of an invisible border beside an empty patch


@dataclass(frozen=True)
class Voters:
    graph: RegionGraph
    """With the votes as attributes, if a vote was held."""
    merges: Merges
    """How the superpixels were joined into voters."""
    features: dict[str, Table]
    history: list[float]


@dataclass(frozen=True)
class Hierarchy:
    superpixels: Superpixels
    voters: Voters
    pairs: Indices
    """(merges, 2) basins, lowest merge first."""
    heights: Table

    def count_at(self, detail: float, threshold: float = THRESHOLD) -> int:
        """`detail` divides the odds that a border needs, which about multiplies the number of regions."""
        odds = threshold / (1 - threshold) / detail
        return len(self.superpixels.basin_areas) - int(np.searchsorted(self.heights, odds / (1 + odds)))

    def cut(self, count: int) -> Indices:
        """The region of each basin, counted from 0, with as near to `count` regions as there can be."""
        basins = len(self.superpixels.basin_areas)
        return components(basins, *self.pairs[: max(basins - count, 0)].T)[0]


@kernel
def _make_ultrametric(pairs: I64x2, heights: F32x1, parents: I64x1, reached: F32x1) -> None:
    """Raise each merge's height to those of the merges that made its two regions."""
    for index in range(len(pairs)):
        one, other = pairs[index, 0], pairs[index, 1]
        while parents[one] != one:
            parents[one] = parents[parents[one]]
            one = parents[one]
        while parents[other] != other:
            parents[other] = parents[parents[other]]
            other = parents[other]
        heights[index] = max(heights[index], reached[one], reached[other])
        parents[one], reached[other] = other, heights[index]


def _discounting_unmarked(classifier: BoundaryClassifier) -> Scorer:
    """In flat artwork the network can wall off a speck or an empty patch that no step in colour marks."""

    def scorer(graph: RegionGraph) -> Table:
        one, other = graph.ends.T
        smaller = np.where(graph.areas[one] <= graph.areas[other], one, other)
        content = np.minimum((graph.areas / _SPECK) ** 2, _UNMARKED + graph.means("grain")[:, 0])[smaller]
        return classifier(graph) * np.minimum(content + graph.border_means("step"), 1)

    return scorer


def gather_voters(graph: RegionGraph, early: BoundaryClassifier, plan: Plan, seed: int) -> Voters:
    graph, merges = merge(
        graph, _discounting_unmarked(early), plan.sample_size or VOTERS, EARLY_PACE, THRESHOLD
    )
    features = appearance(graph)
    if len(graph) > SUPERPIXELS or not len(graph.ends):  # islands among left-out pixels
        position = unit_spread(graph.means("position"), graph.areas)
        return Voters(graph, merges, {"position": position, **features}, [])
    position = laplacian_eigenmap(graph, early(graph))
    vote = hold_vote(graph, position, np.hstack(list(features.values())), plan, seed)
    return Voters(vote.graph, merges, {"position": position, **features}, vote.history)


def build_hierarchy(superpixels: Superpixels, classifiers: Classifiers, plan: Plan, seed: int) -> Hierarchy:
    voters = gather_voters(superpixels.graph, classifiers.early, plan, seed)
    has_votes = voters.graph.columns != superpixels.graph.columns
    scorer = _discounting_unmarked(classifiers.late if has_votes else classifiers.early)
    _, late = merge(voters.graph, scorer, 1, LATE_PACE)
    pairs = np.concatenate([superpixels.merges.pairs, voters.merges.pairs, late.pairs])
    heights = np.concatenate([np.zeros_like(superpixels.merges.scores), voters.merges.scores, late.scores])
    basins = len(superpixels.basin_areas)
    _make_ultrametric(pairs, heights, np.arange(basins), np.zeros(basins, np.float32))
    order = np.argsort(heights, kind="stable")
    return Hierarchy(superpixels, voters, pairs[order], heights[order])
