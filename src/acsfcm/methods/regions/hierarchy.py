"""The hierarchy of regions: merge the sure borders, let ACSFCM clusterings vote, and merge the rest.

Every merge is recorded with an ultrametric height, as in Arbeláez et al., "Contour detection and
hierarchical image segmentation", 2011. So a cut costs almost nothing, and cuts are nested.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acsfcm.core.jit import F32x1, I64x1, I64x2, kernel
from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.measure.connected import Indices, components
from acsfcm.methods.regions.adjacency import RegionGraph, Table
from acsfcm.methods.regions.borders import BoundaryClassifier, Classifiers
from acsfcm.methods.regions.superpixels import SUPERPIXELS, Merges, Scorer, Superpixels, merge

FUZZINESS = 1.5  # at 2, centres start to merge in this many features
_AXES = 12
_DEEP_AXES = 16
_BARRIER = 9  # how sharply a likely boundary cuts the link between two regions
_NESTS, _ITERATIONS = 3, 1

VOTERS = 110  # regions that the vote is held among
EARLY_PACE, LATE_PACE = 0.5, 0.25
THRESHOLD = 0.43  # the probability from which a border stays, at the usual detail
_SPECK = 0.004  # of the image's area
_UNMARKED = 0.25  # what is left of the probability of an invisible border beside an empty patch


class _Ballot(NamedTuple):
    clusters: int
    uses_position: bool
    uses_appearance: bool


_BALLOTS = (_Ballot(4, True, False), _Ballot(4, True, True), _Ballot(10, True, True), _Ballot(8, False, True))


class Vote(NamedTuple):
    graph: RegionGraph
    """With each ballot's memberships as an attribute."""
    history: list[float]
    """Of the last ballot's search."""


def unit_spread(features: Table, areas: Table) -> Table:
    """Centred, and scaled to a total variance of 1, with each region counted by its area."""
    centred = features - (areas[:, None] * features).sum(axis=0)
    return centred / np.sqrt((areas[:, None] * centred**2).sum() + 1e-6)


def laplacian_eigenmap(graph: RegionGraph, probabilities: Table) -> Table:
    """Coordinates in which regions are near unless a likely boundary parts them.

    Belkin and Niyogi, "Laplacian eigenmaps for dimensionality reduction and data representation", 2003.
    """
    count = len(graph)
    links = np.zeros((count, count))
    links[tuple(graph.ends.T)] = graph.borders["length"] * (np.exp(-_BARRIER * probabilities) + 1e-4)
    links += links.T
    laplacian = np.diag(links.sum(axis=1)) - links
    root = np.sqrt(graph.areas.astype(np.float64) + 0.3 / count)
    values, vectors = np.linalg.eigh(laplacian / root / root[:, None])
    position = np.zeros((count, _AXES), np.float32)
    used = min(_AXES, count - 1)
    lowest = slice(1, used + 1)
    position[:, :used] = vectors[:, lowest] / root[:, None] / np.sqrt(values[lowest].clip(0) + 0.02)
    return unit_spread(position, graph.areas)


def _principal_components(features: Table, areas: Table, count: int) -> Table:
    """From the regions' Gram matrix, since regions are fewer than features."""
    weighted = features * np.sqrt(areas)[:, None]
    values, vectors = np.linalg.eigh((weighted @ weighted.T).astype(np.float64))
    axes = weighted.T @ (vectors[:, -count:] / np.sqrt(values[-count:].clip(1e-9))).astype(np.float32)
    return (features @ axes)[:, ::-1]


def appearance(graph: RegionGraph) -> dict[str, Table]:
    """Each kind of feature that says what a region looks like, scaled to its weight."""
    colour = graph.means("lab") * np.array([0.5, 1, 1], np.float32)  # shading changes lightness more than hue
    kinds = {
        "colour": 0.7 * unit_spread(colour, graph.areas),
        "embedding": unit_spread(graph.means("embedding"), graph.areas),
    }
    if "context" in graph.columns:
        kinds["context"] = unit_spread(graph.means("context"), graph.areas)
    if "parts" in graph.columns:
        deep = unit_spread(graph.means("parts"), graph.areas)
        kinds["deep"] = 1.5 * _principal_components(deep, graph.areas, _DEEP_AXES)
    return kinds


def hold_vote(graph: RegionGraph, position: Table, appearances: Table, plan: Plan, seed: int) -> Vote:
    """Cluster the regions in several ways. Evidence accumulation after Fred and Jain, 2005."""
    if plan.search == "guided":
        plan = replace(plan, nests=plan.nests or _NESTS, iterations=plan.iterations or _ITERATIONS)
    m, rng = plan.m or FUZZINESS, np.random.default_rng(seed)
    votes = {}
    for number, ballot in enumerate(_BALLOTS):
        parts = [(position, ballot.uses_position), (appearances, ballot.uses_appearance)]
        sample = Sample.of(np.hstack([part for part, is_used in parts if is_used]).T, graph.areas)
        outcome = search_centres(sample, min(ballot.clusters, len(graph)), m, plan, rng)
        # Every nest votes, so the runners-up say how much rests on one lucky split.
        memberships = [assign(sample.points, nest, m, "all").memberships for nest in outcome.nests]
        votes[f"vote {number}"] = np.vstack(memberships).T / len(memberships) ** 0.5
    return Vote(graph.with_attributes(**votes), outcome.history)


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
