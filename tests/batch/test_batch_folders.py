import os
import shutil

import numpy as np
import pytest
import tifffile
from batch_tools import batch, draw, draw_many, invoke, leaf_mask, redone, results, start, table
from PIL import Image

from acsfcm.batch.folder import holding
from acsfcm.core.output_table import select_outputs
from acsfcm.core.settings import Settings
from acsfcm.jobs.single import Job, run_job


@pytest.fixture
def photos(tmp_path):
    return draw_many(tmp_path / "photos", 4)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def names(document):
    return [image["name"] for image in document["images"]]


def test_folders_are_mirrored_and_measured(photos, out):
    batch(photos, out, "-k", 2)
    assert np.array_equal(Image.open(out / "plot-1/003_mask.png"), 1 + leaf_mask(11))
    rows = table(out)
    assert len(rows) == 8
    leaf = rows[-1]
    assert [leaf[key] for key in ("image", "label", "pixels")] == ["plot-1/003.png", "2", str(11 * 48)]
    assert float(leaf["fraction"]) == 11 / 64
    assert leaf["color"] == "#46be50"


def test_masks_are_those_of_segment_with_any_number_of_jobs(photos, out, tmp_path):
    batch(photos, out, "-k", 4, "--jobs", 3)
    batch(photos, tmp_path / "one", "-k", 4, "--jobs", 1)
    invoke("segment", photos / "plot-0/002.png", "-k", 4, "-o", tmp_path / "alone")
    assert results(out) == results(tmp_path / "one")
    assert (out / "plot-0/002_mask.png").read_bytes() == (tmp_path / "alone/002_mask.png").read_bytes()


def test_other_files_are_passed_over_and_a_broken_image_fails_alone(photos, out):
    for name in ("Thumbs.db", "._000.jpg", "notes.txt", "broken.jpg"):
        (photos / name).write_bytes(b"\xff\xd8\xff not a picture")
    draw(photos / ".trash/old.png")
    document = batch(photos, out, "-k", 2, status=1)
    assert (document["segmented"], document["failed"]) == (4, 1)
    failure = table(out)[0]
    assert (failure["image"], failure["status"]) == ("broken.jpg", "failed")
    assert "damaged" in failure["error"]
    assert str(photos) not in failure["error"]


def test_namesakes_keep_separate_outputs_and_formulas_stay_text(tmp_path, out):
    for name in ("a.jpg", "a.png", "=1+1.png"):
        draw(tmp_path / "photos" / name)
    batch(tmp_path / "photos", out, "-k", 2)
    assert {path.name for path in out.glob("a*_mask.png")} == {"a.jpg_mask.png", "a.png_mask.png"}
    assert table(out)[0]["image"] == "'=1+1.png"


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname != "Linux", reason="needs names of any bytes")
def test_a_name_that_is_not_text_and_a_loop_of_links(photos, out):
    draw(photos / os.fsdecode(b"caf\xe9.png"))
    (photos / "plot-0/up").symlink_to(photos)
    (photos / "alias").symlink_to(photos / "plot-1")
    document = batch(photos, out, "-k", 2)
    assert document["segmented"] == 5
    assert "plot-1/001.png" in names(document)


@pytest.mark.parametrize("inside", ["outputs", "."])
def test_our_outputs_are_never_read_as_input(photos, out, inside):
    first = batch(photos, photos / inside, "-k", 2, "--save", "mask,overlay,binary")
    again = batch(photos, photos / inside, "-k", 2, "--save", "mask,overlay,binary")
    elsewhere = batch(photos, out, "-k", 2)
    assert names(first) == names(again) == names(elsewhere)
    assert again["resumed"] == 4


def test_a_users_mask_beside_the_photo_stays(photos):
    own = draw(photos / "plot-0/000_mask.png")
    before = own.read_bytes()
    document = batch(photos, photos, "-k", 2, status=1)
    assert (document["segmented"], document["failed"]) == (3, 1)
    assert own.read_bytes() == before


def test_only_missing_changed_and_new_images_are_done_again(photos, out, tmp_path):
    batch(photos, out, "-k", 2)
    (out / "plot-0/000_overlay.jpg").unlink()
    draw(photos / "plot-1/001.png", width=40)
    draw(photos / "new.png")
    (photos / "plot-1/003.png").touch()
    assert redone(batch(photos, out, "-k", 2)) == ["new.png", "plot-0/000.png", "plot-1/001.png"]
    batch(photos, tmp_path / "fresh", "-k", 2)
    assert results(out) == results(tmp_path / "fresh")


def test_other_settings_outputs_or_lost_thumbnails_mean_doing_all_again(photos, out):
    batch(photos, out, "-k", 2)
    assert batch(photos, out, "-k", 2, "--threads", 1, "--save", "mask")["segmented"] == 0
    assert batch(photos, out, "-k", 2, "--save", "mask,flat")["segmented"] == 4
    assert batch(photos, out, "-k", 3)["segmented"] == 4
    shutil.rmtree(out / "report_files")
    assert batch(photos, out, "-k", 3)["segmented"] == 4


@pytest.mark.parametrize("name", ["summary.csv", "report.html"])
def test_an_edited_table_or_report_stops_the_run_before_any_work(photos, out, name):
    out.mkdir()
    (out / name).write_text("mine")
    result = invoke("batch", photos, "-k", 2, "-o", out)
    assert result.exit_code == 1
    assert "--overwrite" in result.stderr
    assert [path.read_text() for path in out.glob("[!.]*")] == ["mine"]
    assert batch(photos, out, "-k", 2, "--overwrite")["segmented"] == 4


def test_a_large_tiff_is_streamed_and_scored(tmp_path, out):
    size = (2100, 2100)
    pixels = np.where(leaf_mask(700, size), 200, 30).astype(np.uint8)
    for folder in ("photos", "truth"):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "slide.tif", pixels, tile=(256, 256), compression="zlib")
    options = "-k", 2, "--shared", "--max-megapixels", 1, "--truth", tmp_path / "truth"
    document = batch(tmp_path / "photos", out, *options)
    assert document["overall"]["mean_iou"] == 1
    assert table(out)[1]["pixels"] == str(700 * 2100)
    assert tifffile.imread(out / "slide_mask.tif").shape == size
    assert (out / document["images"][0]["thumbnail"]).is_file()
    assert batch(tmp_path / "photos", out, *options)["resumed"] == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent"], 1, "cannot be read as a folder"),
        (["empty"], 1, "holds no images"),
        (["photos/plot-0/000.png"], 1, "cannot be read as a folder"),
        (["photos", "--model", "absent.json"], 1, "absent.json"),
        (["photos", "-k", 2, "--mask", "absent.png"], 1, "no such file"),
        (["photos", "-k", 2, "--truth", "absent"], 1, "no such file"),
        (["photos", "-k", 2, "-o", "photos/plot-0/000.png"], 1, "not a folder"),
        (["photos", "--shared", "-r", 4], 2, "--shared is for classes"),
        (["photos", "--shared", "--model", "m.json"], 2, "choose one"),
        (["photos", "-k", 2, "--mask", "empty"], 2, "is a folder"),
        (["photos", "--jobs", 0], 2, "--jobs"),
        (["photos", "--scheduler", ""], 2, "needs an address"),
    ],
)
def test_mistakes_get_one_message(photos, monkeypatch, arguments, status, message):
    monkeypatch.chdir(photos.parent)
    (photos.parent / "empty").mkdir()
    result = invoke("batch", *arguments)
    assert result.exit_code == status
    assert message in result.stderr
    assert not (photos.parent / "outputs").exists()


def test_medical_and_raw_files_are_counted_and_named(photos, out):
    for name in ("head.dcm", "plot-0/shot.CR2", "notes.txt"):
        (photos / name).write_bytes(b"data")
    done = invoke("batch", photos, "-k", 2, "-o", out)
    assert "2 skipped" in done.stdout
    assert "1 DICOM (head.dcm); 1 camera raw (plot-0/shot.CR2)" in done.stderr
    assert [entry["name"] for entry in batch(photos, out, "-k", 2)["skipped"]] == [
        "head.dcm",
        "plot-0/shot.CR2",
    ]


def test_a_busy_folder_is_refused(photos, out):
    with holding(out, []):
        assert "Another batch" in invoke("batch", photos, "-k", 2, "-o", out).stderr
        assert not list(out.rglob("*_mask.png"))
    assert batch(photos, out, "-k", 2)["segmented"] == 4


def test_any_path_can_be_printed_to_a_narrow_stream(photos, tmp_path):
    (photos / "写真.png").write_text("broken")
    process = start(photos, tmp_path / "結果", "-k", 2, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    printed, warned = process.communicate()
    assert "4 images segmented" in printed
    assert "Traceback" not in warned


def test_the_output_folder_is_not_listed_for_each_image(photos, out, monkeypatch):
    batch(photos, out, "-k", "auto", "--save", "binary")
    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, lambda *_: pytest.fail("a folder was listed"))
    settings = Settings(classes="auto", seed=1)
    run_job(
        Job(photos / "plot-0/000.png", out / "plot-0", "000", settings, select_outputs("binary", settings))
    )
