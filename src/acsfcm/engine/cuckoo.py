"""Cuckoo search over any landscape: plain, adaptive as in the paper, and guided."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_LEVY_BETA = 1.5
_LEVY_SIGMA = 0.6965745  # Mantegna's, for this beta


class Landscape(Protocol):
    """What is searched. A nest is an array of any one shape; nests are stacked along the first axis."""

    low: Floats
    high: Floats

    def score(self, nests: Floats) -> Floats:
        """Each nest's fitness; lower is better."""

    def guides(self, nests: Floats, fitness: Floats, rng: np.random.Generator) -> Floats:
        """For each nest, a better place that gives its guided flight a direction."""

    def rebuild(
        self, nests: Floats, fitness: Floats, chance: float, rng: np.random.Generator
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The guided search's abandonment: which nests get a rival, the rivals, and their fitness."""


@dataclass(frozen=True)
class Scheme:
    """How the step size α and the chance of abandonment Pa follow the progress t/T."""

    alpha: Callable[[float], float]
    abandonment: Callable[[float], float]
    is_guided: bool = False


def _falling_abandonment(progress: float) -> float:
    return 0.1 + (0.75 - 0.1) * (1 - progress) ** 0.5


PLAIN = Scheme(lambda _: 0.7, lambda _: 0.25)
PAPER = Scheme(lambda progress: 0.1 * 0.01**progress, _falling_abandonment)
GUIDED = Scheme(lambda progress: 0.3**progress, _falling_abandonment, is_guided=True)


class SearchResult(NamedTuple):
    nests: Floats
    """Best first."""
    fitness: Floats
    history: list[float]
    """The best fitness at the start and after each iteration."""


def levy_steps(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    spread, damping = rng.standard_normal((2, *shape))
    return _LEVY_SIGMA * spread / np.abs(damping) ** (1 / _LEVY_BETA)


def differences(nests: Floats, rng: np.random.Generator) -> Floats:
    """For each nest, r · (x_j − x_k): j and k are two other nests, r is uniform in [0, 1]."""
    count = len(nests)
    others = (
        np.arange(count)[:, None] + 1 + rng.random((count, max(count - 1, 2))).argsort(axis=1)[:, :2]
    ) % count
    return rng.random((count,) + (1,) * (nests.ndim - 1)) * (nests[others[:, 0]] - nests[others[:, 1]])


def cuckoo_search(
    landscape: Landscape,
    starts: Floats,
    scheme: Scheme,
    iterations: int,
    rng: np.random.Generator,
    agreement: float = 0.0,
) -> SearchResult:
    """Improve `starts` by flights and abandonment, keeping a move only if it is better.

    With `agreement`, stop once three quarters of the nests are within that share of the best.
    """
    nests, fitness = starts.copy(), landscape.score(starts)
    everyone = np.arange(len(nests))
    history = [float(fitness.min())]

    def bounded(rivals: Floats) -> Floats:
        return np.minimum(np.maximum(rivals, landscape.low), landscape.high)

    def keep_better(holders: NDArray[np.intp], rivals: Floats, scores: Floats) -> None:
        wins = scores < fitness[holders]
        nests[holders[wins]], fitness[holders[wins]] = rivals[wins], scores[wins]

    for iteration in range(1, iterations + 1):
        if agreement and 4 * np.count_nonzero(fitness <= history[-1] * (1 + agreement)) >= 3 * len(nests):
            break
        progress = iteration / iterations
        steps, chance = scheme.alpha(progress) * levy_steps(nests.shape, rng), scheme.abandonment(progress)
        if scheme.is_guided:
            guides = landscape.guides(nests, fitness, rng)
            flown = bounded(guides + steps * (guides - nests))
        else:
            flown = bounded(nests + steps * (landscape.high - landscape.low))
        keep_better(everyone, flown, landscape.score(flown))

        if scheme.is_guided:
            keep_better(*landscape.rebuild(nests, fitness, chance, rng))
        else:
            abandoned = np.flatnonzero(rng.random(len(nests)) < chance)
            rebuilt = bounded(nests + differences(nests, rng))[abandoned]
            keep_better(abandoned, rebuilt, landscape.score(rebuilt))

        history.append(float(fitness.min()))
    order = np.argsort(fitness, kind="stable")
    return SearchResult(nests[order], fitness[order], history)
