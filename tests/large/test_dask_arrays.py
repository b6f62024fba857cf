import subprocess
import sys

import numpy as np
import pytest
from large_samples import NEIGHBOURHOODS, blotches, disc

import acsfcm

da = pytest.importorskip("dask.array")


def assert_as_in_memory(lazy, pixels, **options):
    whole = acsfcm.segment(pixels, model=lazy.model, **options)
    assert (lazy.labels.shape, lazy.labels.dtype) == (whole.labels.shape, whole.labels.dtype)
    assert np.array_equal(lazy.labels.compute(), whole.labels)
    assert np.array_equal(lazy.memberships().compute(), whole.memberships())


@pytest.mark.parametrize("options", NEIGHBOURHOODS, ids=str)
def test_chunks_leave_no_seams(options):
    lazy = acsfcm.segment(da.from_array(blotches(), (100, 90, 3)), classes=4, **options)
    assert_as_in_memory(lazy, blotches())


@pytest.mark.parametrize("chunks", [-1, (5, -1, 1), ((1, 130, 0, 72), (270, 7), 2)], ids=str)
def test_any_chunking_finds_the_same_classes(chunks):
    lazy = acsfcm.segment(da.from_array(blotches(), chunks), classes=4, spatial=0.2)
    assert np.allclose(lazy.centers, acsfcm.segment(blotches(), classes=4, spatial=0.2).centers, atol=0.5)
    assert_as_in_memory(lazy, blotches())


@pytest.mark.parametrize(
    ("pixels", "channel_axis"),
    [
        (blotches()[..., 0], "auto"),
        (blotches(9, 150), "auto"),
        (np.moveaxis(blotches(), -1, 0) * np.uint16(16), 0),
        (np.moveaxis(blotches(), -1, 0), None),
        (np.dstack([blotches(), np.full((203, 277), 255, np.uint8)]), "auto"),
        (np.dstack([blotches(), disc((203, 277)) * np.uint8(255)]), "auto"),
        (np.dstack([blotches(), (np.arange(203 * 277) % 256).reshape(203, 277).astype(np.uint8)]), "auto"),
        (np.where(disc((203, 277))[..., None], blotches() / 255, np.nan), "auto"),
        (np.ma.masked_array(blotches(), np.dstack([~disc((203, 277))] * 3)), "auto"),
    ],
    ids=["grey", "thin", "bands first", "stack", "opaque", "alpha", "four bands", "nan", "masked array"],
)
def test_kinds_of_array(pixels, channel_axis):
    lazy = acsfcm.segment(da.from_array(pixels, 100), classes=3, smooth=1, channel_axis=channel_axis)
    assert_as_in_memory(lazy, pixels, channel_axis=channel_axis)
    assert lazy.notes == acsfcm.segment(pixels, model=lazy.model, channel_axis=channel_axis).notes


@pytest.mark.parametrize(("alpha", "level"), [("band", 255), ("mask", 1)])
def test_the_user_says_what_the_fourth_band_is(alpha, level):
    pixels = np.dstack([blotches(), disc((203, 277)) * np.uint8(level)])
    lazy = acsfcm.segment(da.from_array(pixels, 100), classes=3, alpha=alpha)
    assert lazy.labels.compute().all() == (alpha == "band")
    assert_as_in_memory(lazy, pixels, alpha=alpha)


@pytest.mark.parametrize("wrap", [np.asarray, lambda keep: da.from_array(keep * 7, 50)])
def test_masks(wrap):
    keep = disc(blotches().shape)
    lazy = acsfcm.segment(da.from_array(blotches(), 70), classes=3, texture=1, mask=wrap(keep))
    assert_as_in_memory(lazy, blotches(), mask=keep)


def test_zarr_in_and_out(tmp_path):
    pytest.importorskip("zarr")
    da.from_array(blotches(), (100, 100, 3)).to_zarr(tmp_path / "image.zarr")
    lazy = acsfcm.segment(da.from_zarr(tmp_path / "image.zarr"), classes=4, smooth=1)
    assert lazy.labels.chunks == ((100, 100, 3), (100, 100, 77))
    lazy.labels.to_zarr(tmp_path / "labels.zarr")
    assert np.array_equal(
        da.from_zarr(tmp_path / "labels.zarr").compute(), acsfcm.segment(blotches(), model=lazy.model).labels
    )


def test_with_a_model_only_the_chunks_asked_for_are_read():
    read = []

    def noted(block):
        read.append(block.shape)
        return block

    array = da.from_array(blotches(), (100, 100, 3)).map_blocks(noted, meta=np.empty((0, 0, 0), np.uint8))
    lazy = acsfcm.segment(array, model=acsfcm.segment(blotches(), classes=3).model)
    assert not read
    lazy.labels[:10, :10].compute()
    assert read == [(100, 100, 3)]


def test_two_results_can_be_computed_together():
    array = da.from_array(blotches(), 100)
    both = da.stack([acsfcm.segment(array, classes=count).labels for count in (2, 4)])
    assert both.max(axis=(1, 2)).compute().tolist() == [2, 4]


def test_without_a_count_classes_are_found_and_noted():
    lazy = acsfcm.segment(da.from_array(blotches(noise=4), 100))
    assert len(lazy.centers) == 4
    assert "classes were found instead" in lazy.notes[0]


def test_mistakes():
    array = da.from_array(blotches(), 100)
    model = acsfcm.segment(blotches(), classes=2).model
    for image, options, message in [
        (array, {"regions": 5}, "compute"),
        (array, {"classes": 3, "deep": True}, "compute"),
        (array, {"mask": da.ones((5, 5))}, "mask: its shape"),
        (array, {"mask": da.zeros((203, 277))}, "every pixel"),
        (array[array[:, 0, 0] > 0], {}, "compute_chunk_sizes"),
        (array[0, 0], {}, "2 to 4 axes"),
        (array[:0], {}, "no pixels"),
        (array * 1j, {}, "real numbers"),
        (array.transpose(2, 0, 1), {}, "channel_axis=0"),
        (array[..., :2], {"model": model}, "fitted on 3 band"),
    ]:
        with pytest.raises(acsfcm.AcsfcmError, match=message):
            acsfcm.segment(image, **options)


def test_dask_is_imported_only_for_its_arrays():
    code = "import sys, acsfcm.api; print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
