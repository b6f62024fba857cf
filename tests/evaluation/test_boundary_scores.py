import numpy as np
import pytest
from mask_makers import blobs
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from skimage import morphology

from acsfcm import evaluate
from acsfcm.measure.skeleton import thin
from acsfcm.scores.boundaries import paired_pixels


@pytest.mark.parametrize("density", [0.1, 0.5, 0.8, 0.95, 1])
def test_thinning_equals_scikit_image(density):
    marked = np.random.default_rng(0).random((40, 55)) < density
    assert np.array_equal(thin(marked), morphology.thin(marked))


@pytest.mark.parametrize("seed", range(25))
def test_as_many_pixels_are_paired_as_can_be(seed):
    rng = np.random.default_rng(seed)
    density = np.linspace(0.02, rng.uniform(0.1, 0.5), 40)
    predicted, truth = rng.random((30, 40)) < density, rng.random((30, 40)) < density[::-1]
    radius = rng.uniform(0.5, 20)
    paired = paired_pixels(predicted, truth, radius)
    near = cdist(np.argwhere(predicted), np.argwhere(truth)) <= radius
    most = (maximum_bipartite_matching(csr_array(near)) >= 0).sum()
    assert paired.sum() == most == (maximum_bipartite_matching(csr_array(near[paired])) >= 0).sum()


def halves(column):
    return np.repeat([np.arange(400) >= column], 300, axis=0).astype(np.uint8)


@pytest.mark.parametrize(("shift", "score"), [(3, 1), (4, 0)])
def test_the_tolerance_follows_the_diagonal(shift, score):
    assert evaluate(halves(100 + shift), halves(100)).boundary_f == score


def test_a_pixel_is_right_if_any_person_has_it():
    scores = evaluate(halves(100) + halves(200), [halves(100), halves(200), halves(300)])
    assert (scores.boundary_precision, scores.boundary_recall) == (1, pytest.approx(2 / 3))


def test_a_boundary_inside_a_void_band_still_counts():
    truth = halves(100)
    truth[:, 96:104] = 255
    assert evaluate(halves(97), truth).boundary_f == 1
    assert evaluate(halves(200), truth).boundary_f == 0


def test_no_boundary_scores_nothing_and_can_be_skipped():
    assert evaluate(blobs(0) * 0, blobs(0)).boundary_f == 0
    assert evaluate(blobs(0), blobs(0), boundaries=False).boundary_f is None


@pytest.mark.parametrize("scale", range(1, 6))
def test_the_official_benchmark(data, scale):
    folder = data / "bsds500" / "reference"

    def expected(name):
        return np.loadtxt(folder / "expected" / f"eval_{name}.txt")

    scores = evaluate(folder / "segs", folder / "truth", scale=scale)
    regions = [*expected("RI_VOI_thr")[scale - 1, 1:], expected("cover_th")[scale - 1, 1]]
    assert [scores.pri, scores.vi, scores.covering] == pytest.approx(regions, abs=1e-5)
    checks = [(scores, expected("bdry_thr")[scale - 1, 1:])]
    best = zip(scores.images, expected("bdry_img"), strict=True)
    checks += [(image, row[2:]) for image, row in best if row[1] == scale]
    for each, wanted in checks:
        found = each.boundary_recall, each.boundary_precision, each.boundary_f
        assert found == pytest.approx(wanted, abs=0.005)
