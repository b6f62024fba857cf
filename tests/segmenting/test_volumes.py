from itertools import permutations

import numpy as np
import pytest

import acsfcm
from acsfcm.features import extractor
from acsfcm.methods.classes import labeller


def segment(volume, steps=(1, 1, 1), **options):
    size = ",".join(map(str, steps[::-1])) + "um"
    return acsfcm.segment(volume, channel_axis=None, pixel_size=size, **options)


def noisy_ball(shape=(30, 36, 42), noise=25):
    z, y, x = np.indices(shape, sparse=True)
    ball = (z - 13) ** 2 + (y - 20) ** 2 + (x - 17) ** 2 < 11**2
    return np.float32(100 + 60 * ball + np.random.default_rng(0).normal(0, noise, shape)), ball


def test_smoothing_uses_the_pages_on_either_side():
    volume, ball = noisy_ball()
    assert np.mean((segment(volume, classes=2).labels == 2) != ball) > 0.15
    assert np.mean((segment(volume, classes=2, smooth="auto").labels == 2) != ball) < 0.01


@pytest.mark.parametrize(
    "options", [{}, {"smooth": "auto"}, {"texture": 1}, {"spatial": 0.3}, {"shading": True, "smooth": 1}]
)
@pytest.mark.parametrize("budget", [1 << 18, 5000, 500], ids=["every voxel", "some voxels", "cubes"])
def test_axis_order_changes_nothing(options, budget, monkeypatch):
    monkeypatch.setattr("acsfcm.methods.classes.fit.PIXEL_BUDGET", budget)
    shape = 30, 36, 42
    volume, steps = (
        noisy_ball(shape)[0] * np.linspace(0.7, 1, shape[1], dtype=np.float32)[:, None],
        (1.3, 1, 1),
    )
    expected = segment(volume, steps, classes=2, **options).labels
    for axes in list(permutations(range(3)))[3::2]:
        turned = segment(volume.transpose(axes)[::-1], [steps[axis] for axis in axes], classes=2, **options)
        assert np.mean(turned.labels != expected.transpose(axes)[::-1]) < 1e-4  # ties within rounding


def test_pages_far_apart_do_not_smooth_each_other():
    volume, _ = noisy_ball()
    model = segment(volume, (8, 1, 1), classes=2, smooth="auto").model
    changed = volume.copy()
    changed[14] = 0
    for steps, is_reached in (((8, 1, 1), False), ((1, 1, 1), True)):
        before, after = (segment(part, steps, model=model).memberships()[13] for part in (volume, changed))
        assert np.array_equal(before, after) != is_reached


def test_texture_tells_layers_in_depth_from_their_mean():
    volume = np.random.default_rng(0).normal(100, 2, (24, 30, 80)).astype(np.float32)
    volume[::2, :, 40:] += 30
    volume[1::2, :, 40:] -= 30
    labels = segment(volume, classes=2, texture=1).labels
    assert len(np.unique(labels[..., :32])) == len(np.unique(labels[..., 48:])) == 1
    assert labels[0, 0, 0] != labels[0, 0, -1]


def test_position_follows_the_spacing():
    labels = segment(
        np.ones((10, 40, 40), np.uint8) + np.eye(40, dtype=np.uint8), (20, 1, 1), classes=2, spatial=50
    ).labels
    assert labels[0].min() == labels[0].max() != labels[-1].min()


def test_blocks_and_slabs_change_no_voxel(monkeypatch):
    volume, _ = noisy_ball()
    whole = segment(volume, classes=2, smooth="auto", texture=0.5, spatial=0.1)
    expected = whole.memberships()
    monkeypatch.setattr(extractor, "_VOLUME_TILE", (5, 16, 25))
    monkeypatch.setattr(labeller, "_SLAB_PAGES", 11)
    assert np.array_equal(segment(volume, model=whole.model).memberships(), expected)


def test_a_model_with_features_in_depth_is_saved_and_needs_a_volume(tmp_path):
    volume, _ = noisy_ball()
    fitted = segment(volume, classes=2, smooth="auto", spatial=0.1)
    fitted.model.save(tmp_path / "model.json")
    assert np.array_equal(segment(volume, model=tmp_path / "model.json").labels, fitted.labels)
    with pytest.raises(acsfcm.AcsfcmError, match="fitted on volumes"):
        acsfcm.segment(volume[0], model=tmp_path / "model.json")
