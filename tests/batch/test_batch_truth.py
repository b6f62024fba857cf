import json

import pytest
from batch_tools import batch, draw, invoke, leaf_mask, redone, table
from PIL import Image


def label(path, width, size=(48, 64)):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(leaf_mask(width, size).astype("uint8")).save(path)


@pytest.fixture
def photos(tmp_path):
    for number in range(3):
        draw(tmp_path / f"photos/{number}.png", 20, number)
        label(tmp_path / f"photos/truth/{number}.png", 20 + 4 * number)
    return tmp_path / "photos"


def test_scores_are_those_of_evaluate_and_survive_resuming(photos, tmp_path):
    options = "-k", 2, "--truth", photos / "truth"
    first, again = (batch(photos, tmp_path / "out", *options) for _ in range(2))
    evaluated = json.loads(invoke("evaluate", tmp_path / "out", photos / "truth", "--json").stdout)
    assert evaluated["overall"].items() <= first["overall"].items()
    assert (again["resumed"], again["overall"]) == (3, first["overall"])
    assert [float(row["accuracy"]) for row in table(tmp_path / "out")[::2]] == [1, 60 / 64, 56 / 64]


def test_a_changed_truth_is_scored_again_and_a_missing_one_is_no_failure(photos, tmp_path):
    options = "-k", 2, "--truth", photos / "truth"
    batch(photos, tmp_path / "out", *options)
    label(photos / "truth/1.png", 20)
    (photos / "truth/2.png").unlink()
    document = batch(photos, tmp_path / "out", *options)
    assert redone(document) == ["1.png"]
    assert (document["overall"]["count"], document["overall"]["accuracy"]) == (2, 1)


def test_a_truth_of_another_size_leaves_the_mask_and_is_reported(photos, tmp_path):
    label(photos / "truth/0.png", 5, size=(10, 10))
    document = batch(photos, tmp_path / "out", "-k", 2, "--truth", photos / "truth", status=1)
    assert (document["segmented"], document["unscored"], document["overall"]["count"]) == (3, 1, 2)
    assert "sizes differ" in table(tmp_path / "out")[0]["error"]


def test_truths_beside_their_photos_are_not_segmented(tmp_path):
    for number in range(2):
        draw(tmp_path / f"set/{number}_image.png")
    label(tmp_path / "set/0_mask.png", 20)
    document = batch(tmp_path / "set", tmp_path / "out", "-k", 2, "--truth", tmp_path / "set")
    assert redone(document) == ["0_image.png", "1_image.png"]
    assert (document["overall"]["count"], document["overall"]["accuracy"]) == (1, 1)
