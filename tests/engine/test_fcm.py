import numpy as np
import pytest
from scenes import fcm_formula
from skfuzzy import cmeans

from acsfcm.engine.fcm import Sample, assign, converge, fcm_pass


def blobs(count, features, k, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 4, (k, features))
    points = centres[rng.integers(k, size=count)] + rng.normal(size=(count, features))
    return points.astype(np.float32), (centres + rng.normal(0, 0.5, centres.shape)).astype(np.float32).astype(
        float
    )


@pytest.mark.parametrize("m", [1.01, 1.2, 2.0, 3.5, 60.0])
@pytest.mark.parametrize("features", [1, 2, 3, 4, 11])
def test_a_pass_and_the_memberships_follow_the_formula(m, features):
    points, centres = blobs(1301, features, 6)
    shares, objective = fcm_formula(points, centres, m)
    sample = Sample.of(points.T)
    found = fcm_pass(sample, centres[None], m)
    assert found.objectives[0] == pytest.approx(objective, rel=1e-4)
    pulls = shares**m
    pulled = pulls.sum(axis=0) > 1e-12 * pulls.sum()
    expected = (pulls.T @ points)[pulled] / pulls.sum(axis=0)[pulled, None]
    np.testing.assert_allclose((centres + found.steps[0])[pulled], expected, atol=1e-3)
    labels, _, memberships = assign(sample.points, centres, m, "all")
    np.testing.assert_allclose(memberships.T, shares, atol=1e-4)
    assert np.array_equal(labels, shares.argmax(axis=1) + 1)
    assert np.array_equal(
        assign(sample.points, centres, m, "largest").memberships[0], memberships.max(axis=0)
    )


@pytest.mark.parametrize("m", [1.5, 2.0])
def test_from_the_same_start_it_agrees_with_scikit_fuzzy(m):
    points, start = blobs(2000, 3, 5, seed=1)
    theirs, *_, history, _, _ = cmeans(
        points.T.astype(float), 5, m, 1e-9, 2000, init=fcm_formula(points, start, m)[0].T
    )
    ours, objective, _ = converge(Sample.of(points.T), start[None], m)
    np.testing.assert_allclose(ours[0], theirs, atol=1e-3)
    assert objective[0] == pytest.approx(history[-1], rel=1e-5)


def test_weights_equal_repeats():
    points, centres = blobs(700, 3, 4)
    repeats = np.random.default_rng(0).integers(1, 5, len(points))
    weighted = fcm_pass(Sample.of(points.T, repeats), centres[None], 2.0)
    repeated = fcm_pass(Sample.of(points.repeat(repeats, axis=0).T), centres[None], 2.0)
    for one, other in zip(weighted, repeated, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def test_a_point_on_a_centre_belongs_wholly_to_it():
    centres = np.array([[0.0, 0], [1, 2], [5, 5]])
    for m in (1.01, 2.0):
        np.testing.assert_allclose(
            assign(Sample.of(centres.T).points, centres, m, "all").memberships, np.eye(3), atol=1e-9
        )


def test_the_thread_count_never_changes_a_pass():
    points, centres = blobs(300_000, 4, 9)
    one, three = (fcm_pass(Sample.of(points.T), centres[None], 2.0, threads) for threads in (1, 3))
    assert all(np.array_equal(*pair) for pair in zip(one, three, strict=True))
