import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scenes import COLOURS, ROOT, accuracy, fcm_formula, noisy, photo, shapes
from skimage.color import rgb2gray, rgb2hsv, rgb2lab

import acsfcm
from acsfcm.core.settings import OPTIONS


def hsv_cone(rgb):
    hue, saturation, value = np.moveaxis(rgb2hsv(rgb), -1, 0)
    return np.dstack([saturation * np.cos(2 * np.pi * hue), saturation * np.sin(2 * np.pi * hue), value])


SPACES = {
    "lab": rgb2lab,
    "ab": lambda rgb: rgb2lab(rgb)[..., 1:],
    "rgb": lambda rgb: rgb,
    "bands": lambda rgb: rgb,
    "hsv": hsv_cone,
    "gray": lambda rgb: 255 * rgb2gray(rgb)[..., None],
}


@pytest.mark.parametrize("space", SPACES)
def test_memberships_and_objective_follow_the_formula_in_every_space(space):
    image = photo(step=4)
    result = acsfcm.segment(image, classes=4, color=space)
    features = SPACES[space](image)
    shares, objective = fcm_formula(features.reshape(-1, features.shape[2]), result.centers, 2.0)
    # scikit-image's white point gives greys a chroma of up to 0.005, where ours gives none.
    np.testing.assert_allclose(
        result.memberships().reshape(-1, 4), shares, atol=1e-3 if "ab" in space else 1e-4
    )
    assert result.objective == pytest.approx(objective, rel=1e-3)
    shades = [rgb2gray(image)[result.labels == label].mean() for label in range(1, 5)]
    assert shades == sorted(shades)


def test_the_summary_holds_true_counts_and_means():
    image = photo(step=2)
    result = acsfcm.segment(image, classes=3)
    for entry in result.summary()["labels"]:
        inside = result.labels == entry["label"]
        assert entry["pixels"] == inside.sum()
        assert entry["mean"] == pytest.approx(image[inside].mean(axis=0), abs=2e-3)
        assert entry["mean_membership"] == pytest.approx(
            result.memberships()[inside].max(axis=1).mean(), abs=1e-4
        )


@pytest.mark.parametrize(
    ("image", "count"),
    [
        (np.full((9, 7, 3), 80, np.uint8), 1),
        (np.zeros((1, 1, 3), np.uint8), 1),
        (COLOURS[shapes() % 3], 3),
        (COLOURS[shapes(900, 700) % 2], 2),
    ],
)
@pytest.mark.parametrize("search", ["guided", "paper", "none"])
def test_too_few_colours_give_fewer_classes_and_say_so(image, count, search):
    result = acsfcm.segment(image, classes=5, search=search)
    assert np.unique(result.labels).tolist() == list(range(1, count + 1))
    assert len(result.centers) == count
    assert result.memberships().max(axis=-1).min() > 0.999
    assert "too few distinct colours" in result.notes[0]


@pytest.mark.parametrize("side", [100, 1500])
@pytest.mark.parametrize("options", [{}, {"smooth": "auto"}, {"distance": "adaptive"}])
def test_a_small_object_gets_its_own_class(side, options):
    truth = (np.indices((side, side))[1] > side * 0.4).astype(int)
    truth[side // 3 :, side // 5 :][: side // 25, : side // 20] = 2
    assert accuracy(acsfcm.segment(COLOURS[truth], classes=3, **options).labels, truth) == 1


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("hot", [0, 1, 12])
def test_close_levels_survive_hot_pixels(dtype, hot):
    truth = shapes(64, 64) % 2
    image = (30_000 + 20 * truth + np.random.default_rng(0).normal(0, 2, truth.shape)).astype(dtype)
    image.ravel()[70 : 70 + 301 * hot : 301] = 65_535
    result = acsfcm.segment(image, classes=2)
    assert accuracy(result.labels, truth) >= 1 - hot / truth.size
    assert result.centers.ravel() == pytest.approx([30_000, 30_020], abs=1)
    assert np.asarray(result.overlay()).mean(axis=2).std() > 30
    assert accuracy(acsfcm.segment(image, regions=3).labels, shapes(64, 64) * truth) > 0.97


def test_small_bright_spots_are_not_hot_pixels():
    truth = np.zeros((300, 300), int)
    truth[50:54, 70:74] = truth[200:204, 100:104] = 1
    image = (100 + 5000 * truth + np.random.default_rng(0).normal(0, 3, truth.shape)).astype(np.uint16)
    assert accuracy(acsfcm.segment(image, classes=2).labels, truth) == 1


@pytest.mark.parametrize("options", [{"classes": 4}, {"classes": 4, "color": "hsv"}, {}])
def test_the_number_type_does_not_matter(options):
    image = photo(step=2)
    expected = acsfcm.segment(image, **options).labels
    for other in (
        image.astype(np.uint16) * 257,
        image / 255,
        image.astype(np.float32),
        image.astype(np.int64),
    ):
        assert (acsfcm.segment(other, **options).labels == expected).mean() > 0.999


@pytest.mark.parametrize("options", [{"classes": 4}, {"classes": "auto", "smooth": "auto"}, {}])
def test_grey_saved_as_rgb_gives_what_grey_does(options):
    grey = photo(step=2)[..., 1]
    assert np.array_equal(
        acsfcm.segment(grey, **options).labels, acsfcm.segment(np.dstack([grey] * 3), **options).labels
    )


@pytest.mark.parametrize(
    "options", [{"classes": 3}, {"classes": 3, "smooth": 1, "texture": 0.5, "spatial": 0.3}, {}]
)
def test_left_out_pixels_take_no_part(options):
    image, keep = photo(step=3), shapes(134, 200) != 2
    results = [
        acsfcm.segment(np.where(keep[..., None], image, np.uint8(hidden)), mask=keep, **options)
        for hidden in (0, 255)
    ]
    assert np.array_equal(results[0].labels, results[1].labels)
    assert np.array_equal(results[0].labels > 0, keep)
    assert not results[0].memberships()[~keep].any()
    assert sum(entry["pixels"] for entry in results[0].summary()["labels"]) == keep.sum()


def test_spatial_weight_means_the_same_at_any_size():
    image = photo(step=4)
    enlarged = image.repeat(6, axis=0).repeat(6, axis=1)
    small, large = (acsfcm.segment(each, classes=5, spatial=1) for each in (image, enlarged))
    assert large.objective == pytest.approx(36 * small.objective, rel=0.02)
    assert accuracy(acsfcm.segment(enlarged, model=small.model).labels[3::6, 3::6], small.labels) > 0.99
    assert accuracy(acsfcm.segment(image, classes=5).labels, small.labels) < 0.8


def test_a_stack_shares_its_classes():
    stack = np.stack([np.full((20, 30), 10), np.full((20, 30), 200), np.full((20, 30), 10)]).astype(np.uint8)
    result = acsfcm.segment(stack, channel_axis=None)
    assert result.labels[:, 0, 0].tolist() == [1, 2, 1]
    assert result.memberships().shape == (3, 20, 30, 2)
    with pytest.raises(acsfcm.AcsfcmError, match="stack"):
        acsfcm.segment(stack, channel_axis=None, regions=3)


def test_a_result_outlives_the_callers_array():
    image = photo(step=4)
    original, result = image.copy(), acsfcm.segment(image, classes=3)
    assert np.array_equal(image, original)
    image[:] = 0
    assert np.array_equal(result.memberships().argmax(axis=2) + 1, result.labels)


def fingerprint(threads):
    image = photo().repeat(2, axis=0).repeat(2, axis=1)
    results = [
        acsfcm.segment(image, threads=threads, **options)
        for options in ({"classes": 7}, {"classes": 3, "smooth": 1}, {})
    ]
    return [(result.labels.tobytes(), result.centers.tobytes(), result.objective) for result in results]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_one_seed_gives_one_result_on_any_threads_and_after_a_fork():
    expected = fingerprint(1)
    with ThreadPoolExecutor(3) as pool:
        assert all(found == expected for found in pool.map(fingerprint, [2, 3, 5]))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(fingerprint, [2]).get(120) == expected


def test_gaussian_noise_is_smoothed_away():
    truth = shapes(200, 200)
    image = noisy(40 + 60 * truth, 30)
    assert accuracy(acsfcm.segment(image, classes=4).labels, truth) < 0.8
    assert accuracy(acsfcm.segment(image, classes=4, smooth="auto").labels, truth) >= 0.99


@pytest.mark.parametrize("darkest", [0, 40, 75])
@pytest.mark.parametrize("share", [0.02, 0.2])
def test_salt_and_pepper_is_smoothed_away(darkest, share):
    truth = shapes(200, 200)
    draws = np.random.default_rng(0).random(truth.shape)
    image = np.where(draws < share / 2, 0, np.where(draws > 1 - share / 2, 255, darkest + 60 * truth)).astype(
        np.uint8
    )
    assert accuracy(acsfcm.segment(image, classes=4, smooth="auto").labels, truth) >= 0.99


def test_smoothing_keeps_thin_lines_and_leaves_a_clean_photo_nearly_alone():
    truth = shapes(200, 200)
    truth[8] = 3
    assert (acsfcm.segment(noisy(40 + 60 * truth, 15), classes=4, smooth="auto").labels[8] == 4).mean() > 0.95
    image = photo("astronaut.png")
    assert (
        accuracy(
            acsfcm.segment(image, classes=5, smooth="auto").labels, acsfcm.segment(image, classes=5).labels
        )
        > 0.97
    )


Y, X = np.indices((256, 256))
TEXTURES = {
    "stripes of two directions": (50 * np.sin(X * 0.8), 50 * np.sin(Y * 0.8)),
    "wide stripes": (np.where(X // 8 % 2, 50, -50), np.where(Y // 8 % 2, 50, -50)),
    "fine and coarse checks": (
        np.where((X // 2 + Y // 2) % 2, 50, -50),
        np.where((X // 8 + Y // 8) % 2, 50, -50),
    ),
    "plain and grainy": (0 * X, np.random.default_rng(0).normal(0, 30, X.shape)),
}


@pytest.mark.parametrize("pair", TEXTURES)
def test_texture_parts_two_textures_of_one_mean(pair):
    truth = (np.hypot(Y - 120, X - 140) < 85).astype(int)
    image = noisy(128 + np.choose(truth, TEXTURES[pair]), 3)
    assert accuracy(acsfcm.segment(image, classes=2, texture=1).labels, truth) >= 0.95


def drawn_classes(seed):
    """2 to 8 classes of unequal size, in grey or in colour, at least 4.5 noise deviations apart."""
    rng = np.random.default_rng(seed)
    count = 2 + seed % 7
    shares = np.cumsum(0.1 + rng.exponential(size=count))
    truth = np.searchsorted(shares / shares[-1], np.linspace(0, 0.9999, 128 * 128)).reshape(128, 128)
    if seed % 3 == 0:
        return noisy(
            rng.permutation(np.linspace(25, 230, count))[truth],
            rng.uniform(2, min(45 / (count - 1), 15)),
            seed,
        ), count
    while True:
        colours = rng.uniform(20, 235, (count, 3))
        if (np.linalg.norm(colours[:, None] - colours, axis=2) + 99 * np.eye(count)).min() > 70:
            return noisy(colours[truth], rng.uniform(2, 12), seed), count


def test_auto_finds_the_true_count():
    scenes = [drawn_classes(seed) for seed in range(1000, 1084)]
    assert np.mean([acsfcm.segment(image, classes="auto").count == count for image, count in scenes]) >= 0.95


def test_auto_is_useful_on_photos_and_shows_its_evidence():
    for name in ("coffee.png", "astronaut.png", "chelsea.png", "rocket.jpg", "ihc.png"):
        summary = acsfcm.segment(photo(name), classes="auto").summary()
        assert 3 <= summary["count"] <= 10
        assert str(summary["count"]) in summary["count_evidence"]["explained"]
    assert acsfcm.segment(noisy(np.full((99, 99), 128), 10), classes="auto").count == 1


@pytest.mark.parametrize("name", ["smooth", "texture", "spatial", "all"])
def test_a_model_from_the_first_release_gives_the_labels_that_it_gave_then(name):
    saved = ROOT / "tests/fixtures/models-0.1.0" / name
    found = acsfcm.segment(photo("chelsea.png", 3), model=saved.with_suffix(".json")).labels
    assert np.mean(found != np.array(Image.open(saved.with_suffix(".png")))) < 2e-4


def test_a_large_image_is_smoothed_briefly_and_its_model_says_so(tmp_path):
    truth = shapes(2100, 2000)
    noisy = (
        (truth * 40.0 + np.random.default_rng(0).normal(60, 15, truth.shape)).clip(0, 255).astype(np.uint8)
    )
    result = acsfcm.segment(noisy, classes=len(np.unique(truth)), smooth="auto")
    assert accuracy(result.labels[::3, ::3], truth[::3, ::3]) > 0.998
    result.model.save(tmp_path / "model.json")
    assert acsfcm.Model.load(tmp_path / "model.json").features == result.model.features
    assert result.model.features.noise.is_brief


def test_segment_spells_out_and_documents_every_option():
    assert set(acsfcm.segment.__kwdefaults__) == set(OPTIONS)
    assert all(option.help in acsfcm.segment.__doc__ for option in OPTIONS.values())


@pytest.mark.parametrize("options", [{}, {"regions": 7}, {"classes": 4, "smooth": 1}, {"points": [(90, 60)]}])
def test_a_cut_of_an_analysis_equals_segment(options):
    picture, reading = photo(step=3), {"deep": False, "mask": shapes(134, 200) != 3}
    analysis = acsfcm.analyze(picture, **reading)
    analysis.segment(regions=3)
    cut, whole = analysis.segment(**options), acsfcm.segment(picture, **reading, **options)
    assert np.array_equal(cut.memberships(), whole.memberships())
    with pytest.raises(acsfcm.AcsfcmError, match="give it to analyze"):
        analysis.segment(mask=reading["mask"])
