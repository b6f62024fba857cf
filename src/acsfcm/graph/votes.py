"""Let ACSFCM clusterings of the regions vote on which belong together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.graph.adjacency import RegionGraph, Table

FUZZINESS = 1.5  # at 2, centres start to merge in this many features
_AXES = 12
_DEEP_AXES = 16
_BARRIER = 9  # how sharply a likely boundary cuts the link between two regions
_NESTS, _ITERATIONS = 3, 1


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
