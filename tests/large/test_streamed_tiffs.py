import json

import numpy as np
import pytest
import rasterio
import tifffile
from large_samples import NEIGHBOURHOODS, blotches, disc
from PIL import Image

import acsfcm
from acsfcm.core.output_table import select_outputs
from acsfcm.core.settings import Settings
from acsfcm.io import tiles
from acsfcm.io.images.tiled import TiledTiff
from acsfcm.io.manifest import OutputManifest
from acsfcm.jobs import inputs, streamed, tiff_source
from acsfcm.jobs.many import sample_file
from acsfcm.jobs.saving import Destination
from acsfcm.methods.classes import tiled
from acsfcm.methods.classes.fit import PixelDraw, fit_samples

TILED = {"tile": (32, 32), "compression": "zlib"}


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.01)
    monkeypatch.setattr(tiles, "TILE", 32)
    monkeypatch.setattr(tiled, "OVERVIEW_PIXELS", 8000)
    monkeypatch.setattr(tiles, "MOST_PIXELS_OF_ONE_TILE", 32 * 32)


@pytest.fixture
def write(tmp_path):
    def write(pixels=None, name="big.tif", **layout):
        tifffile.imwrite(tmp_path / name, blotches() if pixels is None else pixels, **(layout or TILED))
        return tmp_path / name

    return write


def saved(path, outputs=("mask", "model"), folder="out", **options):
    settings = Settings(**options)
    selection = select_outputs(outputs, settings.for_classes("Streaming"))
    destination = Destination(OutputManifest(path.parent / folder, "big", path), "big", selection, path.name)
    return streamed.run_streamed(path, settings, destination, "stamp")


def stream(*arguments, **options):
    return saved(*arguments, **options).summary


def output(path, name):
    return path.parent / "out" / f"big_{name}"


def in_memory(path, **options):
    return acsfcm.segment(path, model=output(path, "model.json"), **options)


def assert_same_mask(path, **options):
    assert np.array_equal(tifffile.imread(output(path, "mask.tif")), in_memory(path, **options).labels)


@pytest.fixture
def no_reading(monkeypatch):
    monkeypatch.setattr(streamed, "prepared", lambda *_: pytest.fail("the work began"))


def test_what_is_streamed(write, tmp_path):
    big, plain = write(), Settings()
    Image.fromarray(blotches()).save(tmp_path / "big.png")
    (tmp_path / "cut.tif").write_bytes(big.read_bytes()[:5000])
    small = write(blotches(50, 50), "small.tif")
    stack = write(np.stack([blotches()] * 2), "stack.tif")
    assert inputs.should_stream(big, plain)
    assert inputs.should_stream(small, Settings(max_megapixels=0.001))
    for path in (small, stack, tmp_path, *(tmp_path / name for name in ("big.png", "cut.tif", "none.tif"))):
        assert not inputs.should_stream(path, plain)
    for options in ({"regions": "auto"}, {"detail": 2}, {"classes": 3, "deep": True}):
        assert not inputs.should_stream(big, Settings(**options))


@pytest.mark.parametrize("options", NEIGHBOURHOODS, ids=str)
@pytest.mark.parametrize("masked", [False, True])
def test_tiles_leave_no_seams(write, options, masked):
    path = write()
    mask = write(disc(blotches().shape), "keep.tif") if masked else None
    stream(path, classes=4, mask=mask, **options)
    assert_same_mask(path, mask=mask)


@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (48, 80), "compression": "jpeg"},
        {"rowsperstrip": 7, "compression": "lzw"},
        {"rowsperstrip": 1000, "bigtiff": True},
        {"tile": (16, 16), "extratags": [(274, "H", 1, 6)]},
        {"rowsperstrip": 24, "extratags": [(274, "H", 1, 7)]},
    ],
    ids=str,
)
def test_layouts(write, layout):
    path = write(**layout)
    stream(path, classes=3, smooth=1)
    assert_same_mask(path)


def test_a_pyramid_is_read_at_full_size(tmp_path):
    path = tmp_path / "big.tif"
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(blotches(), subifds=1, **TILED)
        tiff.write(blotches()[::2, ::2], subfiletype=1, **TILED)
    assert inputs.should_stream(path, Settings())
    assert stream(path, classes=3)["width"] == 277


def test_every_output_equals_the_one_from_memory(write, tmp_path):
    path = write()
    kinds = ("mask", "overlay", "summary", "flat", "memberships", "uncertainty", "binary", "cutouts", "model")
    summary = stream(path, kinds, classes=3, smooth=1, mask=disc(blotches().shape))
    result = in_memory(path, mask=disc(blotches().shape))
    result.save(tmp_path / "whole", "flat,uncertainty,binary,cutouts")
    for name in ("flat", "uncertainty", "class-2", "cutout-3"):
        with (
            Image.open(output(path, f"{name}.tif")) as ours,
            Image.open(tmp_path / "whole" / f"big_{name}.png") as theirs,
        ):
            assert np.array_equal(ours.convert("RGBA"), theirs.convert("RGBA")), name
    assert np.array_equal(tifffile.imread(output(path, "memberships.tif")), result.membership_planes()[0])
    assert json.loads(output(path, "summary.json").read_text()) == summary
    areas = [summary["left_out"], *(entry["pixels"] for entry in summary["labels"])]
    assert areas == np.bincount(result.labels.ravel()).tolist()
    assert summary["objective"] == pytest.approx(result.objective, rel=1e-5)
    with Image.open(output(path, "overlay.jpg")) as overlay:
        assert (overlay.size, summary["overlay_step"]) == ((93, 68), 3)


def test_the_overview_holds_every_nth_pixel(write):
    path = write()
    reduced = saved(path, ("model", "panel"), classes=3, texture=1).result
    whole = in_memory(path)
    assert np.array_equal(reduced.labels, whole.labels[::3, ::3])
    assert np.array_equal(
        reduced.membership_planes("largest"), whole.membership_planes("largest")[..., ::3, ::3]
    )


def test_a_mosaic_keeps_its_place_and_its_gaps(write):
    pixels = np.dstack([blotches(), blotches()]).astype(np.float32)
    pixels[:100, :150] = -9999
    tags = [(33550, "d", 3, (0.5, 0.5, 0.0)), (42113, "s", 0, "-9999")]
    path = write(pixels, photometric="minisblack", planarconfig="contig", extratags=tags, **TILED)
    assert stream(path, ("mask", "model", "overlay"), classes=4)["left_out"] == 100 * 150
    assert_same_mask(path)
    with tifffile.TiffFile(output(path, "mask.tif")) as tiff:
        page = tiff.pages.first
        assert page.tags[33550].value == (0.5, 0.5, 0.0)
        assert (page.is_tiled, page.compression, page.tags[42113].value) == (True, 8, "0")
    again = stream(path, ("mask",), "again", model=output(path, "model.json"))
    assert again["left_out"] == 100 * 150


def test_more_labels_than_a_palette_holds(write):
    path = write()
    stream(path, classes=260, search="none", sample_size=600, m=1.2)
    assert_same_mask(path)
    assert tifffile.imread(output(path, "mask.tif")).max() > 255


def test_threads_change_nothing(write):
    path = write()
    for threads in (1, 3):
        stream(path, folder=str(threads), classes=4, threads=threads)
    for name in ("big_mask.tif", "big_model.json"):
        assert (path.parent / "1" / name).read_bytes() == (path.parent / "3" / name).read_bytes()


@pytest.mark.parametrize("noise", [0, 2])
def test_a_rare_class_outside_the_sampled_windows_is_found(write, monkeypatch, noise):
    monkeypatch.setattr(streamed, "SAMPLED_TILES", 4)
    pixels = blotches(noise=noise)
    pixels[70:85, 135:150] = (255, 0, 255)
    summary = stream(write(pixels), classes=5)
    assert 15 * 15 in [entry["pixels"] for entry in summary["labels"]]


def test_a_small_mask_is_sampled_in_full(write, monkeypatch):
    monkeypatch.setattr(streamed, "SAMPLED_TILES", 4)
    path, keep = write(), disc(blotches().shape, 25)
    stream(path, classes=2, mask=keep)
    assert np.allclose(in_memory(path).centers, acsfcm.segment(path, classes=2, mask=keep).centers, atol=0.2)


def test_nothing_is_read_whole(write, monkeypatch):
    sizes, frame = [], TiledTiff.frame

    def measured(*arguments):
        found = frame(*arguments)
        sizes.append(found.samples[..., 0].size)
        return found

    monkeypatch.setattr(TiledTiff, "frame", measured)
    stream(write(), classes=3, mask=write(disc(blotches().shape), "keep.tif"), max_megapixels=0.001)
    assert max(sizes) == 32 * 32


def test_without_a_count_classes_are_found_and_noted(write):
    summary = stream(write(blotches(noise=4)))
    assert (summary["kind"], summary["count"]) == ("classes", 4)
    assert "-k auto" in summary["notes"][0]


def test_samples_stand_for_the_whole_file(write):
    path, settings = write(), Settings(classes=4)
    samples = sample_file(path, settings, PixelDraw.for_fit(settings), 500)
    assert sum(len(part.values(1 << 30)) * part.weight for part in samples) == pytest.approx(
        203 * 277, rel=0.2
    )
    centres = fit_samples(samples, settings).model.centers
    assert np.allclose(centres, acsfcm.segment(path, classes=4).centers, atol=6)


def test_nothing_left_is_an_error(write):
    path, nothing = write(), np.zeros((203, 277), bool)
    for options in ({"classes": 3}, {"model": acsfcm.segment(path, classes=2).model}):
        with pytest.raises(acsfcm.AcsfcmError, match="every pixel is"):
            stream(path, mask=nothing, **options)
    assert not (path.parent / "out").exists()


def test_a_damaged_tile_leaves_no_outputs(write):
    path = write()
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages.first.dataoffsets[30]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(200))
    with pytest.raises(acsfcm.AcsfcmError, match="damaged"):
        stream(path, classes=3)
    assert not (path.parent / "out").exists()


@pytest.mark.usefixtures("no_reading")
def test_refusals_come_before_the_work(write):
    path = write()
    with pytest.raises(acsfcm.AcsfcmError, match="table needs the whole image"):
        stream(path, ("table",), classes=3)
    with pytest.raises(acsfcm.AcsfcmError, match="is 40×30"):
        stream(path, classes=3, mask=write(np.ones((30, 40), np.uint8), "keep.tif"))
    output(path, "").parent.mkdir()
    output(path, "class-7.tif").write_text("mine")
    with pytest.raises(acsfcm.AcsfcmError, match="stays as it is"):
        stream(path, ("binary",), classes=8)


@pytest.mark.parametrize("width", [10_000, 31_623, 200_000])
@pytest.mark.parametrize("rows", [1, 8, 16])
def test_windows_on_strips_do_not_grow_with_the_picture(monkeypatch, width, rows):
    monkeypatch.setattr(tiles, "TILE", 512)
    found = tiff_source.StorageGrid.fitting((width, width), (rows, width), has_halo=False)
    assert found.window[0] * found.window[1] < 4.5e6
    assert all(side % 16 == 0 for side in found.tile)


def discs():
    rows, columns = np.indices((203, 277))
    return np.where(np.hypot(rows % 29 - 14, columns % 31 - 15) < 9, 200, 20).astype(np.uint8)


def test_objects_and_sizes_equal_those_from_memory(write):
    path, options = write(discs()), {"objects": 2, "pixel_size": "0.5um"}
    summary = stream(path, ("model", "overlay", "panel", "geojson"), **options)
    whole = in_memory(path, **options)
    assert summary["objects"] == whole.summary()["objects"]
    assert summary["objects"]["count"] == 7 * 9
    assert summary["labels"][1]["size"] == (discs() > 100).sum() / 4
    assert np.array_equal(tifffile.imread(output(path, "objects.tif")), whole.objects.numbers)
    assert len(output(path, "objects.csv").read_text().splitlines()) == 1 + 7 * 9
    assert len(json.loads((path.parent / "out/big.geojson").read_text())["features"]) == 7 * 9


def test_true_areas_on_a_grid_of_degrees_add_up_over_tiles(tmp_path):
    path, place = tmp_path / "big.tif", rasterio.Affine(0.2, 0, 10, 0, -0.2, 70)
    with rasterio.open(path, "w", "GTiff", 277, 203, 1, "EPSG:4326", place, "uint8") as file:
        file.write(discs(), 1)
    sizes = [label["size"] for label in stream(path, classes=2)["labels"]]
    assert sizes == pytest.approx([label["size"] for label in in_memory(path).summary()["labels"]], rel=1e-5)
    on_a_sphere = 6371e3**2 * np.radians(277 * 0.2) * (np.sin(np.radians(70)) - np.sin(np.radians(70 - 40.6)))
    assert sum(sizes) == pytest.approx(on_a_sphere, rel=0.01)


def test_the_corrected_image_is_evenly_lit(write):
    path = write((discs() * np.linspace(0.5, 1, 277)).astype(np.uint8))
    stream(path, ("corrected",), classes=2, shading=True)
    centres = tifffile.imread(output(path, "corrected.tif"))[14::29, 15::31]
    assert centres.min() > 0.85 * centres.max()


def test_masks_that_are_read_whole_lie_on_the_streamed_images_grid(tmp_path):
    pixels, place = blotches(), rasterio.Affine(0.001, 0, 10, 0, -0.001, 50)
    (height, width), path = pixels.shape[:2], tmp_path / "big.tif"
    with rasterio.open(
        path, "w", "GTiff", width, height, 3, "EPSG:4326", place, pixels.dtype, tiled=True
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    keep = np.zeros((height, width), bool)
    keep[20:50, 10:70] = True
    np.save(tmp_path / "keep.npy", keep)
    ring = [place * corner for corner in [(10, 20), (70, 20), (70, 50), (10, 50), (10, 20)]]
    field = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    (tmp_path / "keep.geojson").write_text(json.dumps(field))
    for name in "keep.npy", "keep.geojson":
        stream(path, classes=2, mask=tmp_path / name)
        assert np.array_equal(tifffile.imread(output(path, "mask.tif")) > 0, keep)

    Image.fromarray(keep).save(tmp_path / "elsewhere.png")
    (tmp_path / "elsewhere.pgw").write_text("0.001\n0\n0\n-0.001\n11\n50\n")
    with pytest.raises(acsfcm.AcsfcmError, match="another grid"):
        stream(path, classes=2, mask=tmp_path / "elsewhere.png")
