"""What a file declares is believed, a convention applies only where it plainly fits, and the rest stops."""

import numpy as np
import pytest
import rasterio
import tifffile
from mask_makers import COLORS, VOC_COLORS, blobs, cell, save
from PIL import Image, ImageDraw
from scipy import ndimage

from acsfcm import AcsfcmError, evaluate

DISC = cell() > 0
WHITE = DISC * np.uint8(255)
PHOTO = np.random.default_rng(0).integers(100, 120, (*DISC.shape, 3), np.uint8)


def geotiff(path, pixels, west=0, **options):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000 + west, 0, -10, 4e6)}
    with rasterio.open(
        path, "w", "GTiff", *pixels.shape[::-1], 1, dtype=pixels.dtype, **place, **options
    ) as file:
        file.write(pixels, 1)
    return path


def folder(tmp_path, truths, **options):
    """Blank predictions, scored against these truths."""
    for index, truth in enumerate(truths):
        save(tmp_path / "t" / f"{index}.png", *truth if isinstance(truth, tuple) else [truth])
        save(tmp_path / "p" / f"{index}.png", WHITE * 0)
    return evaluate(tmp_path / "p", tmp_path / "t", strict=False, boundaries=False, **options)


@pytest.mark.parametrize(("nodata", "dtype"), [(-9999, "f4"), (np.nan, "f4"), (-3.4e38, "f4"), (200, "u1")])
def test_no_data_is_void(tmp_path, nodata, dtype):
    truth = geotiff(
        tmp_path / "t.tif", np.where(DISC, cell(), np.float32(nodata)).astype(dtype), nodata=nodata
    )
    scores = evaluate(cell(), truth, match="none")
    assert (scores.mean_iou, scores.ignored) == (1, pytest.approx(1 - DISC.mean()))


def test_ignore_adds_to_declared_void_and_none_lifts_it(tmp_path):
    truth = geotiff(tmp_path / "t.tif", cell(), nodata=0)
    assert [each.label for each in evaluate(cell(), truth, ignore=1).classes] == [2]
    assert evaluate(cell(), truth, ignore="none").ignored == 0


@pytest.mark.parametrize(
    "truth",
    [np.where(DISC, cell(), np.nan), np.ma.masked_array(cell(), ~DISC), np.where(DISC, cell(), np.int8(-1))],
)
def test_nan_masked_pixels_and_minus_one_are_void(truth):
    assert evaluate(cell(), truth).ignored == pytest.approx(1 - DISC.mean())


def test_ignore_takes_ranges():
    truth = np.kron(np.arange(10)[None], np.ones((4, 4), int))
    assert [each.label for each in evaluate(truth, truth, ignore="0-3,5,7-8").classes] == [4, 6, 9]


def test_maps_of_other_places_are_not_compared(tmp_path):
    with pytest.raises(AcsfcmError, match="another grid"):
        evaluate(geotiff(tmp_path / "a.tif", cell()), geotiff(tmp_path / "b.tif", cell(), west=10))


def with_pixels(mask, value, side=1):
    mask = mask.copy()
    mask[:side, :side] = value
    return mask


ODD_FILES = {
    "a stray pixel": with_pixels(WHITE, 12),
    "a stray 1": with_pixels(WHITE, 1),
    "a dab": with_pixels(WHITE, 12, 8),
    "a third level": with_pixels(WHITE, 128, 8),
    "class numbers": cell(),
    "colours": COLORS[cell()],
    "VOC with void": (with_pixels(cell(), 255, 8), VOC_COLORS),
}


@pytest.mark.parametrize("odd", ODD_FILES)
def test_one_odd_file_does_not_change_how_the_others_are_read(tmp_path, odd):
    scores = folder(tmp_path, [ODD_FILES[odd], *[WHITE] * 4])
    assert [image.accuracy for image in scores.images[-4:]] == pytest.approx([1 - DISC.mean()] * 4)
    assert [each.label for each in scores.classes] == [0, 255]
    assert all("0.png" in problem and "pass --" in problem for problem in scores.problems)


@pytest.mark.parametrize(
    ("options", "classes"), [({"ignore": 12}, 2), ({"threshold": 0.5}, 2), ({"as_stored": True}, 3)]
)
def test_each_remedy_settles_a_stray_pixel(options, classes):
    truth = Image.fromarray(ODD_FILES["a stray pixel"])
    with pytest.raises(AcsfcmError, match="lone pixels are 12"):
        evaluate(DISC, truth)
    assert len(evaluate(DISC, truth, **options).classes) == classes


@pytest.mark.parametrize("levels", [(0, 1, 255), (0, 20, 100, 255)])
def test_255_that_could_be_either_is_refused(tmp_path, levels):
    truths = [np.uint8(levels)[blobs(0, len(levels), DISC.shape)], WHITE]
    try:
        problems = folder(tmp_path, truths).problems
    except AcsfcmError as error:
        problems = [str(error)]
    assert "--ignore 255" in problems[0]
    assert not folder(tmp_path, truths, ignore=255).problems


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("lines", [5, 30, 200])
def test_thin_objects_are_never_taken_for_noise(mode, lines):
    rng, picture = np.random.default_rng(lines), Image.new(mode, (400, 400))
    for index in range(lines + 5):
        draw = ImageDraw.Draw(picture).ellipse if index < 5 else ImageDraw.Draw(picture).line
        start = rng.integers(0, 340, 2)
        draw(
            [*start, *start + rng.integers(20, 60, 2)], fill=tuple(rng.integers(30, 255, len(mode)).tolist())
        )
    assert (
        evaluate(np.zeros((400, 400)), picture, instances=True).true_objects
        == len(picture.getcolors(999)) - 1
    )


SOFT = {
    "blurred": ndimage.gaussian_filter(WHITE, 4),
    "16-bit": ndimage.gaussian_filter(WHITE * np.uint16(257), 2),
    "probabilities": ndimage.gaussian_filter(DISC * 0.9 + 0.05, 2),
    "averaged": np.array(Image.fromarray(WHITE).resize((224, 192), Image.BICUBIC).reduce(2)),
    "red": ndimage.gaussian_filter(COLORS[DISC * 1], (1, 1, 0)),
    "cut-out": np.dstack([PHOTO, ndimage.gaussian_filter(WHITE, 2)]),
    "flat cut-out": np.dstack([COLORS[cell()], WHITE]),
}


@pytest.mark.parametrize("name", SOFT)
def test_soft_masks_and_cut_outs_are_cut_at_half(name):
    soft = SOFT[name] if name == "probabilities" else Image.fromarray(SOFT[name])
    assert evaluate(soft, DISC).mean_iou > 0.98


@pytest.mark.parametrize("truth", [SOFT["blurred"], with_pixels(cell(), 9), with_pixels(WHITE, 100)])
def test_an_array_is_believed(truth):
    scores = evaluate(truth, truth, ignore="none")
    assert (scores.accuracy, len(scores.classes)) == (1, len(np.unique(truth)))


@pytest.mark.parametrize("threshold", [0.1, 0.9, 200])
def test_the_threshold_moves_the_cut(threshold):
    level = threshold if threshold > 1 else 255 * threshold
    assert evaluate(SOFT["blurred"], SOFT["blurred"] > level, threshold=threshold, match="none").mean_iou == 1


def test_a_shaded_photo_is_not_a_mask(tmp_path):
    shading = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 900, PHOTO.shape), (12, 12, 0))
    photo = ((PHOTO + shading).clip(0, 255) * DISC[..., None]).astype(np.uint8)
    with pytest.raises(AcsfcmError, match="photo"):
        evaluate(save(tmp_path / "a.jpg", photo), DISC)


@pytest.mark.parametrize("slices", [3, 4])
def test_a_few_slices_are_not_colours(tmp_path, slices):
    volume = np.stack([cell(5 * index) for index in range(slices)])
    for name, pixels in ("numbers.tif", volume), ("white.tif", (volume > 0) * np.uint8(255)):
        tifffile.imwrite(tmp_path / name, pixels, photometric="rgb", planarconfig="separate")
    assert evaluate(volume, tmp_path / "numbers.tif").mean_iou == 1
    for unclear in tmp_path / "white.tif", np.moveaxis(volume, 0, 2):
        with pytest.raises(AcsfcmError, match="--channel-axis none"):
            evaluate(unclear, unclear)
    assert evaluate(volume > 0, tmp_path / "white.tif", channel_axis=None).mean_iou == 1


@pytest.mark.parametrize("listed", ["background\nleaf", "leaf\nbackground"])
def test_black_is_the_background_wherever_the_list_puts_it(tmp_path, listed):
    (tmp_path / "labels.txt").write_text(listed)
    scores = evaluate(DISC, save(tmp_path / "a.png", WHITE))
    assert {each.name: each.true_pixels for each in scores.classes}["leaf"] == DISC.sum()


def test_a_black_and_white_mask_with_a_clear_corner_is_no_cut_out():
    opacity = with_pixels(np.full_like(WHITE, 255), 0, 5)
    assert evaluate(np.dstack([WHITE] * 3 + [opacity]), DISC).mean_iou > 0.99


@pytest.mark.parametrize("value", [1, 100, 254])
def test_a_small_clump_in_a_black_and_white_truth_is_refused(value):
    with pytest.raises(AcsfcmError, match="pass --ignore"):
        evaluate(DISC, Image.fromarray(with_pixels(WHITE, value, 3)))


def test_a_dab_in_half_of_the_truths_does_not_void_the_foreground(tmp_path):
    with pytest.raises(AcsfcmError, match="--ignore 255"):
        folder(tmp_path, [with_pixels(WHITE, 12, 12), WHITE])


def test_a_soft_mask_is_cut_around_its_void(tmp_path):
    is_void = with_pixels(WHITE * 0, 1, 9) > 0
    scores = evaluate(
        DISC, geotiff(tmp_path / "t.tif", np.where(is_void, -9, np.int16(SOFT["blurred"])), nodata=-9)
    )
    assert scores.mean_iou > 0.98
    assert scores.ignored == pytest.approx(is_void.mean())


@pytest.mark.parametrize("brightest", [50, 100])
def test_a_dim_soft_mask_is_not_many_labels(brightest):
    dim = np.rint(ndimage.gaussian_filter(DISC * float(brightest), 2))
    assert evaluate(Image.fromarray(np.uint8(dim)), DISC).mean_iou > 0.98


def test_two_probabilities_are_cut_like_any_others():
    assert evaluate(np.where(DISC, 0.9, 0.1), DISC, match="none").mean_iou == 1


def test_black_and_white_does_not_number_objects():
    two = np.hstack([WHITE, WHITE])
    objects = ndimage.label(two)[0]
    for predicted, truth in (objects, two), (two, objects):
        with pytest.raises(AcsfcmError, match=r"one label in 2 pieces.*--as-stored"):
            evaluate(predicted, truth, instances=True)
    assert evaluate(objects, two, instances=True, as_stored=True).true_objects == 1
    assert evaluate(WHITE, WHITE, instances=True).object_f1 == 1


@pytest.mark.parametrize(("first", "regions"), [(1, 3), (0, 12)])
def test_a_region_map_may_have_a_tiny_region(first, regions):
    truth = with_pixels(np.kron(np.arange(regions)[None], np.ones((50, 20), int)), regions) + first
    assert evaluate(truth, [Image.fromarray(np.uint8(truth))] * 2).pri == 1


def test_regions_numbered_in_turn_are_no_ramp():
    truth = np.kron(np.arange(1, 51).reshape(5, 10), np.ones((6, 6), int))
    truth = np.hstack([np.full((30, 40), 1), truth, np.full((30, 40), 50)])
    assert len(evaluate(truth, Image.fromarray(np.uint8(truth))).classes) == 50


def test_a_list_may_have_a_background_of_the_users_beside_cvats(tmp_path):
    colours = np.uint8([[0, 0, 0], [250, 50, 80], [10, 200, 250]])
    (tmp_path / "labelmap.txt").write_text("Background:10,200,250::\nleaf:250,50,80::\nbackground:0,0,0::\n")
    scores = evaluate(cell(), save(tmp_path / "a.png", colours[cell()]))
    assert ([each.name for each in scores.classes], scores.accuracy) == (
        ["Background", "leaf", "background"],
        1,
    )
