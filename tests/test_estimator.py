import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from skfuzzy import cmeans
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, minmax_scale, scale
from sklearn.utils.estimator_checks import check_estimator

from acsfcm import ACSFCM, AcsfcmError
from acsfcm.validation.uci import accuracy_and_purity, load_dataset

pytestmark = pytest.mark.filterwarnings("error")

IRIS = load_iris().data


def textbook_step(table, centres, m=2.0):
    """Memberships, J and the next centres, in float64."""
    distances = cdist(table, centres, "sqeuclidean")
    memberships = distances ** (-1 / (m - 1))
    memberships /= memberships.sum(axis=1, keepdims=True)
    pulls = memberships**m
    return memberships, (pulls * distances).sum(), pulls.T @ table / pulls.sum(axis=0)[:, None]


@pytest.mark.parametrize("distance", ["euclidean", "adaptive"])
def test_scikit_learn_checks(distance):
    excused = {"check_sample_weight_equivalence_on_dense_data": "random starts, and float32 memberships"}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        results = check_estimator(ACSFCM(distance=distance), expected_failed_checks=excused, on_skip=None)
    assert "check_clustering" in {result["check_name"] for result in results if result["status"] == "passed"}


@pytest.mark.parametrize(
    ("name", "scaling", "objective", "right"),
    [
        ("Iris", np.asarray, 60.5057106, 134),
        ("Wine", np.asarray, 1796082.7596, 122),
        ("Wine", minmax_scale, 28.7160453, 169),
        ("Wine", scale, 721.2171837, 172),
        ("Zoo", np.asarray, 62.2608328, None),
        ("Zoo", minmax_scale, 34.9998812, None),
    ],
)
def test_reference_objectives(name, scaling, objective, right):
    dataset = load_dataset(name)
    model = ACSFCM(dataset.class_count).fit(scaling(dataset.values))
    assert model.objective_ == pytest.approx(objective, rel=1e-5)
    if right:
        assert round(accuracy_and_purity(model.labels_, dataset.classes)[0] * len(dataset.values)) == right


@pytest.mark.parametrize(("m", "search"), [(2.0, "guided"), (1.5, "paper"), (3.0, "none")])
def test_agrees_with_scikit_fuzzy(m, search):
    centres, memberships, _, _, objectives, *_ = cmeans(IRIS.T, 3, m, 1e-9, 1000, seed=0)
    order = centres[:, 0].argsort()
    model = ACSFCM(m=m, search=search).fit(IRIS)
    np.testing.assert_allclose(model.cluster_centers_, centres[order], atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(IRIS), memberships[order].T, atol=1e-3)
    assert model.objective_ == pytest.approx(objectives[-1], rel=1e-5)
    assert model.score(IRIS) == pytest.approx(-objectives[-1], rel=1e-5)


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e-30, 0), (1e30, -1e35)])
def test_offset_and_unit_do_not_matter(factor, offset):
    plain, moved = ACSFCM().fit(IRIS), ACSFCM().fit(IRIS * factor + offset)
    np.testing.assert_array_equal(moved.labels_, plain.labels_)
    np.testing.assert_allclose((moved.cluster_centers_ - offset) / factor, plain.cluster_centers_, atol=1e-3)
    assert moved.objective_ / factor**2 == pytest.approx(plain.objective_, rel=1e-5)


@pytest.mark.parametrize("distance", ["euclidean", "adaptive"])
@pytest.mark.parametrize("seed", range(4))
def test_centres_are_right_along_tiny_features(seed, distance):
    table = np.random.default_rng(seed).normal(size=(500, 4)) * [1e6, 1e6, 1, 1e-6]
    model = ACSFCM(4, distance=distance).fit(table)
    roots = np.sqrt(model.feature_weights_)
    table, centres = table * roots, model.cluster_centers_ * roots
    assert (abs(textbook_step(table, centres)[2] - centres) / table.std(axis=0)).max() < 1e-3


def test_one_far_row_does_not_blur_the_others():
    labels = ACSFCM(4).fit(np.vstack([IRIS, np.full(4, 1e10)])).labels_
    np.testing.assert_array_equal(labels, [*ACSFCM(3).fit(IRIS).labels_, 3])


def test_large_table_is_polished_on_every_row_whatever_the_threads_and_layout():
    table, blobs = make_blobs(70_000, 20, centers=6, random_state=0)
    one, three = ACSFCM(6, threads=1).fit(table), ACSFCM(6, threads=3).fit(np.asfortranarray(table))
    np.testing.assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    np.testing.assert_array_equal(one.labels_, three.predict(table))
    assert adjusted_rand_score(blobs, one.labels_) == 1
    memberships, objective, following = textbook_step(table, one.cluster_centers_)
    assert one.objective_ == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(one.cluster_centers_, following, atol=2e-3)
    np.testing.assert_allclose(one.predict_proba(table), memberships, atol=1e-5)


def test_a_far_row_that_the_pilot_misses_gets_its_own_cluster():
    table = np.random.default_rng(0).normal(size=(5000, 5))
    table[1] = 1e25
    np.testing.assert_array_equal(np.flatnonzero(ACSFCM(2).fit(table).labels_), [1])


def test_weights_equal_repeats():
    counts = np.random.default_rng(0).integers(0, 4, len(IRIS))
    table = np.where(counts[:, None], IRIS, 1e30)
    weighted = ACSFCM().fit(table, sample_weight=counts * 1e50)
    repeated = ACSFCM().fit(IRIS.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-3)
    np.testing.assert_array_equal(weighted.labels_.repeat(counts), repeated.labels_)
    assert weighted.objective_ == pytest.approx(repeated.objective_ * 1e50, rel=1e-5)


@pytest.mark.parametrize(("load", "papers_best"), [(load_iris, 0.916), (load_wine, 0.888)])
def test_adaptive_distance_in_a_pipeline(load, papers_best):
    frame, classes = load(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(MinMaxScaler(), ACSFCM(distance="adaptive")).set_output(transform="pandas")
    labels, model = pipeline.fit_predict(frame), pipeline[-1]
    assert accuracy_and_purity(labels, classes.to_numpy())[0] > papers_best
    assert list(model.feature_names_in_) == list(frame.columns)
    roots = np.sqrt(model.feature_weights_)
    memberships, objective, _ = textbook_step(minmax_scale(frame) * roots, model.cluster_centers_ * roots)
    np.testing.assert_allclose(pipeline.predict_proba(frame), memberships, atol=1e-5)
    assert model.objective_ == pytest.approx(objective, rel=1e-5)


def test_coinciding_centres_warn_and_the_remedies_work():
    car = load_dataset("Car").min_max_scaled()
    with pytest.warns(ConvergenceWarning, match=r"Only 1 of the 4 centres.*Lower m"):
        ACSFCM(4, m=2).fit(car)
    assert len(set(ACSFCM(4, m=1.2).fit(car).labels_)) == 4
    assert ACSFCM(4, m=None).fit(car).m_ < 2


@pytest.mark.parametrize("distance", ["euclidean", "adaptive"])
@pytest.mark.parametrize("shape", [(10, 2), (40_000, 2), (40_000, 5)])
def test_constant_table(shape, distance):
    with pytest.warns(ConvergenceWarning, match="Only 1 of the 3"):
        model = ACSFCM(distance=distance).fit(np.full(shape, 7))
    np.testing.assert_array_equal(model.cluster_centers_, np.full((3, shape[1]), 7.0))
    assert model.objective_ == pytest.approx(0)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_missing_values_are_refused_wherever_they_are(value):
    table = np.random.default_rng(0).normal(size=(5000, 2))
    model = ACSFCM().fit(table)
    table[4001, 1] = value
    for method in (model.predict, model.predict_proba, model.score, model.fit):
        with pytest.raises(AcsfcmError, match=r"NaN or infinity.*SimpleImputer"):
            method(table)


@pytest.mark.parametrize(
    ("parameters", "table", "weights", "message"),
    [
        ({"n_clusters": "auto"}, IRIS, None, "n_clusters must be a whole number"),
        ({"n_clusters": 151}, IRIS, None, "n_samples=150"),
        ({"m": 1}, IRIS, None, "m must be a number above 1"),
        ({"search": "best"}, IRIS, None, "search must be one of"),
        ({"random_state": -1}, IRIS, None, "random_state must be"),
        ({}, IRIS[:, 0], None, "Expected 2D array"),
        ({}, pd.DataFrame({"name": list("abc")}), None, "could not convert string"),
        ({}, pd.DataFrame({"count": pd.array([1, None, 2, 3], "Int64")}), None, "NaN"),
        ({}, IRIS, -np.ones(150), "must not be negative"),
        ({}, IRIS, np.ones(3), "one value a row"),
    ],
)
def test_mistakes_are_named(parameters, table, weights, message):
    with pytest.raises(AcsfcmError, match=message):
        ACSFCM(**parameters).fit(table, sample_weight=weights)


def test_predicting_before_fitting():
    with pytest.raises(NotFittedError) as caught:
        ACSFCM().predict(IRIS)
    assert isinstance(caught.value, AcsfcmError)


def test_the_defaults_keep_the_digits_apart():
    from sklearn.datasets import load_digits
    from sklearn.metrics import adjusted_rand_score

    digits, truth = load_digits(return_X_y=True)
    assert adjusted_rand_score(truth, ACSFCM(10).fit_predict(digits)) > 0.6


def test_init_keeps_its_order_and_transform_gives_distances():
    table = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0)
    fitted = ACSFCM(init=[[8, 1], [1, 8], [1, 1]]).fit(table)
    np.testing.assert_allclose(fitted.cluster_centers_, [[9, 0], [0, 9], [0, 0]], atol=0.3)
    assert fitted.n_iter_ > 1
    expected = np.linalg.norm(table[:, None] - fitted.cluster_centers_, axis=2)
    np.testing.assert_allclose(fitted.transform(table), expected)
    with pytest.raises(AcsfcmError, match="a row for each cluster"):
        ACSFCM(init=[[0, 0]]).fit(table)


def test_known_labels_give_the_fixed_point_of_semi_supervised_fcm():
    table = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0, 0], [3, 0]], 100, axis=0)
    known = np.full(200, -1)
    known[:30], known[170:], known[40] = 1, 0, 0
    fitted = ACSFCM(2, m=2).fit(table, known_labels=known)
    shares = fitted.predict_proba(table)
    shares[known >= 0] = np.eye(2)[known[known >= 0]]
    expected = (shares**2).T @ table / (shares**2).sum(axis=0)[:, None]
    np.testing.assert_allclose(fitted.cluster_centers_, expected, atol=1e-4)
    assert fitted.objective_ == pytest.approx((shares**2 * fitted.transform(table) ** 2).sum(), rel=1e-5)
    assert np.array_equal(fitted.labels_[known >= 0], known[known >= 0])
