import imagecodecs
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from subject_scenes import ORANGE, composite, disc

import acsfcm
from acsfcm.cli import cli

TRUTH = disc((200, 300), 140, 100, 60, softness=3)
PHOTO = composite(TRUTH)


def read(path):
    return imagecodecs.png_decode(path.read_bytes())


def cutout_of(pixels, folder, **saving):
    acsfcm.segment(pixels, points=[(140, 100)], deep=False).save(folder, "cutout", name="photo", **saving)
    return read(folder / "photo_cutout.png")


def test_a_cutout_holds_the_photos_pixels_and_nothing_of_the_background(tmp_path):
    result = acsfcm.segment(PHOTO, subject=True, deep=False)
    result.save(tmp_path, "cutout,alpha", name="photo")
    cutout, alpha = read(tmp_path / "photo_cutout.png"), read(tmp_path / "photo_alpha.png")
    assert (cutout[..., 3] == alpha).all()
    np.testing.assert_allclose(alpha / 255, result.alpha, atol=1e-6)
    assert (cutout[alpha == 255, :3] == PHOTO[alpha == 255]).all()
    assert not cutout[alpha == 0].any()
    edge = (alpha > 0) & (alpha < 255)
    assert (
        np.abs(cutout[edge, :3] - np.array(ORANGE)).mean()
        < 0.2 * np.abs(PHOTO[edge] - np.array(ORANGE)).mean()
    )


def test_background_and_crop_agree_with_pillow(tmp_path):
    plain = Image.fromarray(cutout_of(PHOTO, tmp_path / "plain"))
    expected = Image.alpha_composite(Image.new("RGBA", plain.size, "#1e90ff"), plain).crop(plain.getbbox())
    found = cutout_of(PHOTO, tmp_path, background="#1e90ff", crop=True)
    np.testing.assert_allclose(found, np.asarray(expected.convert("RGB")), atol=1)


@pytest.mark.parametrize("pixels", [PHOTO[..., 0], PHOTO * np.uint16(256) + 77], ids=["grey", "16 bits"])
def test_other_kinds_of_pixel_are_kept(tmp_path, pixels):
    cutout = cutout_of(pixels, tmp_path)
    is_opaque = cutout[..., 3] == np.iinfo(pixels.dtype).max
    assert is_opaque[TRUTH == 1].mean() > 0.95
    assert (cutout[is_opaque, :3] == np.atleast_3d(pixels)[is_opaque]).all()


def test_a_photos_own_transparency_is_kept(tmp_path):
    own = np.full(TRUTH.shape, 255, np.uint8)
    own[:, 150:160], own[:, 160:] = 90, 0
    cutout = cutout_of(Image.fromarray(np.dstack([PHOTO, own])), tmp_path)
    assert list(cutout[100, [120, 155, 170], 3]) == [255, 90, 0]
    assert not cutout[:, 160:].any()


def test_a_regions_cutout_has_the_same_soft_edge(tmp_path):
    result = acsfcm.segment(PHOTO, regions=2)
    result.save(tmp_path, "cutouts", name="photo")
    alpha = read(tmp_path / f"photo_cutout-{result.labels[100, 140]}.png")[..., 3] / 255
    assert np.abs(alpha - TRUTH).sum() < 0.6 * np.abs((TRUTH > 0.5) - TRUTH).sum()


@pytest.mark.parametrize("command", ["segment", "batch"])
def test_the_commands_write_one_cutout_and_say_when_there_is_no_subject(tmp_path, command):
    (folder := tmp_path / "photos").mkdir()
    Image.fromarray(PHOTO).save(folder / "ball.png")
    Image.fromarray(composite(0 * TRUTH)).save(folder / "wall.png")
    said = ""
    for given in [folder] if command == "batch" else folder.iterdir():
        run = CliRunner().invoke(
            cli, [command, str(given), "--subject", "--no-deep", "--crop", "-o", str(tmp_path / "out")]
        )
        assert run.exit_code == 0, run.output
        said += run.output
    assert said.count("No subject was found") == 1
    assert sorted(path.name for path in tmp_path.rglob("*cutout*")) == ["ball_cutout.png", "wall_cutout.png"]
    np.testing.assert_allclose(read(tmp_path / "out" / "ball_cutout.png").shape, (123, 123, 4), atol=3)
    assert not read(tmp_path / "out" / "wall_cutout.png").any()
