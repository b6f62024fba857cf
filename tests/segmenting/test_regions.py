from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scenes import COLOURS, accuracy, noisy, photo, shapes
from scipy import ndimage
from skimage.measure import label

import acsfcm
from acsfcm.measure.connected import Runs, keep_connected


def enlarged(image, times):
    return np.array(
        Image.fromarray(image).resize(
            (image.shape[1] * times, image.shape[0] * times), Image.Resampling.LANCZOS
        )
    )


@pytest.mark.parametrize("count", [1, 2, 7, 40, 300, 900])
@pytest.mark.parametrize("times", [1, 3])
def test_a_number_gives_exactly_that_many_connected_regions(count, times):
    labels = acsfcm.segment(enlarged(photo(), times), regions=count).labels
    assert labels.max() == label(labels, connectivity=1).max() == count
    assert (np.diff(np.bincount(labels.ravel())[1:]) <= 0).all()


@pytest.mark.parametrize("times", [1, 2])
def test_the_label_has_the_largest_membership(times):
    result = acsfcm.segment(enlarged(photo("astronaut.png"), times))
    memberships = result.memberships()
    assert np.array_equal(memberships.argmax(axis=2) + 1, result.labels)
    np.testing.assert_allclose(memberships.sum(axis=2), 1, atol=1e-5)
    assert 0.3 < memberships.max(axis=2).mean() < 0.99


@pytest.mark.parametrize(
    ("size", "least"), [((24, 32), 0.97), ((240, 320), 0.999), ((1500, 2000), 0.9995), ((300, 3000), 0.995)]
)
def test_a_drawing_gives_its_shapes_at_any_size(size, least):
    truth = shapes(*size)
    result = acsfcm.segment(COLOURS[truth])
    assert result.count == 4
    assert accuracy(result.labels, truth) >= least


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: noisy(image, 25),
        lambda image: image // 16,
        lambda image: image[..., 1],
        lambda image: np.dstack([image, image[..., :2] // 2]).astype(np.uint16) * 9,
        lambda image: 225 + image // 10,
    ],
    ids=["noisy", "dark", "grey", "five bands", "pale"],
)
def test_hard_pictures_still_give_their_shapes(spoil):
    truth = shapes(240, 320)
    colours = COLOURS + np.array([[0, 0, 0], [0, 50, 0], [0, 0, 0], [0, 0, 0]], np.uint8)
    assert accuracy(acsfcm.segment(spoil(colours[truth])).labels, truth) > 0.98


def test_a_photo_gives_nearly_the_same_regions_when_large():
    image = photo()
    assert (
        acsfcm.evaluate(
            acsfcm.segment(enlarged(image, 5)).labels[2::5, 2::5], acsfcm.segment(image).labels
        ).pri
        > 0.93
    )


def test_detail_gives_more_or_fewer():
    few, usual, many = (acsfcm.segment(photo(), detail=detail).count for detail in (0.3, 1, 3))
    assert few < usual < many


def test_a_picture_that_cannot_have_n_says_why():
    blank = np.full((50, 60, 3), 200, np.uint8)
    assert acsfcm.segment(blank).count == 1
    assert "one colour" in acsfcm.segment(blank, regions=3).notes[0]
    assert "too few pixels" in acsfcm.segment(photo()[:2, :2], regions=5).notes[0]
    islands = acsfcm.segment(photo(), regions=2, mask=shapes(400, 600) > 0)
    assert islands.count == 3
    assert "separate parts" in islands.notes[0]


def test_a_hairline_of_left_out_pixels_still_parts_regions():
    image = enlarged(photo(), 3)
    keep = np.ones(image.shape[:2], bool)
    keep[:, 901] = False
    for count in (2, 6, 15):
        result = acsfcm.segment(image, regions=count, mask=keep)
        assert result.count == label(result.labels, connectivity=1).max() == count
        assert np.array_equal(result.labels > 0, keep)


@pytest.mark.parametrize("seed", range(8))
def test_components_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 4, rng.integers(1, 30, 2))
    runs = Runs.of(labels)
    expected = label(labels, background=-1, connectivity=1)
    assert np.array_equal(runs.components(runs.neighbours())[0].repeat(runs.lengths) + 1, expected.ravel())
    by_corners = runs.components(runs.neighbours(corners=True))[0].repeat(runs.lengths) + 1
    assert np.array_equal(by_corners, label(labels, background=-1, connectivity=2).ravel())
    mended = keep_connected(runs).repeat(runs.lengths).reshape(labels.shape)
    assert np.array_equal(mended > 0, labels > 0)
    assert label(mended, connectivity=1).max() == len(np.unique(mended[mended > 0]))


@pytest.mark.parametrize("times", [1, 3])
def test_further_cuts_equal_fresh_ones_and_repeat_no_slow_step(times, monkeypatch):
    image = enlarged(photo(), times)
    cuts = [{"regions": 3}, {"regions": 80}, {"regions": 600}, {"detail": 0.5}, {"detail": 4}, {}]
    fresh = [acsfcm.segment(image, **options).labels for options in cuts]
    analysis = acsfcm.analyze(image)
    for step in ("make_working_image", "find_boundaries", "find_superpixels", "build_hierarchy"):
        monkeypatch.setattr(f"acsfcm.methods.analysis.{step}", None)
    with ThreadPoolExecutor(3) as pool:
        again = pool.map(lambda options: analysis.segment(**options).labels, cuts)
    assert all(map(np.array_equal, again, fresh))


def test_cuts_are_nested():
    analysis = acsfcm.analyze(photo("astronaut.png")[:321, :481])
    cuts = [analysis.segment(regions=count).labels.astype(int) for count in (2, 5, 6, 30, 200, 700)]
    for coarse, fine in pairwise(cuts):
        assert len(np.unique(fine * 1000 + coarse)) == fine.max()


def test_threads_do_not_change_regions_or_memberships():
    one, two = (acsfcm.segment(enlarged(photo(), 2), threads=threads, regions=5) for threads in (1, 2))
    assert np.array_equal(one.labels, two.labels)
    assert np.array_equal(one.memberships(), two.memberships())


@pytest.mark.parametrize("options", [{}, {"deep": True}, {"deep": True, "classes": 3}])
def test_nothing_depends_on_pixels_under_transparency(options):
    image = enlarged(photo(), 2)[:, :1101]
    alpha = np.where(shapes(*image.shape[:2]) == 2, 0, 255).astype(np.uint8)
    hidden = np.where(alpha[..., None], image, noisy(255 - image, 80))
    one, other = (
        acsfcm.segment(Image.fromarray(np.dstack([rgb, alpha])), **options) for rgb in (image, hidden)
    )
    assert np.array_equal(one.labels, other.labels)
    assert np.array_equal(one.memberships(), other.memberships())


def outline_length(labels):
    return np.count_nonzero(np.diff(labels, axis=0)) + np.count_nonzero(np.diff(labels, axis=1))


def test_an_outline_through_blur_and_grain_is_smooth():
    truth = np.hypot(*(np.indices((1500, 2000)) - 800)) < 500
    blurred = ndimage.gaussian_filter(np.where(truth, 170.0, 90.0), 8)
    labels = acsfcm.segment(noisy(blurred, 4), regions=2).labels
    assert accuracy(labels, truth) > 0.995
    assert outline_length(labels) < 1.08 * outline_length(truth)


def test_memberships_cross_a_soft_edge_gradually_and_a_sharp_one_at_once():
    def width_of_crossing(blur):
        step = ndimage.gaussian_filter1d((np.arange(480) >= 240).astype(float), blur)
        image = np.tile(
            (COLOURS[0] + step[:, None] * (COLOURS[3] - COLOURS[0])).astype(np.uint8), (320, 1, 1)
        )
        row = acsfcm.segment(image, regions=2).memberships()[160, 220:260, 0]
        share = (row - row.min()) / np.ptp(row)
        return np.count_nonzero((share > 0.05) & (share < 0.95))

    assert width_of_crossing(0.1) <= 1
    assert width_of_crossing(2) >= 3


def test_a_screenshot_falls_into_its_panels_and_no_border_cuts_a_cell():
    sheet = Image.new("RGB", (1600, 1000), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    pen.rectangle((0, 0, 1600, 70), (40, 60, 110))
    pen.rectangle((0, 70, 280, 1000), (238, 240, 244))
    cells = [(340 + 240 * column, 130 + 50 * row) for row, column in np.ndindex(12, 5)]
    for number, (x, y) in enumerate(cells):
        pen.text((30, 100 + 40 * (number % 10)), f"Report {number % 10}", "black", font)
        pen.rectangle((x, y, x + 240, y + 50), outline=(170, 170, 170))
        pen.text((x + 12, y + 14), f"Order {7919 * number}", "black", font)
    labels = acsfcm.segment(sheet).labels
    panels = [labels[5:65], labels[80:, :270], labels[780:, 300:]]
    assert [len(np.unique(panel)) for panel in panels] == [1, 1, 1]
    assert len({panel[0, 0] for panel in panels} | {labels[400, 900]}) == 4
    assert all(len(np.unique(labels[y + 8 : y + 42, x + 8 : x + 232])) == 1 for x, y in cells)


@pytest.mark.parametrize(("deep", "least_covering", "most_vi"), [(False, 0.69, 1.2), (True, 0.74, 1.02)])
def test_quality_on_public_photos(data, deep, least_covering, most_vi):
    scores = [
        acsfcm.evaluate(acsfcm.segment(path, deep=deep), path.parents[1] / "truth" / f"{path.stem}.mat")
        for path in sorted((data / "bsds500/val/images").glob("*.jpg"))[::4]
    ]
    assert np.mean([score.covering for score in scores]) > least_covering
    assert np.mean([score.vi for score in scores]) < most_vi
