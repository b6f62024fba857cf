"""ACSFCM as a scikit-learn clusterer."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_is_fitted,
    check_random_state,
    validate_data,
)

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import OPTIONS
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans
from acsfcm.engine.fcm import Floats, Labelled, Sample, assign, fcm_pass
from acsfcm.engine.fit import Fit, Plan, distinct_centres, fit_centres, fit_from

Points = NDArray[np.float32]

_BLOCK_VALUES = 1 << 17  # a block and its float64 copy stay in the cache
_PILOT_ROWS = 1024
_SMALL_TABLE = 32768  # rows; above it, passes over the table are what a fit costs
_FARTHEST = 1e9  # in the engine's units; sums of squares stay well inside float32


class _WrongTypeError(AcsfcmError, TypeError):
    pass


class _NotFittedError(AcsfcmError, NotFittedError):
    pass


@contextmanager
def _as_our_errors() -> Iterator[None]:
    """Make scikit-learn's refusals AcsfcmErrors that its callers still recognise."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = {TypeError: _WrongTypeError, NotFittedError: _NotFittedError}.get(type(error), AcsfcmError)
        raise kind(str(error)) from error


class _Frame(NamedTuple):
    """The engine's coordinates. It works in float32, so offsets must go first, in float64."""

    origin: Floats
    unit: float

    def place(self, rows: NDArray[Any], out: Points) -> float:
        """Write (rows, features) values feature-major, and return how far from the origin they reach."""
        with np.errstate(over="ignore", invalid="ignore"):
            shifted = np.subtract(rows.T, self.origin[:, None], order="C", dtype=np.float64)
            np.multiply(shifted, 1 / self.unit, out=out, casting="same_kind")
            reach = float(max(shifted.max(), -shifted.min()))
        if not math.isfinite(reach):
            raise AcsfcmError(
                "X contains NaN or infinity. Drop those rows, or fill the gaps with "
                "sklearn.impute.SimpleImputer."
            )
        return reach

    def points(self, rows: NDArray[Any]) -> Points:
        points = np.empty(rows.shape[::-1], np.float32)
        if self.place(rows, points) > _FARTHEST * self.unit:
            points.clip(-_FARTHEST, _FARTHEST, out=points)
        return points


def _blocks(count: int, features: int) -> list[slice]:
    return spans(count, max(_BLOCK_VALUES // features, 256))


def _framed(X: NDArray[Any], rows: NDArray[np.intp] | None, threads: int | None) -> tuple[_Frame, Points]:
    """A frame that suits `rows` of X (None for all), and those rows in it."""
    count = len(X if rows is None else rows)

    def take(span: slice) -> NDArray[Any]:
        return X[span if rows is None else rows[span]]

    def fill(frame: _Frame) -> float:
        blocks = _blocks(count, X.shape[1])
        return max(map_threads(lambda span: frame.place(take(span), points[:, span]), blocks, threads))

    points = np.empty((X.shape[1], count), np.float32)
    pilot = take(slice(None, None, max(count // _PILOT_ROWS, 1)))
    # The median, since one far-off row would drag a mean away and round the others together.
    origin = np.sort(pilot, axis=0)[len(pilot) // 2].astype(np.float64)
    guess = _Frame(origin, 1.0).place(pilot, points[:, : len(pilot)])
    frame = _Frame(origin, max(guess, 1e-290) / 1000)
    if (reach := fill(frame)) > _FARTHEST * frame.unit:
        fill(frame := _Frame(origin, reach / 1000))
    return frame, points


def _checked_weights(sample_weight: ArrayLike | None, count: int) -> tuple[Points, float]:
    """Weights as shares of the largest, so that they fit float32, and that largest."""
    if sample_weight is None:
        return np.ones(count, np.float32), 1.0
    with _as_our_errors():
        given = np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise AcsfcmError(f"sample_weight has shape {weights.shape}; it needs one value a row, {(count,)}.")
    if weights.min() < 0 or not weights.any():
        raise AcsfcmError("sample_weight must not be negative, nor be zero for every row.")
    shares = (weights / weights.max()).astype(np.float32)
    shares[shares < 1e-20] = 0
    return shares, float(weights.max())


def _checked_labels(known_labels: ArrayLike, count: int, k: int) -> NDArray[np.intp]:
    labels = np.asarray(known_labels)
    if labels.shape != (count,) or not np.isin(labels, np.arange(-1, k)).all():
        raise AcsfcmError(
            f"known_labels needs a whole number from -1 to {k - 1} for each of the {count} rows."
        )
    return labels.astype(np.intp)


class ACSFCM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fuzzy c-means, started from the centres that a cuckoo search finds.

    Parameters
    ----------
    n_clusters : int
    init : (n_clusters, n_features) array or None
        Centres to start FCM from, in place of the search. They keep their order.
    m : float or None
        Fuzziness, above 1. None takes 2, or less if centres would coincide.
    search : {"guided", "paper", "none"}
    distance : {"euclidean", "adaptive"}
        "adaptive" learns a weight for each feature.
    nests, iterations : int or None
        The size of the search. None suits it to `n_clusters`.
    random_state : int, RandomState, Generator or None
    threads : int or None
        None is one a core. The count never changes a result.

    Attributes
    ----------
    cluster_centers_ : (n_clusters, n_features) array
        Sorted by the first feature, unless `init` or `known_labels` gave an order.
    labels_ : (n_samples,) array, the nearest centre of each row, counted from 0
    objective_ : float, J at the centres
    feature_weights_ : (n_features,) array, each feature's factor in the squared distance
    m_ : float, the fuzziness used
    n_iter_ : int, the passes of FCM over the whole table
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        init: ArrayLike | None = None,
        m: float | None = None,
        search: str = "guided",
        distance: str = "euclidean",
        nests: int | None = None,
        iterations: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.m = m
        self.search = search
        self.distance = distance
        self.nests = nests
        self.iterations = iterations
        self.random_state = random_state
        self.threads = threads

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        known_labels: ArrayLike | None = None,
    ) -> Self:
        """Find the centres. A row of weight zero gets a label, and has no effect on them.

        `known_labels` has a cluster for each row, or -1. A row that has one belongs wholly to that cluster.
        """
        k = replace(OPTIONS["classes"], words=()).checked("n_clusters", self.n_clusters)
        table = self._checked_table(X, reset=True)
        plan, rng = self._plan(len(table)), self._rng()
        weights, heaviest = _checked_weights(sample_weight, len(table))
        rows = None if weights.all() else np.flatnonzero(weights)
        frame, points = _framed(table, rows, plan.threads)
        sample = Sample(points, weights if rows is None else weights[rows])
        if len(sample) < k:
            raise AcsfcmError(f"n_clusters={k} needs as many rows with weight, not n_samples={len(sample)}.")

        known = None if known_labels is None else _checked_labels(known_labels, len(table), k)
        if known is not None:
            fit = self._fit_labelled(sample, known if rows is None else known[rows], frame, plan)
        elif self.init is not None:
            fit = fit_from(sample, self._starts(frame), plan)
        else:
            fit = fit_centres(sample, k, plan, rng, polish_on_all=True)
            fit = replace(fit, centres=fit.centres[np.lexsort(fit.centres.T[::-1])])
        self._frame, self._scales = frame, fit.scales.astype(np.float32)[:, None]
        if plan.distance == "adaptive":
            points *= self._scales  # in place, so `sample` is now as the centres see it
        self._centres, self._n_features_out = fit.centres * fit.scales, k
        self.cluster_centers_ = self._centres / fit.scales * frame.unit + frame.origin
        self.objective_ = fit.objective * heaviest * frame.unit * frame.unit
        self.feature_weights_, self.m_, self.n_iter_ = fit.scales**2, fit.m, fit.passes
        self.labels_ = self._labels(table, points if rows is None else None)
        if known is not None:
            self.labels_[known >= 0] = known[known >= 0]
        self._warn_of_twins(sample)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.int32]:
        """The nearest centre of each row, counted from 0."""
        return self._labels(self._checked_table(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Fuzzy memberships, (n_samples, n_clusters). Rows sum to 1; they are not calibrated chances."""
        table = self._checked_table(X)
        parts = self._map_blocks(lambda block, _: assign(block, self._centres, self.m_, "all"), table)
        return np.concatenate([part.memberships.T for part in parts], dtype=np.float64)

    def transform(self, X: ArrayLike) -> Floats:
        """The distance of each row to each centre, (n_samples, n_clusters)."""
        table = self._checked_table(X)
        with _as_our_errors():
            assert_all_finite(table, input_name="X")
        scales = np.sqrt(self.feature_weights_)
        return cdist(table * scales, self.cluster_centers_ * scales)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus J of X at the fitted centres."""
        table = self._checked_table(X)
        weights, heaviest = _checked_weights(sample_weight, len(table))

        def objective(block: Points, span: slice) -> float:
            return float(fcm_pass(Sample(block, weights[span]), self._centres[None], self.m_).objectives[0])

        return -sum(self._map_blocks(objective, table)) * heaviest * self._frame.unit * self._frame.unit

    def _starts(self, frame: _Frame) -> Floats:
        with _as_our_errors():
            starts = check_array(self.init, dtype=np.float64, input_name="init")
        if starts.shape != (wanted := (self.n_clusters, self.n_features_in_)):
            raise AcsfcmError(f"init has shape {starts.shape}; it needs a row for each cluster, {wanted}.")
        return frame.points(starts).T.astype(np.float64)

    def _fit_labelled(self, sample: Sample, known: NDArray[np.intp], frame: _Frame, plan: Plan) -> Fit:
        if plan.distance == "adaptive":
            raise AcsfcmError("known_labels goes with the Euclidean distance.")
        given, free = (
            Sample.of(sample.points[:, rows], sample.weights[rows]) for rows in (known >= 0, known < 0)
        )
        labelled = Labelled.of(given, known[known >= 0], self.n_clusters)
        if self.init is None and not labelled.masses.all():
            raise AcsfcmError("known_labels must have a row of every cluster, unless init gives the centres.")
        return fit_from(free, labelled.means if self.init is None else self._starts(frame), plan, labelled)

    def _plan(self, count: int) -> Plan:
        given = {
            name: OPTIONS[name].checked(name, value)
            for name in ("m", "search", "distance", "nests", "iterations", "threads")
            if (value := getattr(self, name)) is not None
        }
        return replace(Plan(tolerance=1e-10 if count <= _SMALL_TABLE else 1e-6, threads=None), **given)

    def _rng(self) -> np.random.Generator:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        if isinstance(seed, np.random.Generator):
            return seed
        return np.random.default_rng(OPTIONS["seed"].checked("random_state", seed))

    def _checked_table(self, X: ArrayLike, reset: bool = False) -> NDArray[Any]:
        with _as_our_errors():
            if not reset:
                check_is_fitted(self, "labels_")
            # NaN is found on the way into the frame, which saves a pass.
            return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _map_blocks(
        self, work: Callable[[Points, slice], Any], table: NDArray[Any], points: Points | None = None
    ) -> list[Any]:
        """Apply `work` to blocks of the table as the centres see them; `points` saves framing it again."""

        def over(span: slice) -> Any:
            if points is not None:
                return work(points[:, span].copy(), span)
            return work(self._frame.points(table[span]) * self._scales, span)

        return map_threads(over, _blocks(*table.shape), self.threads)

    def _labels(self, table: NDArray[Any], points: Points | None = None) -> NDArray[np.int32]:
        parts = self._map_blocks(lambda block, _: assign(block, self._centres).labels, table, points)
        return np.concatenate(parts, dtype=np.int32) - 1

    def _warn_of_twins(self, sample: Sample) -> None:
        # A few rows are enough to clear most fits; only all of them can show that a centre owns none.
        for step in sorted({max(len(sample) // _SMALL_TABLE, 1), 1}, reverse=True):
            seen = Sample.of(sample.points[:, ::step], sample.weights[::step])
            if (distinct := len(distinct_centres(seen, self._centres))) == len(self._centres):
                return
        warnings.warn(
            f"Only {distinct} of the {len(self._centres)} centres are distinct at m={self.m_:g}: the others "
            "coincide or own no row. Lower m (try 1.2, or None to have it chosen) or n_clusters.",
            ConvergenceWarning,
            stacklevel=3,
        )
