import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from mask_makers import COLORS, PERFECT, VOC_COLORS, blobs, cell, headline, result, save
from PIL import Image

from acsfcm import AcsfcmError, evaluate


def bsds(labels):
    people = np.empty((1, 1), object)
    people[0, 0] = {"Segmentation": labels.astype(np.uint16) + 1, "Boundaries": labels * 0}
    return {"groundTruth": people}


ENCODINGS = {
    "grey.png": lambda path, labels: save(path, labels * 85),
    "palette.png": lambda path, labels: save(path, labels, COLORS),
    "deep.png": lambda path, labels: save(path, labels.astype(np.uint16) + 1000),
    "rgb.png": lambda path, labels: save(path, COLORS[labels]),
    "grey-as-rgb.bmp": lambda path, labels: save(path, np.dstack([labels] * 3)),
    "deep-rgb.png": lambda path, labels: path.write_bytes(
        imagecodecs.png_encode(np.dstack([labels] * 3).astype("u2"))
    ),
    "clear.png": lambda path, labels: save(
        path, np.dstack([COLORS[labels] * (labels > 1)[..., None], (labels > 0) * np.uint8(255)])
    ),
    "deep.tif": lambda path, labels: tifffile.imwrite(path, labels.astype(">u2") * 300, compression="zlib"),
    "float.tif": lambda path, labels: tifffile.imwrite(path, labels.astype("f4")),
    "palette.tif": lambda path, labels: save(path, labels, COLORS),
    "plain.npy": lambda path, labels: np.save(path, labels.astype(int) - 5),
    "scaled.npy": lambda path, labels: np.save(path, labels.astype("f4") / 255),
    "one-hot.npy": lambda path, labels: np.save(path, np.eye(4)[labels]),
    "bsds.mat": lambda path, labels: scipy.io.savemat(path, bsds(labels)),
    "plain.mat": lambda path, labels: scipy.io.savemat(path, {"labels": labels}),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_gives_the_same_scores(tmp_path, name):
    predicted, truth = blobs(1, 5), blobs(2)
    ENCODINGS[name](tmp_path / name, truth)
    assert headline(evaluate(predicted, tmp_path / name)) == pytest.approx(
        headline(evaluate(predicted, truth))
    )


def test_two_class_masks_agree_on_white(tmp_path):
    white = blobs(0, 2) == 1
    tifffile.imwrite(tmp_path / "inverted.tif", ~white, photometric="miniswhite", software="scanner")
    masks = [
        white,
        white * 255,
        save(tmp_path / "a.png", white),
        tmp_path / "inverted.tif",
        Image.fromarray(white),
    ]
    assert {evaluate(one, other, match="none").accuracy for one in masks for other in masks} == {1}


def folders(tmp_path, truths, predictions=None, **options):
    for index, truth in enumerate(truths):
        save(tmp_path / "t" / f"{index}.png", *truth if isinstance(truth, tuple) else [truth])
    for index, predicted in enumerate(predictions or ()):
        save(tmp_path / "p" / f"{index}.png", predicted)
    return evaluate(tmp_path / ("p" if predictions else "t"), tmp_path / "t", **options)


def names(scores):
    return [each.name for each in scores.classes]


def striped(*values):
    return np.kron([values], np.ones((2, 2))).astype(np.uint8)


@pytest.mark.parametrize(
    ("sets", "is_void"),
    [
        ([(0, 255)], False),
        ([(0, 128, 255)], False),
        ([(0, 85, 170, 255)], False),
        ([range(256)], False),
        ([(0, 1, 255)], True),
        ([(*range(150), 255)], True),
        ([(0, 255), (0, 1, 2, 255)], True),
        ([(0, 255), (0, 128)], False),
    ],
)
def test_255_is_decided_once_for_the_set(tmp_path, sets, is_void):
    scores = folders(tmp_path, [striped(*values) for values in sets])
    assert scores.images[0].ignored == pytest.approx(is_void / len(sets[0]))


def test_ignore_settles_it():
    truth = striped(0, 1, 2, 255)
    assert names(evaluate(truth, truth, ignore="none")) == ["0", "1", "2", "255"]
    assert names(evaluate(truth, truth, ignore=[0, "255"])) == ["1", "2"]
    colored = COLORS[striped(0, 1, 2, 2, 2)]
    assert names(evaluate(colored, colored, ignore=["250,50,83", "#000000"])) == ["#33ddff"]


def test_voc_colours_are_class_numbers_and_its_255_is_always_void(tmp_path):
    truth = striped(0, 1, 3, 255, 255)
    for mask in save(tmp_path / "a.png", truth, VOC_COLORS), truth, VOC_COLORS[truth]:
        scores = evaluate(VOC_COLORS[striped(0, 1, 3, 0, 0)], mask, match="none")
        assert (scores.ignored, scores.mean_iou) == (0.4, 1)
    assert evaluate(striped(0, 0), save(tmp_path / "b.png", striped(0, 255), VOC_COLORS)).ignored == 0.5


def test_one_colour_table_serves_the_set(tmp_path):
    scores = folders(tmp_path, [COLORS[striped(0, 2)], COLORS[striped(1, 2)], COLORS[striped(0, 3)]])
    assert {each.name: each.true_pixels for each in scores.classes} == {
        "0": 8,
        "255": 4,
        "#33ddff": 8,
        "#fa3253": 4,
    }


def test_shuffled_palettes_are_read_by_colour(tmp_path):
    scores = folders(tmp_path, [(striped(0, 1, 1), COLORS[[0, 1]]), (striped(1, 0, 0), COLORS[[1, 0]])])
    assert [each.true_pixels for each in scores.classes] == [8, 16]


def test_one_bit_and_grey_masks_share_their_white(tmp_path):
    assert names(folders(tmp_path, [striped(0, 1) > 0, striped(0, 255)])) == ["0", "255"]


def test_a_labelmap_names_and_numbers_the_colours(tmp_path):
    lines = (
        "# label:color_rgb:parts:actions",
        "background:0,0,0::",
        "sky:51,221,255::",
        "red car:250, 50, 83::",
    )
    (tmp_path / "labelmap.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    scores = folders(
        tmp_path, [COLORS[striped(0, 1, 2)]], [striped(0, 2, 1)], match="none", ignore="background"
    )
    assert (names(scores), scores.accuracy) == (["sky", "red car"], 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a:1,2::", "line 1"),
        (b"a:1,2,3::\nb:1,2,3::", "line 2 repeats"),
        (b"\xe9:1,2,3::", "UTF-8"),
        (b"", "no classes"),
    ],
)
def test_a_bad_labelmap_is_refused(tmp_path, text, message):
    (tmp_path / "labelmap.txt").write_bytes(text)
    with pytest.raises(AcsfcmError, match=message):
        evaluate(blobs(0), blobs(0), labelmap=tmp_path / "labelmap.txt")


def test_colours_are_not_compared_with_numbers_unmatched():
    with pytest.raises(AcsfcmError, match="--labelmap"):
        evaluate(blobs(0), COLORS[blobs(0)], match="none")


def test_our_files_are_known_by_their_mark(tmp_path):
    labels = striped(0, 1, 2, 255)
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([labels] * 2), photometric="minisblack", metadata=None, software="acsfcm"
    )
    ours = save(tmp_path / "a.png", labels, VOC_COLORS, ours=True)
    truth = striped(1, 2, 3, 4)
    assert evaluate(ours, truth).accuracy == 0.75
    assert evaluate(tmp_path / "a.tif", result([truth, truth])).accuracy == 0.75
    assert evaluate(save(tmp_path / "b.png", labels % 4, COLORS), truth).accuracy == 1
    assert headline(evaluate(ours, ours)) == PERFECT


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert evaluate(blobs(0), save(tmp_path / "a.png", np.rot90(blobs(0)), exif=exif)).accuracy == 1


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("quality", [50, 75, 95, 100])
@pytest.mark.parametrize("values", [[0, 255, 0], [0, 128, 255], COLORS[:3]], ids=["two", "three", "colour"])
def test_classes_are_recovered_from_jpeg(tmp_path, values, quality, resaved):
    clean = np.array(values, np.uint8)[cell()]
    path = save(tmp_path / "a.jpg", clean, quality=quality)
    path = save(tmp_path / "a.png", np.array(Image.open(path))) if resaved else path
    scores = evaluate(clean, path)
    assert len(scores.classes) == len(np.unique(values, axis=0))
    assert scores.accuracy > 0.995
    assert "soft or JPEG edges" in " ".join(scores.reading["truth"])


def test_recovered_classes_are_spelled_like_the_clean_ones(tmp_path):
    save(tmp_path / "t" / "noisy.jpg", COLORS[cell()], quality=50)
    assert names(folders(tmp_path, [COLORS[cell(5)]])) == ["0", "#33ddff", "#fa3253"]


def test_what_cannot_be_recovered_is_refused(tmp_path):
    photo = np.random.default_rng(0).integers(0, 256, (96, 112, 3), np.uint8)
    for path in save(tmp_path / "a.jpg", cell()), save(tmp_path / "a.png", photo):
        with pytest.raises(AcsfcmError, match=r"JPEG.*--as-stored"):
            evaluate(cell(), path)
        assert evaluate(path, path, as_stored=True).pri == 1


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 6, 7, 9, 12])
def test_ramps_of_class_numbers_are_not_soft_edges(width):
    y, x = np.indices((100, 100))
    for labels in x // width % 9, (x + y) // width % 40, (y // width * 9 + x // width) % 100:
        picture = Image.fromarray(np.uint8(labels))
        assert len(evaluate(picture, x, match="many-to-one").images[0].matches) == len(np.unique(labels))


@pytest.mark.parametrize("step", [1, 3])
def test_speckled_and_tiny_labels_are_not_noise(step):
    speckled = np.where(cell() > 0, np.random.default_rng(0).integers(1, 80, (96, 112)), 0) * step
    tiny = np.kron(np.arange(120).reshape(10, 12) * 2, np.pad(np.ones((2, 2), int), 3))
    for labels in speckled, tiny:
        assert len(evaluate(labels, Image.fromarray(np.uint8(labels))).classes) == len(np.unique(labels))


@pytest.mark.parametrize("name", ["a.png", "a.npy", "a.mat", "a.json", "a.tif"])
@pytest.mark.parametrize("content", [b"", b"not a mask" * 30])
def test_a_broken_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AcsfcmError, match=name):
        evaluate(blobs(0), tmp_path / name)
