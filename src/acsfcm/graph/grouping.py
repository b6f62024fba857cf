"""From pieces to regions: merge the sure cases, hold the vote, and merge the rest with its help."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acsfcm.engine.fit import Plan
from acsfcm.graph.connected import Indices
from acsfcm.graph.cues import Judge, fitted_judge
from acsfcm.graph.graph import PLACE, Graph, Table
from acsfcm.graph.merging import merge
from acsfcm.graph.pieces import PIECES
from acsfcm.graph.votes import appearance, edge_aware_position, hold_vote, unit_spread

VOTERS = 110  # pieces that the vote is held among
EARLY_PACE, LATE_PACE = 0.5, 0.25
_NESTS, _ITERATIONS = 3, 1


class Judges(NamedTuple):
    early: Judge
    late: Judge
    """Also knows the vote."""
    threshold: float
    """The chance of a boundary from which a border stays."""

    @classmethod
    def fitted(cls, deep: bool = False) -> "Judges":
        prefix = "deep-" * deep
        return cls(fitted_judge(f"{prefix}early"), fitted_judge(f"{prefix}late"), 0.4)


@dataclass(frozen=True)
class Voters:
    graph: Graph
    """With the votes as traits."""
    features: dict[str, Table]
    history: list[float]


def gather_voters(
    graph: Graph, early: Judge, plan: Plan, seed: int, at_least: int = 1, up_to: float = np.inf
) -> Voters:
    """Merge down to the pieces that vote. With more than PIECES wanted, no vote is held."""
    graph = merge(
        graph, early, max(plan.sample_size or VOTERS, min(2 * at_least, PIECES), at_least), EARLY_PACE, up_to
    )
    looks = appearance(graph)
    if len(graph) > PIECES or not len(graph.ends):
        return Voters(graph, {"position": unit_spread(graph.means(PLACE), graph.areas), **looks}, [])
    if plan.search == "guided":
        plan = replace(plan, nests=plan.nests or _NESTS, iterations=plan.iterations or _ITERATIONS)
    position = edge_aware_position(graph, early(graph))
    vote = hold_vote(graph, position, np.hstack(list(looks.values())), plan, np.random.default_rng(seed))
    return Voters(vote.graph, {"position": position, **looks}, vote.history)


def threshold_for(judges: Judges, detail: float) -> float:
    """`detail` divides the odds that a border needs, which about multiplies the number of regions."""
    odds = judges.threshold / (1 - judges.threshold) / detail
    return odds / (1 + odds)


def group(voters: Voters, late: Judge, fewest: int = 1, up_to: float = np.inf) -> Indices:
    """The region of each voter, counted from 0."""
    graph = replace(voters.graph, owners=np.arange(len(voters.graph)))
    return (merge(graph, late, fewest, LATE_PACE, up_to) if "vote 0" in graph.traits else graph).owners
