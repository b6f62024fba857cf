import numpy as np
import pytest
from mask_makers import blobs, labelme, save, save_json

from acsfcm import AcsfcmError, evaluate
from acsfcm.io.masks.listing import pair_with
from acsfcm.io.masks.sources import MaskSource


@pytest.mark.parametrize(
    ("predicted", "truths"),
    [
        (["001_image_mask.png", "002_image_mask.png"], ["001_mask.png", "002_mask.png"]),
        (["Cat_mask.png", "dog_mask.tif", "a.b_mask.png"], ["cat_GT.TIF", "label-dog.npy", "a.b.json"]),
        (["img1.jpg", "img10.jpg"], ["mask1.png", "mask10.png"]),
        (["x/1_mask.png", "y/1_mask.png"], ["x/masks/1.png", "y/masks/1.png"]),
        (["x/1_mask.png", "2_mask.png"], ["1.png", "y/2.png"]),
        (["a.jpg_mask.png", "a.png_mask.png"], ["a.jpg.png", "a.png_gt.png"]),
        (["a.jpg_mask.png"], ["a.png"]),
        (["a_mask.png", "b_mask.png"], ["a_json/label.png", "b_json/label.png"]),
        (["a/image_mask.png", "b/image_mask.png"], ["a/label.png", "b/label.png"]),
        (["ulm_1_leftImg8bit_mask.png"], ["ulm_1_gtFine_labelIds.png"]),
        (["caf\u00e9_mask.png"], ["cafe\u0301.png"]),
        (["a_mask.png", "a_mask_mask.png"], ["a.png", "a_mask_mask.png"]),
    ],
)
def test_names_that_pair(predicted, truths):
    paired = pair_with(predicted, [MaskSource(name) for name in reversed(truths)])
    assert {position: source.name for position, source in paired.truths.items()} == dict(enumerate(truths))


@pytest.mark.parametrize(
    ("predicted", "truths", "is_ambiguous"),
    [
        (["a.jpg_mask.png", "a.png_mask.png"], ["a.png"], True),
        (["a_mask.png"], ["a_gt.png", "a_label.png"], True),
        (["1.png"], ["x/1.png", "y/1.png"], True),
        (["train/1.png"], ["val/1.png"], False),
        (["01_test.png"], ["01_training.png"], False),
        (["20240101-a.png"], ["20240102-a.png"], False),
        (["1_11.png"], ["11_1.png"], False),
    ],
)
def test_names_that_do_not(predicted, truths, is_ambiguous):
    pairing = pair_with(predicted, [MaskSource(name) for name in truths])
    assert not pairing.truths
    assert bool(pairing.ambiguous) == is_ambiguous != bool(pairing.unused)


def test_our_other_outputs_and_photos_are_passed_over(tmp_path):
    outputs, truth = tmp_path / "outputs", tmp_path / "truth"
    others = (
        "overlay.jpg flat.png memberships.tif uncertainty.png class-1.png cutout-12.png panel.png errors.png"
    )
    for name in [*(f"a_{other}" for other in others.split()), "report_files/a.jpg", ".acsfcm/a.png"]:
        save(outputs / name, blobs(5))
    for name in "a_summary.json", "a_model.json", "model.json":
        save_json(outputs / name, {})
    for stem in "a", "road_flat", "c":
        save(outputs / f"{stem}_mask.png", blobs(0, shape=(40, 60)) + 1, ours=True)
    save_json(truth / "a.json", labelme(size=(40, 60)))
    for name in "a.png", "road_flat.png", "road_flat.jpg", "masks/c.png":
        save(truth / name, blobs(0, shape=(40, 60)))
    save(truth / "images" / "c.png", np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))
    scores = evaluate(outputs, truth)
    assert [image.name for image in scores.images] == ["a_mask.png", "c_mask.png", "road_flat_mask.png"]
    assert "Passed over 3" in scores.reading["truth"][-1]


@pytest.mark.parametrize(("instances", "pri"), [(False, 1), (True, 0)])
def test_a_voc_tree_gives_classes_or_objects(tmp_path, instances, pri):
    save(tmp_path / "SegmentationClass" / "a.png", np.uint8([[1, 1]]))
    save(tmp_path / "SegmentationObject" / "a.png", np.uint8([[1, 2]]))
    assert evaluate([[5, 5]], tmp_path, name="a", instances=instances).pri == pri


def test_nothing_drops_out_silently(tmp_path):
    for name in "p/a.png", "p/b.png", "p/c.png", "t/a.png", "t/d.png":
        save(tmp_path / name, blobs(0))
    save(tmp_path / "t" / "c.png", blobs(0)[1:])
    with pytest.raises(AcsfcmError, match=r"(?s)b\.png.*d\.png.*sizes differ"):
        evaluate(tmp_path / "p", tmp_path / "t")
    scores = evaluate(tmp_path / "p", tmp_path / "t", strict=False)
    assert (len(scores.images), len(scores.problems)) == (1, 3)
    assert evaluate(tmp_path / "p" / "a.png", tmp_path / "t").problems == []


@pytest.mark.parametrize(
    ("predicted", "truth", "others"),
    [
        ("01_test_mask.png", "1st_manual/01_manual1.gif", ["mask/01_test_mask.gif"]),
        ("21_training_mask.png", "21_manual1.gif", []),
        (
            "ulm/ulm_1_leftImg8bit_mask.png",
            "ulm/ulm_1_gtFine_labelIds.png",
            ["ulm/ulm_1_gtFine_color.png", "ulm/ulm_1_gtFine_instanceIds.png"],
        ),
        ("my dog_mask.png", "8f3a1b2c-my_dog.png", []),
    ],
)
def test_public_sets_pair_as_shipped(tmp_path, predicted, truth, others):
    for name in f"p/{predicted}", f"t/{truth}":
        save(tmp_path / name, blobs(0))
    for name in others:
        save(tmp_path / "t" / name, blobs(1))
    assert evaluate(tmp_path / "p", tmp_path / "t").mean_iou == 1
