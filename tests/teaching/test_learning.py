import json

import numpy as np
import PIL.Image
import pytest
from scenes import COLOURS, SAMPLES, fcm_formula, noisy, photo, shapes
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score
from teaching_scenes import scene, share_right, strokes
from threadpoolctl import threadpool_limits

import acsfcm
from acsfcm.core.image import Image
from acsfcm.core.settings import Settings
from acsfcm.features.filter_bank import FilterBank
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.taught import training
from acsfcm.methods.taught.fitting import fit_examples
from acsfcm.methods.taught.preview import Preview
from acsfcm.networks.backbone import BACKBONE


@pytest.fixture(scope="module")
def model():
    image, truth = scene()
    return acsfcm.learn([image], [strokes(truth)])


def test_strokes_teach_classes_that_hold_in_another_picture(model):
    image, truth = scene(1)
    result = acsfcm.segment(image, model=model)
    assert share_right(result, truth) > 0.985
    assert not result.notes


def test_texture_is_used_when_colour_cannot_tell():
    def picture(truth, seed):
        grain = np.random.default_rng(seed).normal(0, 1, truth.shape)
        smooth = gaussian_filter(grain, 2)
        return (128 + 25 * np.where(truth, grain, smooth / smooth.std())).clip(0, 255).astype(np.uint8)

    truth = (shapes() > 0).astype(int)
    model = acsfcm.learn([picture(truth, 0)], [strokes(truth)])
    assert share_right(acsfcm.segment(picture(truth[::-1], 1), model=model), truth[::-1]) > 0.9


@pytest.mark.parametrize(
    ("bands", "dtype"), [(1, np.uint8), (2, np.int16), (7, np.float32), (150, np.uint16)]
)
def test_any_number_and_type_of_bands(bands, dtype):
    rng, truth = np.random.default_rng(bands), shapes(60, 80)
    spectra = rng.permuted(np.tile([[50], [100], [150], [200]], bands), axis=0)
    first, second = (
        (spectra[part] + rng.normal(0, 6, (60, 80, bands))).astype(dtype) for part in (truth, truth[::-1])
    )
    model = acsfcm.learn([first], [truth], channel_axis=-1)
    assert share_right(acsfcm.segment(second, model=model, channel_axis=-1), truth[::-1]) > 0.99


def test_a_small_band_counts_beside_a_large_one():
    rng, truth = np.random.default_rng(0), (shapes() > 0).astype(int)
    image = np.dstack([rng.normal(2000, 500, truth.shape), 0.3 * truth + rng.normal(0, 0.03, truth.shape)])
    assert share_right(acsfcm.segment(image, examples=strokes(truth), channel_axis=-1), truth) > 0.98


@pytest.mark.parametrize("sigma", [0, 3])
def test_one_marked_pixel_a_class_is_enough_for_plain_colours(sigma):
    truth, marks = shapes(), np.ma.masked_all((120, 160), int)
    for place in ((3, 3), (30, 80), (86, 43), (86, 120)):
        marks[place] = truth[place]
    result = acsfcm.segment(noisy(COLOURS[truth], sigma), examples=marks)
    assert share_right(result, truth) > 0.98
    assert not any("unlike" in note for note in result.notes)


def test_a_rare_class_is_learned():
    truth = np.zeros((400, 400), int)
    truth[:, 200:], truth[50:55, 50:55] = 1, 2
    result = acsfcm.segment(
        noisy(COLOURS[truth[::-1]], 8, 1), model=acsfcm.learn([noisy(COLOURS[truth], 8)], [truth])
    )
    assert 20 <= (result.labels[::-1][truth == 2] == 3).sum() <= (result.labels == 3).sum() <= 35


def test_each_image_may_show_other_classes():
    (first, truth), (second, other_truth) = scene(0), scene(1)
    marks = [
        np.ma.masked_where(truth > 1, strokes(truth)),
        np.ma.masked_where(other_truth < 2, strokes(other_truth)),
    ]
    assert share_right(acsfcm.segment(scene(2)[0], model=acsfcm.learn([first, second], marks)), truth) > 0.97


def test_memberships_are_those_of_fuzzy_c_means_added_up_by_class(model):
    image, taught = Image(scene(1)[0], True, white=255.0), model.taught
    features = model.features.of(image, np.s_[0:120, 0:160]).T
    projection = taught.projection
    places = (features.clip(projection.low, projection.high) - projection.low) @ projection.weights.T
    of_centres, _ = fcm_formula(places, model.centers, model.m)
    expected = of_centres @ np.eye(4)[np.array(model.labels) - 1]
    result = acsfcm.segment(image.pixels, model=model)
    shares, is_usual = result.memberships().reshape(-1, 4), taught.appearances.strangeness(features.T) == 0
    assert is_usual.mean() > 0.9
    assert np.allclose(shares[is_usual], expected[is_usual], atol=1e-3)
    assert np.allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert np.array_equal(shares.argmax(axis=1) + 1, result.labels.ravel())


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    points, axes, centres = rng.normal(size=(5, 40)), rng.normal(size=(3, 5)), rng.normal(size=(6, 3))
    own = (np.arange(6)[:, None] % 2 == rng.integers(2, size=40)).astype(float)

    def loss():
        lifted = np.pad(centres, [(0, 0), (0, 1)], constant_values=training._SOFTENING**0.5)
        shares, _ = fcm_formula(np.pad((axes @ points).T, [(0, 0), (0, 1)]), lifted, training.M)
        return -np.log((shares * own.T).sum(axis=1)).mean()

    for values, gradient in zip(
        (axes, centres), training._gradients(points, own, axes, centres), strict=True
    ):
        before, step = loss(), 1e-7 * rng.normal(size=values.shape)
        values += step
        assert loss() - before == pytest.approx((gradient * step).sum(), rel=1e-2)


def test_uncertainty_finds_wrong_pixels():
    truth = shapes()
    model = acsfcm.learn([noisy(COLOURS[truth], 120)], [truth], unmarked="none")
    result = acsfcm.segment(noisy(COLOURS[truth[::-1]], 120, 1), model=model)
    is_wrong = result.labels != truth[::-1] + 1
    assert roc_auc_score(is_wrong.ravel(), -result.memberships().max(axis=2).ravel()) > 0.9


def test_a_thing_that_nobody_marked_is_doubted():
    image, truth = scene()
    result = acsfcm.segment(image, examples=np.ma.masked_where(truth == 3, strokes(truth)))
    certainty = result.memberships().max(axis=2)
    assert np.median(certainty[truth == 3]) < 0.8 < 0.95 < np.median(certainty[truth != 3])


def test_scores_are_on_marks_left_out_and_name_the_confused_pair():
    truth = shapes()
    images = [noisy(COLOURS[[0, 1, 2, 2]][truth], 5, seed) for seed in range(3)]
    # The disc and the diamond look alike, and swap classes from image to image.
    marks = [np.array(order)[truth] for order in ([0, 1, 2, 3], [0, 1, 3, 2], [0, 1, 2, 3])]
    *_, scores, confused = acsfcm.learn(images, marks).taught.notes
    ious = [float(part.split()[-1].rstrip(".")) for part in scores.split(": ")[1].split(", ")]
    assert min(ious[:2]) > 0.9 and max(ious[2:]) < 0.6
    assert "label 3 (marked 2) and label 4 (marked 3)" in confused


def test_plant_cover_holds_from_bare_soil_to_a_closed_canopy():
    model = acsfcm.learn(sorted((SAMPLES / "field").iterdir()), SAMPLES / "marks")
    assert model.names == {1: "soil", 2: "plant"}
    # As sample_images/draw_field.py prints them.
    for name, cover in {"bare": 0.0, "seedlings": 0.042, "rows": 0.174, "canopy": 0.999}.items():
        result = acsfcm.segment(SAMPLES / "field" / f"{name}.jpg", model=model)
        assert (result.labels == 2).mean() == pytest.approx(cover, abs=0.007)
        assert not result.notes and result.summary()["uncertainty"] < 0.05
    for other in (photo("ihc.png", 2), photo("astronaut.png", 2), np.zeros((40, 40, 3), np.uint8)):
        result = acsfcm.segment(other, model=model)
        assert "unlike any example" in result.notes[-1]
        assert result.summary()["uncertainty"] > 0.2


def test_grey_saved_as_rgb_gives_what_grey_does():
    truth = shapes()
    grey = noisy(60 + 40 * truth, 25)
    first, second = (acsfcm.segment(image, examples=truth) for image in (grey, np.dstack([grey] * 3)))
    assert np.array_equal(first.labels, second.labels)


def test_an_image_without_a_single_mark_does_no_harm(model):
    image, truth = scene()
    with_blank = acsfcm.learn([image, image[::-1]], [strokes(truth), np.ma.masked_all_like(truth)])
    assert np.array_equal(with_blank.centers, model.centers)


def test_threads_change_nothing():
    image, truth = scene(height=500, width=600)
    models = []
    for count in (1, 3):
        with threadpool_limits(count):
            models.append(acsfcm.learn([image], [strokes(truth, 40)], threads=count).to_json())
    assert models[0] == models[1]


def test_left_out_pixels_are_not_learned_from():
    image, truth = scene()
    image = np.where((np.arange(160) < 30)[:, None], np.nan, image / 255)
    result = acsfcm.segment(image, examples=truth)
    assert not result.labels[:, :30].any()
    assert (result.labels == truth + 1)[:, 30:].mean() > 0.99


def test_shading_is_removed_for_learning_and_again_for_each_image():
    truth = (np.indices((160, 200)) % 20 < 8).all(axis=0).astype(int)
    light = np.linspace(0.4, 1, 200)
    first, second = (noisy(np.where(truth, 220, 150) * ramp, 2) for ramp in (light, light[::-1]))
    model = acsfcm.learn([first], [truth], shading=True)
    assert json.loads(model.to_json())["shading"]
    assert share_right(acsfcm.segment(second, model=model), truth) > 0.99


def test_a_preview_is_every_few_pixels_of_the_result():
    pixels, truth = scene(height=400, width=450)
    analysis, settings = ImageAnalysis(Image(pixels, True, white=255.0)), Settings()
    preview = Preview.of(analysis, FilterBank.for_image(analysis.image), settings, side=160)
    marks = (strokes(truth, 10) + 1).filled(0).astype(np.uint8)
    model = fit_examples([preview.sample(marks, unmarked=0)], {}, settings, quick=True)
    (labels, largest), result = preview.assign(model), acsfcm.segment(pixels, model=model)
    assert np.array_equal(labels, result.labels[::3, ::3])
    assert np.array_equal(largest, result.memberships().max(axis=2)[::3, ::3])
    assert share_right(result, truth) > 0.98


def test_zero_among_strokes_must_be_explained():
    image, truth = scene()
    marks = (strokes(truth) + 1).filled(0).astype(np.uint8)
    for ambiguous in (marks, marks * (marks == 2), PIL.Image.fromarray(marks)):
        with pytest.raises(acsfcm.AcsfcmError, match=r"--unmarked 0 .* --unmarked none"):
            acsfcm.learn([image], [ambiguous])
    assert acsfcm.learn([image], [marks], unmarked=0).taught.ids == {1: 1, 2: 2, 3: 3, 4: 4}
    assert acsfcm.learn([image], [marks], unmarked="none").count == 5


@pytest.mark.parametrize("sigma", [0, 60])
def test_zero_in_a_mask_of_thin_things_is_a_class(sigma):
    truth = np.zeros((120, 160), np.uint8)
    truth[20::40, 10:150], truth[10:110, 40:42] = 1, 2
    assert acsfcm.learn([noisy(COLOURS[truth], sigma)], [truth]).count == 3


@pytest.mark.parametrize(
    ("marks_of", "remedy"),
    [
        (lambda truth: [np.ma.masked_not_equal(truth, 2)], "at least two classes"),
        (lambda truth: [np.ma.masked_all_like(truth)], "at least two classes"),
        (lambda truth: [truth[:100]], "160"),
        (lambda truth: [truth, truth], "marks for each image"),
        (lambda truth: [np.arange(truth.size).reshape(truth.shape) % 300], "same number"),
    ],
)
def test_unusable_marks_name_the_remedy(marks_of, remedy):
    image, truth = scene()
    with pytest.raises(acsfcm.AcsfcmError, match=remedy):
        acsfcm.learn([image], marks_of(truth))


def test_numbered_objects_are_one_class():
    rows, columns = np.indices((100, 100))
    objects = (1 + rows // 20 * 5 + columns // 20) * ((rows % 20 > 10) & (columns % 20 > 10))
    image = noisy(np.where(objects, 200, 50), 10)
    result = acsfcm.segment(image, examples=objects)
    assert result.model.names == {1: "background", 2: "object"}
    assert result.model.classifier.diameter == pytest.approx(2 * (81 / np.pi) ** 0.5, abs=0.01)
    assert share_right(result, objects > 0) > 0.99
    assert acsfcm.learn([image], [objects], unmarked="none").count == 26


def test_deep_scores_join_the_features_and_outlines_stay_exact(tmp_path):
    try:
        BACKBONE.session()
    except acsfcm.AcsfcmError as error:
        pytest.skip(str(error))
    (image, truth), (other, other_truth) = scene(0), scene(1)
    model = acsfcm.learn([image], [strokes(truth)], deep=True)
    model.save(tmp_path / "model.json")
    result = acsfcm.segment(other, model=tmp_path / "model.json")
    assert np.abs(model.taught.projection.weights[:, -4:]).max() > 0.1
    assert share_right(result, other_truth) > 0.98
    assert np.array_equal(result.memberships(), acsfcm.segment(other, model=model).memberships())
