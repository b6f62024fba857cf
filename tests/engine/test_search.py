import numpy as np
import pytest
from PIL import Image
from scenes import photo
from skimage.color import rgb2lab

import acsfcm
from acsfcm.engine import cuckoo
from acsfcm.engine.condense import condense
from acsfcm.engine.fcm import Sample, converge, fcm_pass
from acsfcm.engine.fit import Plan, distinct_centres, fit_centres
from acsfcm.engine.seeding import random_starts, spread_starts


@pytest.fixture(scope="module")
def colours():
    return Sample.of(rgb2lab(photo("astronaut.png", 4)).reshape(-1, 3).T)


@pytest.mark.parametrize("k", [2, 5, 10])
def test_guided_search_matches_the_best_of_many_full_runs(colours, k):
    rng = np.random.default_rng(5)
    starts = np.concatenate([spread_starts(colours, k, 20, rng), random_starts(colours, k, 10, rng)])
    best = converge(colours, starts, 2.0, 1e-7)[1].min()
    for seed in range(3):
        fit = fit_centres(colours, k, Plan(), np.random.default_rng(seed))
        assert fcm_pass(colours, fit.centres[None], 2.0).objectives[0] <= best * 1.001


@pytest.mark.parametrize("name", ["118035", "285036"])
def test_a_narrow_valley_is_found_from_every_seed(data, name):
    pixels = np.asarray(Image.open(data / f"bsds500/train/images/{name}.jpg"))
    everything = Sample.of(rgb2lab(pixels).reshape(-1, 3).T)
    found = np.array([acsfcm.segment(pixels, classes=5, seed=seed).centers for seed in range(12)])
    objectives = fcm_pass(everything, found, 2.0).objectives
    assert objectives.max() <= objectives.min() * 1.001


@pytest.mark.parametrize("search", ["guided", "paper"])
def test_a_search_never_gets_worse_and_runs_the_iterations_asked_for(colours, search):
    history = fit_centres(colours, 8, Plan(search=search, iterations=15), np.random.default_rng(0)).history
    assert len(history) == 16
    assert history == sorted(history, reverse=True)
    assert history[-1] < history[0]


def test_the_schedules_are_the_papers():
    assert [cuckoo.PAPER.alpha(t) for t in (0, 1)] == pytest.approx([0.1, 0.001])
    assert [cuckoo.PAPER.abandonment(t) for t in (0, 0.75, 1)] == pytest.approx([0.75, 0.425, 0.1])


@pytest.mark.parametrize("features", [1, 3, 8])
def test_condensing_keeps_the_weight_and_a_rare_clump(features):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(features, 100_000))
    points[:, :40] += 30
    small = condense(Sample.of(points), 1000, rng)
    assert len(small) <= 4000
    assert small.weights.sum() == pytest.approx(100_000, rel=0.02)
    assert small.weights[small.points[0] > 15].sum() == pytest.approx(40, rel=0.2)


def test_m_falls_when_centres_would_merge():
    rng = np.random.default_rng(0)
    sample = Sample.of(
        (rng.normal(0, 0.6, (5, 60))[rng.integers(5, size=1500)] + rng.normal(size=(1500, 60))).T
    )
    assert len(fit_centres(sample, 5, Plan(m=2.0), rng).centres) < 5
    fit = fit_centres(sample, 5, Plan(), rng)
    assert fit.m < 2
    assert len(distinct_centres(sample, fit.centres)) == 5


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("deviations", [9, 15])
def test_a_rare_class_takes_a_centre_that_would_only_split_the_noise(classes, deviations):
    inside = np.zeros((600, 600), bool)
    inside[100:120, 200:220] = True
    picture = np.random.default_rng(0).normal(size=inside.shape) + deviations * inside
    labels = acsfcm.segment((60 + 4 * picture).astype(np.uint8), classes=classes).labels
    assert np.count_nonzero((labels == classes) != inside) < 20
