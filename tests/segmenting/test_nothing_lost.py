"""What a run may replace or remove, and what must never reach an output, by every way of running."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from scenes import COLOURS, ROOT, noisy, shapes

import acsfcm
from acsfcm.cli import cli
from acsfcm.core.output_table import OUTPUTS, Streaming
from acsfcm.core.settings import Settings
from acsfcm.io import tiles
from acsfcm.io.manifest import OutputManifest
from acsfcm.jobs import inputs

PICTURE = noisy(COLOURS[shapes()], 4)
WAYS = ("segment", "batch", "streamed", "python")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", PICTURE, tile=(32, 32))


def invoke(line, status=0):
    done = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stderr


@pytest.fixture(params=WAYS)
def run(request, monkeypatch, recwarn):
    """Segments in/a.tif, and returns what the user is told."""
    way = request.param
    if way == "streamed":
        monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.001)
        monkeypatch.setattr(tiles, "TILE", 32)

    def run(save, fails=False, overwrite=False, folder="out", **options):
        if way != "python":
            flags = " ".join(f"--{name} {value}" for name, value in options.items()).replace(" True", "")
            start = "batch in" if way == "batch" else "segment in/a.tif"
            return invoke(
                f"{start} -o {folder} --save {save} {flags} {'--overwrite' * overwrite}", int(fails)
            )
        result = acsfcm.segment("in/a.tif", **options)
        if fails:
            with pytest.raises(acsfcm.AcsfcmError) as caught:
                result.save(folder, save, overwrite=overwrite)
            return str(caught.value)
        recwarn.clear()
        warnings.simplefilter("always")
        result.save(folder, save, overwrite=overwrite)
        return " ".join(str(warning.message) for warning in recwarn)

    run.way, run.suffix = way, ".tif" if way == "streamed" else ".png"
    return run


def written(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("a_*")}


def test_a_later_run_keeps_what_it_was_not_asked_about_and_says_so(run):
    run("model,cutouts", classes=3)
    before = written()
    assert "a_model.json" in run("mask", classes=2)
    assert before.items() < written().items()
    assert "earlier result" in run("mask", classes=2)
    assert "earlier result" not in run("model,cutouts,mask", classes=2)


def test_more_outputs_of_the_same_result_leave_nothing_earlier(run):
    run("mask", classes=3)
    assert "earlier" not in run("flat", classes=3)


def test_only_our_leftovers_of_a_rewritten_series_are_removed(run):
    run("binary,cutouts", classes=4)
    Path(f"out/a_class-3{run.suffix}").write_text("mine now")
    run("binary", classes=2)
    assert sorted(name for name in written() if "class" in name) == [
        f"a_class-{n}{run.suffix}" for n in (1, 2, 3)
    ]
    assert sum("cutout" in name for name in written()) == 4


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_mask_in_use_is_neither_replaced_nor_removed(run, overwrite):
    run("binary", classes=4)
    before = written()
    told = run("binary", fails=True, overwrite=overwrite, classes=2, mask=f"out/a_class-1{run.suffix}")
    assert "this run reads it" in told
    assert written() == before
    run("binary", overwrite=overwrite, classes=1, mask=f"in/../out/a_class-4{run.suffix}")
    assert sorted(written()) == [f"a_class-{number}{run.suffix}" for number in (1, 4)]


def test_a_model_in_use_is_not_replaced(run):
    run("model", classes=3)
    assert "earlier" not in run("mask", model="out/a_model.json")
    assert "this run reads it" in run("model", fails=True, overwrite=True, model="out/a_model.json")


@pytest.mark.parametrize("linked", [False, True])
def test_another_input_is_not_replaced(linked):
    invoke("segment in/a.tif -k 4 -o out --save flat")
    before, second = written(), "out/a_flat.png"
    if linked:
        Path(second := "link.png").symlink_to("out/a_flat.png")
    assert "this run reads it" in invoke(f"segment in/a.tif {second} -k 2 -o out --save flat --overwrite", 1)
    assert before.items() <= written().items()


def test_a_truth_is_not_replaced():
    invoke("segment in/a.tif -k 4 -o out --save mask")
    before = written()
    assert "this run reads it" in invoke("batch in -k 2 -o out --truth out --overwrite", 1)
    assert written() == before


@pytest.mark.parametrize("whose", ["own", "another photo's"])
def test_a_file_that_is_not_ours_needs_overwrite(run, whose):
    if whose == "own":
        Path("out").mkdir()
        Path(f"out/a_mask{run.suffix}").write_text("mine")
    else:
        invoke(f"segment {shutil.copy('in/a.tif', 'a.tif')} -k 2 -o out --save mask")
    before = written()
    assert "--overwrite" in run("mask", fails=True, classes=3)
    assert written() == before
    run("mask", overwrite=True, classes=3)
    assert written() != before


@pytest.mark.parametrize("run", ["segment", "streamed", "python"], indirect=True)
def test_a_corrected_mask_stops_a_single_run_without_advice_to_destroy_it(run):
    run("mask", classes=2)
    Image.new("L", (4, 4)).save(f"out/a_mask{run.suffix}")
    before = written()
    assert "overwrite" not in run("mask", fails=True, classes=3)
    assert written() == before


def with_alpha(hidden):
    alpha = np.full(PICTURE.shape[:2], 255, np.uint8)
    alpha[:40, :70], alpha[100:, 90:] = 0, 160
    pixels = np.where(alpha[..., None] > 0, PICTURE, hidden).astype(np.uint8)
    tifffile.imwrite("in/a.tif", np.dstack([pixels, alpha]), tile=(32, 32), extrasamples=["unassalpha"])
    return alpha


def test_no_output_depends_on_what_lies_under_transparency(run):
    settings = Settings(classes=4, objects=2, shading=True)
    names = [
        name
        for name, output in OUTPUTS.items()
        if not output.obstacle(settings) and (run.way != "streamed" or output.streaming is not Streaming.NONE)
    ]
    save, found = ",".join(name for name in names if name != "summary"), []  # it holds timings
    for seed in (1, 2):
        with_alpha(np.random.default_rng(seed).integers(0, 256, PICTURE.shape))
        run(save, classes=4, smooth=1, objects=2, shading=True, folder=seed * "o")
        files = (
            path for path in Path(seed * "o").rglob("*") if path.is_file() and ".acsfcm" not in path.parts
        )
        found.append({path.name: path.read_bytes() for path in files})
    assert len(found[0]) > 15
    assert found[0] == found[1]


def test_flat_and_cutouts_keep_transparency(run):
    alpha = with_alpha(0)
    run("flat,cutouts", classes=4)
    opacity = {name: np.asarray(Image.open(f"out/{name}").convert("RGBA"))[..., 3] for name in written()}
    assert np.array_equal(opacity.pop(f"a_flat{run.suffix}"), alpha)
    assert np.array_equal(sum(opacity.values()), alpha)


@pytest.mark.parametrize(
    "line", ["loop.png", "in/a.tif --mask loop.png", "in/a.tif -o loop", "in/a.tif -o loop/below"]
)
@pytest.mark.parametrize("command", ["segment", "batch"])
def test_a_loop_of_links_gets_a_message(command, line):
    for name in ("loop.png", "loop"):
        Path(name).symlink_to(name)
    line = line.replace("in/a.tif", "in") if command == "batch" else line
    assert "loop" in invoke(f"{command} {line} -k 2", 1)


def test_a_file_name_is_not_taken_for_a_folder(run):
    with pytest.raises((acsfcm.AcsfcmError, AssertionError), match="name of a file"):
        run("mask", classes=2, folder="dog.png")
    assert not os.path.lexists("dog.png")


def test_a_folder_written_by_the_first_release_is_still_ours():
    shutil.copytree(ROOT / "tests/fixtures/folder-0.1.0", "study")
    before = json.loads(Path("study/results/a_summary.json").read_text())
    assert "a_class-1.png" in invoke("batch study/field -k 2 --shared -o study/results --save mask,summary")
    after = json.loads(Path("study/results/a_summary.json").read_text())
    assert before.keys() <= after.keys()
    assert [label["pixels"] for label in after["labels"]] == [label["pixels"] for label in before["labels"]]
    invoke("batch study/field -k 1 -o study/results --save binary")
    assert not Path("study/results/a_class-2.png").exists()
    assert Path("study/results/model.json").exists()


@pytest.mark.parametrize("question", ["-r 5", "--subject --no-deep"])
def test_nor_do_the_outputs_and_report_of_regions_or_a_subject(question):
    found = []
    for seed in (1, 2):
        with_alpha(np.random.default_rng(seed).integers(0, 256, PICTURE.shape))
        invoke(f"batch in -o out{seed} {question} --save overlay,cutouts,memberships,panel,svg,labelme,yolo")
        files = (path for path in Path(f"out{seed}").rglob("*.*") if ".acsfcm" not in path.parts)
        found.append({path.name: path.read_bytes() for path in files})
    assert len(found[0]) > 12
    assert found[0] == found[1]


def test_files_are_told_apart_on_a_drive_without_inode_numbers(tmp_path, monkeypatch):
    def without_inode(real):
        def stat(*arguments, **options):
            status = real(*arguments, **options)
            return os.stat_result((status[0], 0, *status[2:]))

        return stat

    for name in ("stat", "lstat"):
        monkeypatch.setattr(os, name, without_inode(getattr(os, name)))
    (source := tmp_path / "a.png").write_text("photo")
    for _ in range(2):
        OutputManifest(tmp_path, "a", source).write({"a_mask.png": lambda path: path.write_text("mask")})
    with pytest.raises(acsfcm.AcsfcmError, match="this run reads it"):
        OutputManifest(tmp_path, "a", source, overwrite=True).check(["a.png"])
