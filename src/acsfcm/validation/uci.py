"""The paper's second experiment: clustering four UCI tables under one protocol. Credits are in `data`."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris, load_wine

from acsfcm.engine import cuckoo
from acsfcm.engine.cuckoo import Landscape
from acsfcm.engine.fcm import Floats, Sample, assign, converge
from acsfcm.engine.fit import CentreLandscape, Fit, Plan, distinct_centres, fit_centres
from acsfcm.engine.seeding import random_starts
from acsfcm.validation.comparison import RankSumTest, compare

NAMES = ("Iris", "Wine", "Car", "Zoo")

_PRICES = ("low", "med", "high", "vhigh")
_CAR_LEVELS = {
    "buying": _PRICES,
    "maint": _PRICES,
    "doors": ("2", "3", "4", "5more"),
    "persons": ("2", "4", "more"),
    "lug_boot": ("small", "med", "big"),
    "safety": ("low", "med", "high"),
}

_INERTIA, _OWN_PULL, _SWARM_PULL = 0.8, 0.5, 0.5  # the paper's w, c1 and c2

M, NESTS, ITERATIONS = 2.0, 15, 20
BASELINES = ("FCM", "PSOFCM", "CSFCM")
METHODS = (*BASELINES, "ACSFCM", "guided", "adaptive")
OBJECTIVE_RESOLUTION = 1e-5  # relative; the engine's float32 cannot rank finer differences reliably
_TOLERANCE = 1e-10
_SCHEMES = {"CSFCM": cuckoo.PLAIN, "ACSFCM": cuckoo.PAPER}
_DISTANCES = {"guided": "euclidean", "adaptive": "adaptive"}


class Dataset(NamedTuple):
    values: Floats
    """(rows, features); Car's levels are numbered in their natural order."""
    classes: NDArray[np.intp]
    """Counted from 0."""

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    def min_max_scaled(self) -> Floats:
        return (self.values - self.values.min(axis=0)) / np.ptp(self.values, axis=0)


def _packaged(file: str, levels: dict[str, tuple[str, ...]]) -> Dataset:
    text = (files("acsfcm.validation") / "data" / file).read_text(encoding="utf-8")
    rows = list(csv.DictReader(text.splitlines()))
    _, classes = np.unique([row.pop("class") for row in rows], return_inverse=True)
    values = [
        [levels[name].index(cell) if name in levels else int(cell) for name, cell in row.items()]
        for row in rows
    ]
    return Dataset(np.array(values, np.float64), classes)


def load_dataset(name: str) -> Dataset:
    if name in ("Car", "Zoo"):
        return _packaged(f"{name.lower()}.csv", _CAR_LEVELS if name == "Car" else {})
    return Dataset(*{"Iris": load_iris, "Wine": load_wine}[name](return_X_y=True))


def particle_swarm(landscape: Landscape, starts: Floats, iterations: int, rng: np.random.Generator) -> Floats:
    """The best place found by a global-best swarm that starts at rest."""
    places, velocities = starts, np.zeros_like(starts)
    bests, fitness = starts.copy(), landscape.score(starts)
    for _ in range(iterations):
        own, shared = rng.random((2, *starts.shape))
        velocities = (
            _INERTIA * velocities
            + _OWN_PULL * own * (bests - places)
            + _SWARM_PULL * shared * (bests[fitness.argmin()] - places)
        )
        places = (places + velocities).clip(landscape.low, landscape.high)
        scores = landscape.score(places)
        wins = scores < fitness
        bests[wins], fitness[wins] = places[wins], scores[wins]
    return bests[fitness.argmin()]


class UciRun(NamedTuple):
    objective: float
    accuracy: float
    purity: float
    distinct_centres: int


@dataclass(frozen=True)
class UciResult:
    """Every run of every method on one table."""

    name: str
    class_count: int
    runs: dict[str, list[UciRun]]

    def values(self, method: str, score: str) -> Floats:
        return np.array([getattr(run, score) for run in self.runs[method]])

    def has_collapsed(self, method: str) -> bool:
        """Whether all centres fell on one point in most runs, which leaves the labels to rounding."""
        return bool(np.mean(self.values(method, "distinct_centres") == 1) > 0.5)

    def compared(self, method: str, rival: str, score: str) -> RankSumTest:
        ours, theirs = self.values(method, score), self.values(rival, score)
        if score == "objective":
            return compare(ours, theirs, OBJECTIVE_RESOLUTION * ours.min())
        return compare(-ours, -theirs)


def accuracy_and_purity(labels: NDArray[np.integer], classes: NDArray[np.integer]) -> tuple[float, float]:
    """The share of rows right when clusters are matched to classes one to one, and many to one."""
    counts = np.zeros((labels.max() + 1, classes.max() + 1))
    np.add.at(counts, (labels, classes), 1)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return float(matched / len(labels)), float(counts.max(axis=1).sum() / len(labels))


def _first_centres(method: str, sample: Sample, k: int, rng: np.random.Generator) -> Floats:
    if method == "FCM":
        return random_starts(sample, k, 1, rng)[0]
    landscape, starts = CentreLandscape(sample, M), random_starts(sample, k, NESTS, rng)
    if method == "PSOFCM":
        return particle_swarm(landscape, starts, ITERATIONS, rng)
    return cuckoo.cuckoo_search(landscape, starts, _SCHEMES[method], ITERATIONS, rng).nests[0]


def fit_with(method: str, sample: Sample, k: int, rng: np.random.Generator) -> Fit:
    if method in _DISTANCES:
        plan = Plan(m=M, distance=_DISTANCES[method], tolerance=_TOLERANCE)
        return fit_centres(sample, k, plan, rng, polish_on_all=True)
    nests, objectives, _ = converge(sample, _first_centres(method, sample, k, rng)[None], M, _TOLERANCE)
    return Fit(nests[0], float(objectives[0]), M, np.ones(len(sample.points)))


@cache
def prepared(name: str) -> tuple[Dataset, Sample]:
    dataset = load_dataset(name)
    return dataset, Sample.of(dataset.min_max_scaled().T)


def run_dataset(name: str, run: int, seed: int) -> dict[str, UciRun]:
    """One independent run of each method."""
    dataset, sample = prepared(name)
    streams = np.random.default_rng([seed, NAMES.index(name), run]).spawn(len(METHODS))
    found = {}
    for method, rng in zip(METHODS, streams, strict=True):
        fit = fit_with(method, sample, dataset.class_count, rng)
        seen, centres = Sample.of(sample.points * fit.scales[:, None]), fit.centres * fit.scales
        scores = accuracy_and_purity(assign(seen.points, centres).labels, dataset.classes)
        found[method] = UciRun(fit.objective, *scores, len(distinct_centres(seen, centres)))
    return found
