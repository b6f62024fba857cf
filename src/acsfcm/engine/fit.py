"""ACSFCM from end to end: search on a coarse sample, then polish with FCM on finer ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from acsfcm.engine import cuckoo
from acsfcm.engine.condense import condense, is_gridded
from acsfcm.engine.fcm import Floats, Sample, assign, converge
from acsfcm.engine.landscape import CentreLandscape
from acsfcm.engine.seeding import random_starts, spread_starts

_FUZZIFIERS = (2.0, 1.5, 1.2, 1.1, 1.05)  # tried in turn when m is left to us
_TWIN_GAP = 0.1  # centres nearer than this share of their points' spread are one
FEW_CENTRES = 6  # up to here J has few valleys, and nests that agree can be believed
_MANY_CENTRES = 16  # past this the valleys are nearly level, and a long search gains about 0.1%
_PAPER_NESTS, _PAPER_ITERATIONS = 15, 20


@dataclass(frozen=True)
class Plan:
    """How to fit. What is None is chosen to suit the number of centres."""

    m: float | None = None
    search: str = "guided"
    distance: str = "euclidean"
    nests: int | None = None
    iterations: int | None = None
    sample_size: int | None = None
    tolerance: float = 1e-7
    threads: int | None = 1


@dataclass(frozen=True)
class Fit:
    centres: Floats
    objective: float
    m: float
    scales: Floats
    """Distances are measured after multiplying each feature by these."""
    history: list[float] = field(default_factory=list)
    """The search's best J on its coarse sample, by iteration."""


def sample_sizes(sample: Sample, k: int) -> tuple[int, int]:
    """Points to polish on, and to search on. More centres need finer samples to tell close valleys apart."""
    if is_gridded(sample):
        return min(max(160 * k * k, 4096), 32768), min(max(14 * k * k, 400), 3000)
    return 32768, min(max(600 * k, 2048), 4096)


def _guided_size(sample: Sample, k: int) -> tuple[int, int]:
    """Nests and iterations."""
    if k <= FEW_CENTRES and is_gridded(sample):
        return max(4 * k, 8), 2  # on so few points, an iteration costs as much as a dozen more nests
    return 8, max(min(k * k // 4, 48, 48 * _MANY_CENTRES**2 // k**2), 4)


def search_centres(sample: Sample, k: int, m: float, plan: Plan, rng: np.random.Generator) -> cuckoo.Outcome:
    """Promising sets of centres, best first, before any polishing."""
    landscape = CentreLandscape(sample, m)
    if plan.search == "none" or k == 1:
        start = spread_starts(sample, k, 1, rng)
        return cuckoo.Outcome(start, landscape.score(start), [])
    if plan.search == "paper":
        starts = random_starts(sample, k, plan.nests or _PAPER_NESTS, rng)
        return cuckoo.cuckoo_search(
            landscape, starts, cuckoo.PAPER, plan.iterations or _PAPER_ITERATIONS, rng
        )
    nests, iterations = _guided_size(sample, k)
    starts = landscape.settle(spread_starts(sample, k, plan.nests or nests, rng))
    agreement = 1e-3 if k <= FEW_CENTRES and plan.iterations is None else 0
    return cuckoo.cuckoo_search(
        landscape, starts, cuckoo.GUIDED, plan.iterations or iterations, rng, agreement
    )


def distinct_centres(sample: Sample, centres: Floats) -> list[int]:
    """The centres left when those that own no point, or coincide with an earlier one, are dropped."""
    labels, costs, _ = assign(sample.points, centres, costs=True)
    owned = np.bincount(labels, sample.weights, len(centres) + 1)[1:]
    spread = np.bincount(labels, sample.weights * costs, len(centres) + 1)[1:] / np.maximum(owned, 1e-30)
    kept: list[int] = []
    for index in np.flatnonzero(owned).tolist():
        gaps = np.square(centres[kept] - centres[index]).sum(axis=1)
        if not (gaps <= _TWIN_GAP**2 * np.minimum(spread[kept], spread[index])).any():
            kept.append(index)
    return kept


def _scaled(sample: Sample, scales: Floats) -> Sample:
    return Sample.of(sample.points * scales.astype(np.float32)[:, None], sample.weights)


def _adapt(sample: Sample, centres: Floats, m: float, plan: Plan) -> tuple[Floats, Floats]:
    """Alternate FCM with weighting each feature by the inverse of its fuzzy within-cluster variance."""
    mean, variance = sample.moments()
    scales = np.ones(len(mean))
    # Rounding noise, such as a and b of a grey picture, would otherwise take all the weight.
    varies = variance > 1e-12 * mean**2 + 1e-14 * variance.max()
    if not varies.any():
        return centres, scales
    scaled = sample
    for _ in range(100):
        pulls = (
            assign(scaled.points, centres * scales, m, "all").memberships.astype(np.float64) ** m
            * sample.weights
        )
        scatter = sum(
            (np.square(sample.points - centre[:, None]) * pull).sum(axis=1)
            for centre, pull in zip(centres, pulls, strict=True)
        )
        within = (scatter / max(pulls.sum(), 1e-300) + 0.001 * variance)[varies]
        earlier = scales.copy()
        scales[varies] = np.sqrt(np.exp(np.log(within).mean()) / within)
        scaled = _scaled(sample, scales)
        centres = converge(scaled, centres[None] * scales, m, plan.tolerance)[0][0] / scales
        if np.allclose(scales, earlier, rtol=1e-3, atol=0):
            break
    return centres, scales


def _fit_with(fine: Sample, coarse: Sample, k: int, m: float, plan: Plan, rng: np.random.Generator) -> Fit:
    outcome = search_centres(coarse, k, m, plan, rng)
    # The coarse sample can misjudge which of two close valleys is the deeper.
    finalists = outcome.nests[:1]
    if plan.search == "guided" and (k > FEW_CENTRES or not is_gridded(coarse)):
        _, firsts = np.unique(np.round(np.log(outcome.fitness + 1e-300) / 2e-4), return_index=True)
        finalists = outcome.nests[firsts[: 3 if k <= 2 * _MANY_CENTRES else 1]]
    nests, objectives = converge(fine, finalists, m, plan.tolerance, plan.threads)
    best = objectives.argmin()
    return Fit(nests[best], float(objectives[best]), m, np.ones(len(fine.points)), outcome.history)


def fit_centres(
    sample: Sample, k: int, plan: Plan, rng: np.random.Generator, polish_on_all: bool = False
) -> Fit:
    """Fit k centres to points with positive weights; centres that coincide or own nothing are dropped.

    With `polish_on_all`, as a table of data wants, FCM ends on every point and all k centres are kept.
    """
    fine_size, coarse_size = sample_sizes(sample, k)
    fine = condense(sample, max(plan.sample_size or fine_size, 4 * k), rng)
    coarse = condense(fine, max(coarse_size, 8 * k), rng)
    wanted, k = k, min(k, len(fine))
    coarse = coarse if len(coarse) >= k else fine

    for m in (plan.m,) if plan.m else _FUZZIFIERS:
        fit = _fit_with(fine, coarse, k, m, plan, rng)
        kept = distinct_centres(fine, fit.centres)
        if plan.m or len(kept) == k:
            break
        if not assign(fine.points, fit.centres, costs=True).costs.max() > 1e-12:
            break  # every point has its centre already: there are fewer values than k
    centres, scales = fit.centres, fit.scales
    if plan.distance == "adaptive":
        centres, scales = _adapt(fine, centres, fit.m, plan)
    if plan.distance == "adaptive" or (polish_on_all and fine is not sample):
        last = sample if polish_on_all else fine
        last = _scaled(last, scales) if plan.distance == "adaptive" else last
        nests, objectives = converge(last, centres[None] * scales, fit.m, plan.tolerance, plan.threads)
        fit = replace(fit, centres=nests[0] / scales, objective=float(objectives[0]), scales=scales)
    if polish_on_all:
        return replace(fit, centres=np.resize(fit.centres, (wanted, len(scales))))
    if plan.distance == "adaptive":
        kept = distinct_centres(_scaled(fine, scales), fit.centres * scales)
    return replace(fit, centres=fit.centres[kept])
