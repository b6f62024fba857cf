"""Semi-supervised fuzzy clustering of a region graph into subject and background, steered by small MLPs.

With u the subject's membership and a the area of each node, it minimises

    Σ a (u² D_subject + (1 − u)² D_background) + Σ link (u − u of the neighbour)²

which is fuzzy c-means at m = 2 with labelled points (Bensaid et al., 1996) and a random walker's
smoothness. Each side has several centres, and every hint is one more. The dissimilarities D are a fitted
function of the distances to those centres, of the prior, and of the answer before the latest hints. Centres
and memberships are updated in turn.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.methods.regions.adjacency import Table
from acsfcm.methods.subject.nodes import Nodes, Values, neighbours_mean, squared_distances, walk

ROUNDS = 2
HELD = 1e4  # the weight of a labelled point
LARGEST_LOGARITHM = 8
_LEAKS = (0.3, 0.003)
_FAR = 8.0  # the squared distance to a hint that is not there


class MLP(NamedTuple):
    mean: Table
    spread: Table
    layers: list[Table]
    """The last row of each holds its biases."""

    def __call__(self, features: Table) -> Table:
        # Clipped, so that a picture unlike any photo cannot drive a unit far past what was fitted.
        values = ((features - self.mean) / self.spread).clip(-5, 5)
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return values @ self.layers[-1][:-1] + self.layers[-1][-1]


class SubjectNetworks(NamedTuple):
    prior: MLP
    """From saliency features to the log odds of the subject."""
    links: MLP
    """From a border's features to the logarithm of its link, for each unit of its length."""
    dissimilarities: MLP
    """From a node's evidence to the logarithms of how unlike the subject, and the background, it is."""


@cache
def load_networks(file_name: str, *names: str) -> list[MLP]:
    with (
        (files("acsfcm.methods.subject") / "weights" / f"{file_name}.npz").open("rb") as file,
        np.load(file) as arrays,
    ):
        parts = ([arrays[key].astype(np.float32) for key in arrays if key.startswith(name)] for name in names)
        return [MLP(mean, spread, layers) for mean, spread, *layers in parts]


def subject_networks(deep: bool) -> SubjectNetworks:
    return SubjectNetworks(*load_networks("deep" if deep else "plain", *SubjectNetworks._fields))


class Seeds(NamedTuple):
    """The hints, as labels of nodes."""

    subject: NDArray[np.bool_]
    background: NDArray[np.bool_]
    box: tuple[float, ...] | None = None
    """Left, top, right and bottom, in the units of the nodes' positions."""
    outside: Values | None = None
    """The share of each node that lies outside the box."""

    def at(self, clicks: list[tuple[int, bool]]) -> "Seeds":
        """With these nodes labelled too: as subject, or as background."""
        subject, background = self.subject.copy(), self.background.copy()
        for node, is_subject in clicks:
            subject[node : node + 1], background[node : node + 1] = is_subject, not is_subject
        return self._replace(subject=subject, background=background)

    def boxed(self, box: tuple[float, ...], outside: Values) -> "Seeds":
        return Seeds(self.subject, (self.background | (outside > 0.9)) & ~self.subject, box, outside)

    @property
    def held(self) -> tuple[Values, Values]:
        """How firmly each node is held to the subject, and to the background."""
        return HELD * self.subject, HELD * self.background


class State(NamedTuple):
    labels: Seeds
    memberships: Values
    """The subject's membership of each node."""


def sigmoid(logits: Values) -> Values:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def link_features(nodes: Nodes, prior: Values) -> Table:
    sides = prior[nodes.ends]
    low, high = sides.min(axis=1), sides.max(axis=1)
    columns = [nodes.border_features, nodes.boundaries, low, high, sigmoid(high) - sigmoid(low)]
    return np.column_stack(columns).astype(np.float32)


def _box_evidence(nodes: Nodes, labels: Seeds) -> list[Values]:
    if labels.box is None or labels.outside is None:
        return [np.zeros((len(nodes), 7))]
    start, stop = np.reshape(labels.box, (2, 2))
    x, y = (2 * (nodes.positions - start) / (stop - start) - 1).clip(-1.5, 1.5).T
    offsets = [abs(x), abs(y), y, np.hypot(x, y), np.maximum(abs(x), abs(y)) ** 4]
    return [np.ones(len(nodes)), np.sqrt(labels.outside), *offsets]


def hint_evidence(nodes: Nodes, prior: Values, labels: Seeds, earlier: State | None) -> Table:
    """What is the same in every round: the prior, the earlier answer, and how a node stands to the hints."""
    chance, everywhere = sigmoid(prior), np.ones(len(nodes))
    before = chance if earlier is None else earlier.memberships
    columns = [prior, chance, np.log(nodes.areas), np.sqrt(nodes.frames / np.sqrt(nodes.areas))]
    columns += [everywhere * (earlier is None), before, (2 * before - 1) * (earlier is not None)]
    # Whether the first hints bear the prior out tells how far it should be trusted.
    columns += [prior * chance[labels.subject].max(initial=not labels.subject.any()) * (earlier is None)]
    columns += _box_evidence(nodes, labels)
    sides = fresh = [labels.subject, labels.background]
    if earlier is not None:
        fresh = [labels.subject & ~earlier.labels.subject, labels.background & ~earlier.labels.background]
    # A click deep inside the earlier mask asks for a larger change than one near its outline.
    beliefs = [chance, neighbours_mean(nodes.ends, nodes.links, before), before]
    for _ in range(3):
        beliefs.append(neighbours_mean(nodes.ends, nodes.lengths, beliefs[-1]))
    for side, new in zip(sides, fresh, strict=True):
        overall = [side.any(), np.log1p(min(side.sum(), 10)), new.any()]
        overall += [values[new].mean() if new.any() else 0.5 for values in beliefs]
        columns += [value * everywhere for value in overall]
        for space in nodes.spaces.values():
            distances = squared_distances(space, space[side])
            for to_hints in (distances, distances[:, new[side]]):
                columns.append(np.log(to_hints.min(axis=1, initial=_FAR) + 0.01))
    to_subject, to_background = labels.held
    for leak in _LEAKS:
        leaks = leak * nodes.areas
        sources = [to_subject, to_background, *(HELD * new for new in fresh), leaks * before]
        reached = walk(nodes.ends, nodes.links, leaks + to_subject + to_background, sources)
        columns += [reached, np.log(reached[:, :4] + 1e-4)]
    return np.column_stack(columns).astype(np.float32)


def centre_evidence(nodes: Nodes, labels: Seeds, memberships: Values) -> Table:
    """Update each side's centres, and measure every node against them."""
    columns: list[Values] = []
    # A side has a centre in each of the picture's clusters, and one overall.
    by_centre = np.column_stack([nodes.clusters**2, np.ones(len(nodes))])
    for own in (memberships, 1 - memberships):
        weights = (nodes.areas * own**2 + 1e-9)[:, None] * by_centre
        masses = weights.sum(axis=0) + 1e-20
        weights, shares = (weights / masses).T.astype(np.float32), masses[:-1] / masses[:-1].sum()
        for space in nodes.spaces.values():
            distances = squared_distances(space, weights @ space) + 0.02
            columns += [-0.5 * np.log(distances[:, :-1] ** -2 @ shares), np.log(distances[:, -1])]
    is_subject = sigmoid(8 * memberships - 4)
    mass = nodes.areas * is_subject
    columns += [
        nodes.clusters @ (mass @ nodes.clusters / (nodes.areas @ nodes.clusters + 1e-9)),
        np.full(len(nodes), np.log(mass.sum())),
        *(neighbours_mean(nodes.ends, weights, memberships) for weights in (nodes.lengths, nodes.links)),
    ]
    # Walks that keep within the subject tell a part of it from a look-alike elsewhere.
    inner_links = nodes.lengths * is_subject[nodes.ends].prod(axis=1) ** 2
    to_subject, _ = labels.held
    leaks = 0.05 * nodes.areas
    sources = [to_subject, leaks * is_subject, 0.05 * nodes.frames]
    reached = walk(nodes.ends, inner_links, leaks + to_subject, sources)
    columns += [reached[:, :2], np.log(reached[:, ::2] + 1e-3)]
    return np.column_stack(columns).astype(np.float32)


def first_memberships(prior: Values, labels: Seeds, earlier: State | None) -> Values:
    start = sigmoid(prior) if earlier is None else earlier.memberships
    return np.where(labels.subject, 1, np.where(labels.background, 0, start))


def cluster(
    nodes: Nodes, prior: Values, labels: Seeds, earlier: State | None, models: SubjectNetworks
) -> Values:
    """The subject's membership of each node. `prior` is in log odds; `earlier` had fewer of the labels."""

    def positive(logarithms: Table) -> Table:
        return np.exp(logarithms.clip(-LARGEST_LOGARITHM, LARGEST_LOGARITHM))

    links = nodes.lengths * positive(models.links(link_features(nodes, prior))[:, 0])
    fixed, (to_subject, to_background) = hint_evidence(nodes, prior, labels, earlier), labels.held
    memberships = first_memberships(prior, labels, earlier)
    for _ in range(ROUNDS):
        evidence = np.hstack([fixed, centre_evidence(nodes, labels, memberships)])
        unlike_subject, unlike_background = nodes.areas * positive(models.dissimilarities(evidence)).T
        leaks = unlike_subject + unlike_background + to_subject + to_background
        memberships = walk(nodes.ends, links, leaks, [unlike_background + to_subject])[:, 0].clip(0, 1)
    return memberships
