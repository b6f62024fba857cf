"""Let ACSFCM clusterings of the pieces vote on which belong together."""

from typing import NamedTuple

import numpy as np

from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.graph.graph import LAB, LENGTH, Graph, Table

FUZZINESS = 1.5  # at 2, centres start to merge in this many features
_AXES = 12
_DEEP_AXES = 16
_BARRIER = 9  # how sharply a likely boundary cuts the link between two pieces
# Each ballot: its number of clusters, and the weights of position and of appearance.
_BALLOTS = ((4, 1.0, 0.0), (4, 1.0, 1.0), (10, 1.0, 1.0), (8, 0.0, 1.0))


class Vote(NamedTuple):
    graph: Graph
    """With each ballot's memberships as a trait."""
    history: list[float]
    """Of the last ballot's search."""


def unit_spread(features: Table, areas: Table) -> Table:
    centred = features - (areas[:, None] * features).sum(axis=0)
    return centred / np.sqrt((areas[:, None] * centred**2).sum() + 1e-6)


def edge_aware_position(graph: Graph, chances: Table) -> Table:
    """Coordinates in which pieces are near unless a likely boundary parts them: the graph's lowest modes."""
    count = len(graph)
    links = np.zeros((count, count))
    links[tuple(graph.ends.T)] = graph.borders[:, LENGTH] * (np.exp(-_BARRIER * chances) + 1e-4)
    links += links.T
    root = np.sqrt(graph.areas.astype(np.float64) + 0.3 / count)
    values, vectors = np.linalg.eigh((np.diag(links.sum(axis=1)) - links) / root / root[:, None])
    position = np.zeros((count, _AXES), np.float32)
    used = min(_AXES, count - 1)
    position[:, :used] = (
        vectors[:, 1 : used + 1] / root[:, None] / np.sqrt(values[1 : used + 1].clip(0) + 0.02)
    )
    return unit_spread(position, graph.areas)


def appearance(graph: Graph) -> dict[str, Table]:
    """Each kind of feature that says what a piece looks like, scaled to its weight."""
    colour = graph.means(LAB) * np.array([0.5, 1, 1], np.float32)  # shading changes lightness more than hue
    kinds = {
        "colour": 0.7 * unit_spread(colour, graph.areas),
        "look": unit_spread(graph.means("looks"), graph.areas),
    }
    if "parts" in graph.traits:
        deep = unit_spread(graph.means("parts"), graph.areas)
        weighted = deep * np.sqrt(graph.areas)[:, None]
        values, vectors = np.linalg.eigh((weighted @ weighted.T).astype(np.float64))
        axes = weighted.T @ (vectors[:, -_DEEP_AXES:] / np.sqrt(values[-_DEEP_AXES:].clip(1e-9))).astype(
            np.float32
        )
        kinds["deep"] = 1.5 * (deep @ axes)[:, ::-1]
    return kinds


def hold_vote(graph: Graph, position: Table, looks: Table, plan: Plan, rng: np.random.Generator) -> Vote:
    m = plan.m or FUZZINESS
    votes = {}
    for ballot, (count, *weights) in enumerate(_BALLOTS):
        features = np.hstack(
            [weight * part for weight, part in zip(weights, (position, looks), strict=True) if weight]
        )
        sample = Sample.of(features.T, graph.areas)
        outcome = search_centres(sample, min(count, len(graph)), m, plan, rng)
        # Every nest votes, so the runners-up say how much rests on one lucky split.
        memberships = [assign(sample.points, nest, m, "all").memberships for nest in outcome.nests]
        votes[f"vote {ballot}"] = np.vstack(memberships).T / len(memberships) ** 0.5
    return Vote(graph.with_traits(**votes), outcome.history)
