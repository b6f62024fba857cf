"""ACSFCM from end to end: search on a coarse sample, polish with FCM, and give rare groups a centre."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine import cuckoo
from acsfcm.engine.condense import condense, is_gridded
from acsfcm.engine.fcm import Floats, Labelled, Sample, assign, converge, fcm_pass, settle
from acsfcm.engine.seeding import move_one_centre, random_starts, spread_starts

_PASSES, _TOLERANCE = 24, 5e-5

_DISTINCT = 0.8  # of their variance, that two real clusters explain; halves of one blur explain 0.64 to 0.75
_FAR = 3  # times the gap between two such halves: beyond the reach of noise
_FAR_COSTS = 100  # times the mean cost, where there is no centre to give up
_HOLD = 0.02  # the share of the weight that a rare group is given, so that its centre stays with it
_MOST_GROUPS = 4

_FUZZIFIERS = (2.0, 1.5, 1.2, 1.1, 1.05)  # tried in turn when m is left to us
_TWIN_GAP = 0.1  # centres nearer than this share of their points' spread are one
FEW_CENTRES = 6  # up to here J has few valleys, and nests that agree can be believed
_MANY_CENTRES = 20  # past this the valleys are nearly level, and a long search gains about 0.1%
_SAME_VALLEY = 2e-4  # nests whose J differs by a smaller share are taken to be alike
_PAPER_NESTS, _PAPER_ITERATIONS = 15, 20


class CentreLandscape:
    def __init__(self, sample: Sample, m: float, brood: int = 1) -> None:
        """An abandoned nest gets the best of a `brood` of rivals."""
        self.sample, self.m, self._brood = sample, m, brood
        self.low: Floats = sample.points.min(axis=1).astype(np.float64)
        self.high: Floats = sample.points.max(axis=1).astype(np.float64)
        self._masses = np.empty(0)

    def score(self, nests: Floats) -> Floats:
        return fcm_pass(self.sample, nests, self.m).objectives

    def settle(self, nests: Floats, bars: Floats | float = np.inf) -> tuple[Floats, Floats]:
        """Enough FCM passes to tell which valley is deeper, or that a nest will not get below its bar."""
        nests, last = settle(self.sample, nests, self.m, _PASSES, _TOLERANCE, bars)
        return nests, last.objectives

    def guides(self, nests: Floats, fitness: Floats, rng: np.random.Generator) -> Floats:
        """Each nest's own FCM update: the centres of two nests do not correspond."""
        _, steps, masses = fcm_pass(self.sample, nests, self.m)
        self._masses = masses[..., 0]
        return nests + steps

    def rebuild(
        self, nests: Floats, fitness: Floats, chance: float, rng: np.random.Generator
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        abandoned = np.flatnonzero(rng.random(len(nests)) < chance)
        # As abandonment grows rarer, more rivals are bred from the best nest.
        parents = np.where(rng.random(len(abandoned)) > chance / 0.75, fitness.argmin(), abandoned)
        parents = parents.repeat(self._brood)
        moved = move_one_centre(self.sample, nests[parents], self._masses[parents], rng)
        rivals, scores = self.settle(moved, fitness[abandoned].repeat(self._brood))
        best = scores.reshape(-1, self._brood).argmin(axis=1) + self._brood * np.arange(len(abandoned))
        return abandoned, rivals[best], scores[best]


def _halve_one_cluster(sample: Sample, centres: Floats, labels: NDArray[Any], one: int, other: int) -> bool:
    theirs = np.flatnonzero((labels == one + 1) | (labels == other + 1))
    theirs = theirs[:: len(theirs) // 2048 | 1]  # enough to tell one cluster from two
    step = centres[other] - centres[one]
    along = step @ (sample.points[:, theirs] - centres[one][:, None]) / (step @ step)
    is_near = np.abs(along) < _FAR
    along, weights = along[is_near], sample.weights[theirs][is_near]
    within = np.average(np.square(along - (along > 0.5)), weights=weights)
    total = np.average(np.square(along - np.average(along, weights=weights)), weights=weights)
    return bool(within > (1 - _DISTINCT) * total)


def with_rare_groups(
    sample: Sample, centres: Floats, m: float, least_weight: float, may_add: bool, rng: np.random.Generator
) -> Floats:
    """Centres that also serve far-off groups of at least this weight.

    Such a group takes one of two centres that halve a cluster or, with `may_add`, gets a new one. It must
    outweigh the points just short of it, or it is only the tail of a cluster.
    """
    for _ in range(_MOST_GROUPS):
        labels, costs, _ = assign(sample.points, centres, costs=True)
        gaps = np.square(centres[:, None] - centres).sum(axis=2) + np.diag(np.full(len(centres), np.inf))
        one, other = divmod(int(gaps.argmin()), len(centres))
        if may_add:
            kept, far_cost = centres, _FAR_COSTS * float(np.average(costs, weights=sample.weights))
        else:
            kept, far_cost = np.delete(centres, other, axis=0), _FAR**2 * float(gaps[one, other])
        far = np.flatnonzero(costs > far_cost)
        tail = sample.weights[(costs > far_cost / 2) & (costs <= far_cost)].sum()
        if len(far) < 3 or sample.weights[far].sum() < (least := max(least_weight, 2 * tail)):
            break
        if not (may_add or _halve_one_cluster(sample, centres, labels, one, other)):
            break
        middle = np.median(sample.points[:, far], axis=1)
        seed = sample.points[:, far[np.square(sample.points[:, far].T - middle).sum(axis=1).argmin()]]
        group = far[np.square(sample.points[:, far].T - seed).sum(axis=1) < costs[far] / 9]
        if len(group) < 3 or (weight := sample.weights[group].sum()) < least:
            break
        weights = sample.weights.copy()
        weights[group] *= max(_HOLD * weights.sum() / weight, 1)
        sample = replace(sample, weights=weights)
        centres = converge(condense(sample, 8192, rng), np.vstack([kept, seed])[None], m, 1e-7).nests[0]
    return centres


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
    passes: int = 0
    """Of the last run of FCM."""


class Samples(NamedTuple):
    """One sample at three sizes. Nests race from the coarsest to the finest, and fewer go on each time."""

    coarse: Sample
    middle: Sample
    fine: Sample

    @classmethod
    def of(cls, sample: Sample, k: int, plan: Plan, rng: np.random.Generator) -> "Samples":
        """More centres need finer samples to tell close valleys apart."""
        if not is_gridded(sample):
            sizes = min(max(600 * k, 2048), 4096), 32768, 32768
        elif k <= FEW_CENTRES:
            sizes = 192, 2560, 2560
        else:
            sizes = min(32 * k, 640 + 8 * k), min(max(128 * k, 1024), 3072), 8192 if k <= 64 else 32768
        fine = condense(sample, max(plan.sample_size or sizes[2], 4 * k), rng)
        middle = fine if sizes[1] == sizes[2] else condense(fine, max(sizes[1], 16 * k), rng)
        coarse = condense(middle, max(sizes[0], 8 * k), rng)
        return cls(coarse if len(coarse) >= k else fine, middle if len(middle) >= k else fine, fine)


class _Effort(NamedTuple):
    nests: int
    iterations: int
    brood: int = 1
    starts_per_nest: int = 1


def _guided_effort(sample: Sample, k: int) -> _Effort:
    if k > _MANY_CENTRES:
        return _Effort(max(256 // k, 4), max(160 // k, 2))
    if not is_gridded(sample):
        return _Effort(8, min(max(k * k // 4, 4), 24))
    # On so few points, an iteration costs as much as a dozen more nests, so there are few and full ones.
    if k <= FEW_CENTRES:
        return _Effort(max(5 * k, 8), 2)
    return _Effort(12, 3 if k <= 12 else 4, brood=3, starts_per_nest=2)


def search_centres(
    sample: Sample, k: int, m: float, plan: Plan, rng: np.random.Generator
) -> cuckoo.SearchResult:
    """Promising sets of centres, best first, before any polishing."""
    effort = _guided_effort(sample, k)
    landscape = CentreLandscape(sample, m, effort.brood)
    if plan.search == "none" or k == 1:
        start = spread_starts(sample, k, 1, rng)
        return cuckoo.SearchResult(start, landscape.score(start), [])
    if plan.search == "paper":
        starts = random_starts(sample, k, plan.nests or _PAPER_NESTS, rng)
        return cuckoo.cuckoo_search(
            landscape, starts, cuckoo.PAPER, plan.iterations or _PAPER_ITERATIONS, rng
        )
    nests = plan.nests or effort.nests
    starts, fitness = landscape.settle(spread_starts(sample, k, nests * effort.starts_per_nest, rng))
    starts = starts[np.sort(np.argsort(fitness, kind="stable")[:nests])]
    agreement = 0 if plan.iterations else 1e-3 if k <= FEW_CENTRES else _SAME_VALLEY
    return cuckoo.cuckoo_search(
        landscape, starts, cuckoo.GUIDED, plan.iterations or effort.iterations, rng, agreement
    )


def distinct_centres(sample: Sample, centres: Floats) -> list[int]:
    """The centres left when those that own no point, or coincide with an earlier one, are dropped."""
    labels, costs, _ = assign(sample.points, centres, costs=True)
    owned = np.bincount(labels, sample.weights, len(centres) + 1)[1:]
    spread = np.bincount(labels, sample.weights * costs, len(centres) + 1)[1:] / np.maximum(owned, 1e-30)
    gaps = sum(np.square(values[:, None] - values) for values in centres.T)
    is_kept, are_twins = owned > 0, gaps <= _TWIN_GAP**2 * np.minimum(spread[:, None], spread)
    for later, earlier in zip(*np.nonzero(are_twins), strict=True):
        if earlier < later and is_kept[earlier]:
            is_kept[later] = False
    return np.flatnonzero(is_kept).tolist()


def scaled_by(sample: Sample, scales: Floats) -> Sample:
    if (scales == 1).all():
        return sample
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
        scaled = scaled_by(sample, scales)
        centres = converge(scaled, centres[None] * scales, m, plan.tolerance).nests[0] / scales
        if np.allclose(scales, earlier, rtol=1e-3, atol=0):
            break
    return centres, scales


def _finalists(outcome: cuckoo.SearchResult, k: int) -> Floats:
    """The best nest of each of the deepest valleys, since the coarse sample can misjudge close ones."""
    valleys = np.round(np.log(outcome.fitness + 1e-300) / _SAME_VALLEY)
    is_first = np.append(True, valleys[1:] != valleys[:-1])
    most = 6 if FEW_CENTRES < k <= _MANY_CENTRES else 3
    return outcome.nests[is_first & (outcome.fitness <= 1.01 * outcome.fitness[0])][:most]


def _fit_with(samples: Samples, k: int, m: float, plan: Plan, rng: np.random.Generator) -> Fit:
    outcome = search_centres(samples.coarse, k, m, plan, rng)
    best = outcome.nests[:1]
    if plan.search == "guided" and len(finalists := _finalists(outcome, k)) > 1:
        nests, last = settle(samples.middle, finalists, m, 40, 1e-5)
        best = nests[[last.objectives.argmin()]]
    best, _ = settle(samples.fine, best, m, 60, plan.tolerance)
    (centres,), (objective,), passes = converge(samples.fine, best, m, plan.tolerance, plan.threads)
    return Fit(centres, float(objective), m, np.ones(centres.shape[1]), outcome.history, passes)


def _searched(samples: Samples, k: int, plan: Plan, rng: np.random.Generator) -> tuple[Fit, list[int]]:
    """The fit at the plan's m, or at the highest that keeps centres apart; and which are distinct."""
    for m in (plan.m,) if plan.m else _FUZZIFIERS:
        fit = _fit_with(samples, min(k, len(samples.fine)), m, plan, rng)
        kept = distinct_centres(samples.fine, fit.centres)
        if plan.m or len(kept) == len(fit.centres):
            break
        if not assign(samples.fine.points, fit.centres, costs=True).costs.max() > 1e-12:
            break  # every point has its centre already: there are fewer values than k
    return fit, kept


def _polished(sample: Sample, fit: Fit, plan: Plan, labelled: Labelled | None = None) -> Fit:
    sample = scaled_by(sample, fit.scales)
    found = converge(sample, fit.centres[None] * fit.scales, fit.m, plan.tolerance, plan.threads, labelled)
    objective = float(found.objectives[0])
    return replace(fit, centres=found.nests[0] / fit.scales, objective=objective, passes=found.passes)


def _adapted(sample: Sample, fit: Fit, plan: Plan) -> Fit:
    centres, scales = _adapt(sample, fit.centres, fit.m, plan)
    return replace(fit, centres=centres, scales=scales)


def fit_centres(
    sample: Sample, k: int, plan: Plan, rng: np.random.Generator, polish_on_all: bool = False
) -> Fit:
    """Fit k centres to points with positive weights; centres that coincide or own nothing are dropped.

    With `polish_on_all`, as a table of data wants, FCM ends on every point and all k centres are kept.
    """
    samples = Samples.of(sample, k, plan, rng)
    fit, kept = _searched(samples, k, plan, rng)
    if plan.distance == "adaptive":
        fit = _adapted(samples.fine, fit, plan)
    if polish_on_all:
        fit = _polished(sample, fit, plan)
        return replace(fit, centres=np.resize(fit.centres, (k, len(fit.scales))))
    if plan.distance == "adaptive":
        fit = _polished(samples.fine, fit, plan)
        kept = distinct_centres(scaled_by(samples.fine, fit.scales), fit.centres * fit.scales)
    return replace(fit, centres=fit.centres[kept])


def fit_from(sample: Sample, starts: Floats, plan: Plan, labelled: Labelled | None = None) -> Fit:
    """FCM from these centres, without a search; they keep their order. `labelled` points hold theirs near."""
    for m in (plan.m,) if plan.m else _FUZZIFIERS:
        fit = _polished(sample, Fit(starts, np.inf, m, np.ones(starts.shape[1])), plan, labelled)
        if labelled or len(distinct_centres(sample, fit.centres)) == len(starts):
            break
    if plan.distance == "adaptive" and not labelled:
        fit = _polished(sample, _adapted(sample, fit, plan), plan)
    return fit
