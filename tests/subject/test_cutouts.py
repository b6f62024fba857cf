import imagecodecs
import numpy as np
import pillow_heif
import pytest
from click.testing import CliRunner
from PIL import Image
from subject_scenes import ORANGE, TEAL, composite, disc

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


@pytest.fixture(scope="module")
def ball():
    return acsfcm.segment(PHOTO, subject=True, deep=False)


def finished(result, folder, **finishing):
    [path] = result.save(folder, "cutout", name="photo", **finishing)
    return Image.open(path)


def test_a_margin_surrounds_the_subject_even_past_the_photo(ball, tmp_path):
    side = finished(ball, tmp_path, crop=True).width
    wide, space = finished(ball, tmp_path, margin="45%"), round(0.45 * side)
    assert wide.height > len(PHOTO)
    assert (wide.width, *wide.getbbox()[::2]) == (side + 2 * space, space, side + space)


@pytest.mark.parametrize("side", [50, 600])
def test_a_canvas_holds_the_subject_in_its_middle_with_no_dark_fringe(ball, tmp_path, side):
    picture = finished(ball, tmp_path, canvas=(2 * side, side), margin="10%")
    assert picture.size == (2 * side, side)
    np.testing.assert_allclose(picture.getbbox(), np.multiply(side, (0.6, 0.1, 1.4, 0.9)), atol=1)
    pixels = np.asarray(picture)
    assert np.abs(pixels[pixels[..., 3] > 64, :3] - np.array(ORANGE)).mean() < 3
    assert not pixels[pixels[..., 3] == 0].any()


def test_a_blurred_background_is_smooth_and_has_no_halo(tmp_path):
    result = acsfcm.segment(composite(TRUTH, noise=6), subject=True, deep=False)
    for framing in ({"margin": "45%"}, {}):
        clear = np.asarray(finished(result, tmp_path, **framing))[..., 3] == 0
        blurred = np.asarray(finished(result, tmp_path, background="blur", **framing))
        assert np.abs(blurred[clear] - np.array(TEAL)).max() < 8


def test_a_folder_becomes_square_jpegs_and_follows_its_backdrop(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    Image.fromarray(PHOTO).save(folder / "ball.png")

    def corner(*options):
        line = ["batch", str(folder), "--subject", "--no-deep", "-o", str(tmp_path / "out"), *options]
        run = CliRunner().invoke(cli, [*line, "--canvas", "80x80", "--margin", "5%", "--format", "jpg"])
        assert run.exit_code == 0, run.output
        with Image.open(tmp_path / "out" / "ball_cutout.jpg") as picture:
            assert (picture.format, picture.size) == ("JPEG", (80, 80))
            return picture.getpixel((0, 0))

    assert corner() == (255, 255, 255)
    for colour in [(0, 0, 200), (0, 200, 0)]:
        Image.new("RGB", (30, 9), colour).save(backdrop := tmp_path / "backdrop.png")
        np.testing.assert_allclose(corner("--background", str(backdrop)), colour, atol=3)


@pytest.mark.parametrize(
    ("given", "format"), [("jpg", "png"), ("png", "jpg"), ("tif", "webp"), ("heic", None)]
)
def test_a_cutout_prints_at_the_size_of_its_photo(tmp_path, given, format):
    (exif := Image.Exif()).update({282: 300, 283: 150, 296: 2})
    stated = {"exif": exif} if given == "heic" else {"dpi": (300, 150)}
    photo = Image.fromarray(PHOTO)
    (pillow_heif.from_pillow(photo) if given == "heic" else photo).save(
        path := tmp_path / f"a.{given}", **stated
    )
    picture = finished(acsfcm.segment(path, subject=True, deep=False), tmp_path, format=format)
    dpi = picture.info.get("dpi") or [picture.getexif()[tag] for tag in (282, 283)]
    assert dpi == pytest.approx((300, 150), abs=0.1)


@pytest.mark.parametrize(
    "wrong",
    [{"margin": 5}, {"margin": "50%"}, {"canvas": "0x9"}, {"format": "gif"}, {"background": "missing.jpg"}],
)
def test_a_wrong_finish_is_refused_and_nothing_is_written(ball, tmp_path, wrong):
    with pytest.raises(acsfcm.AcsfcmError, match=f"{next(iter(wrong))} must be"):
        ball.save(tmp_path, **wrong)
    assert not any(tmp_path.iterdir())
