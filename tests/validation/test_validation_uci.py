import numpy as np
import pytest
from skfuzzy import cmeans

from acsfcm.validation.uci import METHODS, accuracy_and_purity, load_dataset, run_dataset


@pytest.mark.parametrize(
    ("name", "features", "sizes"),
    [
        ("Iris", 4, [50, 50, 50]),
        ("Wine", 13, [48, 59, 71]),
        ("Car", 6, [65, 69, 384, 1210]),
        ("Zoo", 16, [4, 5, 8, 10, 13, 20, 41]),
    ],
)
def test_tables_have_the_published_shapes(name, features, sizes):
    dataset = load_dataset(name)
    assert dataset.values.shape == (sum(sizes), features)
    assert sorted(np.bincount(dataset.classes)) == sizes


def test_accuracy_uses_a_class_once_and_purity_need_not():
    labels, classes = np.array([0, 0, 1, 1, 1, 2]), np.array([0, 0, 0, 0, 1, 2])
    assert accuracy_and_purity(labels, classes) == (4 / 6, 5 / 6)


@pytest.mark.parametrize(("name", "right"), [("Iris", 134 / 150), ("Wine", 169 / 178)])
def test_every_euclidean_method_ends_where_scikit_fuzzy_does(name, right):
    objective = cmeans(load_dataset(name).min_max_scaled().T, 3, 2, 1e-9, 1000, seed=0)[4][-1]
    runs = run_dataset(name, 0, 0)
    for method in set(METHODS) - {"adaptive"}:
        assert runs[method] == pytest.approx((objective, right, right, 3), rel=1e-5)


def test_centres_collapse_on_the_mean_of_car():
    table = load_dataset("Car").min_max_scaled()
    run = run_dataset("Car", 0, 0)["ACSFCM"]
    assert run.distinct_centres == 1
    assert run.objective == pytest.approx(np.square(table - table.mean(axis=0)).sum() / 4, rel=1e-5)
