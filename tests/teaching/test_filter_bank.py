from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import correlate1d, minimum_filter

from acsfcm.core.image import Frame, Image
from acsfcm.core.units import Spacing
from acsfcm.core.windows import origin_of, widened, within
from acsfcm.features.filter_bank import FilterBank


def whole(image):
    return tuple(slice(0, length) for length in image.shape)


def random_image(shape, holes, seed=0):
    rng = np.random.default_rng(seed)
    valid = rng.random(shape) > 0.2 if holes else None
    return Image(
        rng.integers(0, 256, (*shape, 2), np.uint8), False, valid, depth=shape[0] if shape[2:] else 1
    )


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("shape", [(70, 45), (1, 9), (3, 1), (9, 14, 11)])
def test_means_are_normalised_convolutions(shape, holes):
    image = random_image(shape, holes)
    bank = FilterBank.for_image(image)
    features = dict(zip(bank.names, bank.of(image, whole(image)), strict=True))
    valid = image.valid if holes else np.ones(shape, bool)
    sums = np.array([image.pixels[..., 1] / 255 * valid, valid])
    for octave in range(bank.octaves):
        taps = np.zeros(2 * 2**octave + 1)
        taps[:: 2**octave] = 1, 2, 1
        for axis in range(len(shape)):
            sums = correlate1d(sums, taps, axis + 1, mode="constant")
        found = features[f"band 2 within {2 ** (octave + 1)}"].reshape(shape)
        assert np.allclose(found[valid], sums[0][valid] / sums[1][valid], atol=1e-5)


def test_edges_are_the_root_of_the_gradient():
    image = random_image((20, 30), holes=False)
    bank = FilterBank.for_image(image)
    edges = bank.of(image, whole(image))[bank.names.index("edges within 2")].reshape(20, 30)
    slopes = 2 * np.array(np.gradient(image.pixels / 255, axis=(0, 1)))
    assert np.allclose(edges[1:-1, 1:-1], np.square(slopes).sum(axis=(0, 3))[1:-1, 1:-1] ** 0.25, atol=1e-5)


@pytest.mark.parametrize("octaves", range(1, 7))
@pytest.mark.parametrize("holes", [False, True])
def test_any_window_has_exactly_the_same_features(octaves, holes):
    image, rng = random_image((170, 190), holes), np.random.default_rng(octaves)
    bank = replace(FilterBank.for_image(image), octaves=octaves)
    expected = bank.of(image, whole(image)).reshape(-1, *image.shape)
    for _ in range(5):
        window = tuple(slice(*sorted(rng.choice(length + 1, 2, replace=False))) for length in image.shape)
        assert np.array_equal(bank.of(image, window), expected[:, *window].reshape(len(expected), -1))


@pytest.mark.parametrize("ratio", [0.3, 0.7, 2, 3.3])
@pytest.mark.parametrize("holes", [False, True])
def test_a_tile_with_its_halo_is_exact_at_another_pixel_size(ratio, holes):
    image = replace(random_image((170, 190), holes), spacing=Spacing((ratio, ratio), "m"))
    bank = replace(FilterBank.for_image(image), octaves=3, pixel_size=1.0)
    window = np.s_[61:90, 73:120]
    read = widened(window, bank.halo_in(image), whole(image))
    found = bank.of(image.crop(*read), within(window, read), Frame(origin_of(read), image.shape))
    expected = bank.of(image, whole(image)).reshape(-1, *image.shape)[:, *window]
    assert np.array_equal(found, expected.reshape(len(found), -1))


def test_ridges_and_extremes_are_those_of_the_lightness():
    image = random_image((30, 40), holes=False)
    bank = FilterBank.for_image(image)
    features = dict(zip(bank.names, bank.of(image, whole(image)).reshape(-1, 30, 40), strict=True))
    light = (features["band 1 within 2"] + features["band 2 within 2"]) / 2
    assert np.allclose(features["darkest within 8"], minimum_filter(light, 15, mode="nearest"))
    down, across = (np.diff(light[9:12, 19:22], 2, axis=axis).ravel()[1] for axis in (0, 1))
    mixed = np.gradient(np.gradient(light, axis=0), axis=1)[10, 20]
    roots = np.array([features[f"{name} within 3"][10, 20] for name in ("ridges", "valleys")])
    assert np.allclose(
        roots * abs(roots) / 2, np.linalg.eigvalsh([[down, mixed], [mixed, across]]), atol=1e-5
    )


def test_values_under_left_out_pixels_have_no_effect():
    image = random_image((40, 50), holes=True)
    changed = replace(image, pixels=image.pixels * image.valid[..., None])
    bank = FilterBank.for_image(image)
    assert np.array_equal(*(bank.of(each, whole(image))[:, image.valid.ravel()] for each in (image, changed)))


def test_thick_slices_are_blurred_over_fewer_pages():
    pixels = np.zeros((21, 21, 21, 1), np.uint8)
    pixels[10, 10, 10] = 255
    image = Image(pixels, False, depth=21, spacing=Spacing((4.0, 1.0, 1.0), "mm"))
    bank = FilterBank.for_image(image)
    reached = bank.of(image, whole(image))[bank.names.index("band 1 within 8")].reshape(21, 21, 21) > 0
    assert [np.ptp(indices) + 1 for indices in reached.nonzero()] == [3, 15, 15]
