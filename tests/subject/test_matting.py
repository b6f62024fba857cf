import numpy as np
import pytest
from subject_scenes import ORANGE, composite, disc, furry, trimap_around

from acsfcm.matting.closed_form import solve_alpha
from acsfcm.matting.foreground import unmix_foreground
from acsfcm.matting.labels import SoftLabels
from acsfcm.matting.matte import as_bytes, matte_from_mask, matte_from_trimap
from acsfcm.matting.pyramid import (
    BACKGROUND,
    FOREGROUND,
    Constraints,
    Pyramid,
    at_level,
    level_for,
    mark_pyramid,
)


def levins_alpha(rgb, guess, unknown, epsilon):
    """Equation 12 of Levin, Lischinski and Weiss, as dense matrices."""
    height, width = guess.shape
    laplacian, numbers = np.zeros((guess.size, guess.size)), np.arange(guess.size).reshape(guess.shape)
    for y, x in np.ndindex(height - 2, width - 2):
        colours, pixels = rgb[y : y + 3, x : x + 3].reshape(9, 3).astype(float), numbers[y : y + 3, x : x + 3]
        centred = colours - colours.mean(axis=0)
        inverse = np.linalg.inv(centred.T @ centred / 9 + epsilon / 9 * np.eye(3))
        laplacian[np.ix_(pixels.ravel(), pixels.ravel())] += (
            np.eye(9) - (1 + centred @ inverse @ centred.T) / 9
        )
    free, alpha = unknown.ravel(), guess.ravel().astype(float)
    alpha[free] = np.linalg.solve(laplacian[free][:, free], -laplacian[free][:, ~free] @ alpha[~free])
    return alpha.reshape(guess.shape).clip(0, 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_agrees_with_the_papers_equations(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(5, 14, 2))
    rgb, unknown = rng.integers(0, 256, (*shape, 3), np.uint8), rng.random(shape) < 0.7
    guess = rng.integers(0, 2, shape).astype(np.float32)
    found = solve_alpha(rgb, guess, unknown, 0, 0.5, 300)
    np.testing.assert_allclose(found, levins_alpha(rgb, guess, unknown, 0.5), atol=2e-3)


def test_a_trimap_gives_back_the_hairs_and_keeps_its_known_pixels():
    truth, trimap = furry((300, 401), 200, 150, 70, 30), trimap_around((300, 401), 200, 150, 62, 108)
    marks = ((trimap == 255) * FOREGROUND + (trimap == 0) * BACKGROUND).astype(np.uint8)
    alpha = matte_from_trimap(Pyramid(composite(truth)), Constraints(mark_pyramid(marks))).alpha()
    assert np.abs(alpha / 255 - truth).sum() < 0.5 * np.abs((truth > 0.5) - truth).sum()
    assert (alpha[trimap != 128] == trimap[trimap != 128]).all()


def matte_of_a_rough_mask(truth, rgb=None):
    pyramid = Pyramid(composite(truth) if rgb is None else rgb)
    level = level_for(pyramid.whole)
    mask = np.roll(truth[:: 1 << level, :: 1 << level] > 0.5, 1, axis=0)
    return matte_from_mask(pyramid, Constraints(), level, at_level(pyramid.whole, level), mask)


def test_a_crisp_edge_is_found_to_the_pixel_and_anti_aliased():
    truth = disc((1201, 1403), 700, 600, 400)
    alpha = matte_of_a_rough_mask(truth).alpha() / 255
    outline = 2 * np.pi * 400
    assert np.abs(alpha - truth).sum() < 0.15 * outline
    assert 0.5 * outline < ((alpha > 0.1) & (alpha < 0.9)).sum() < 1.5 * outline


def test_a_blurred_edge_stays_soft():
    truth = disc((1201, 1403), 700, 600, 400, softness=12)
    alpha = matte_of_a_rough_mask(truth).alpha() / 255
    assert np.abs(alpha - truth).sum() < 0.5 * np.abs((truth > 0.5) - truth).sum()


def test_windows_and_threads_change_no_pixel_and_previews_agree():
    truth = furry((700, 1101), 520, 400, 220, 10)
    whole, fresh = matte_of_a_rough_mask(truth).alpha(threads=3), matte_of_a_rough_mask(truth)
    window = slice(490, 650), slice(300, 777)
    assert (fresh.alpha(window) == whole[window]).all()
    for level in range(4):
        preview = fresh.preview(level)
        assert preview.shape == Pyramid(whole)[level].shape
        assert np.abs(preview.astype(int) - Pyramid(whole)[level]).mean() < 1


@pytest.mark.parametrize("shape", [(1, 1), (5, 8), (6, 7), (261, 4)])
def test_marks_are_pooled_over_each_cell(shape):
    marks = np.random.default_rng(0).integers(0, 3, shape, np.uint8)
    halved = mark_pyramid(marks)[1]
    for y, x in np.ndindex(halved.shape):
        assert halved[y, x] == np.bitwise_or.reduce(marks[2 * y : 2 * y + 2, 2 * x : 2 * x + 2].ravel())


def test_unmixing_leaves_the_foregrounds_colour_and_touches_nothing_else():
    truth = furry((300, 400), 200, 150, 70, 30)
    photo, alpha = composite(truth, noise=0), as_bytes(truth)
    pixels = photo.copy()
    unmix_foreground(pixels, alpha)
    is_mixed = (alpha > 0) & (alpha < 255)
    assert np.abs(photo[is_mixed] - np.array(ORANGE)).mean() > 40
    assert np.abs(pixels[is_mixed] - np.array(ORANGE)).mean() < 3
    assert (pixels[~is_mixed] == photo[~is_mixed]).all()


def test_soft_labels_share_out_each_pixel_and_keep_its_label():
    truth = disc((200, 260), 130, 100, 60, softness=3)
    labels = np.where(truth > 0.5, 3, 1).astype(np.uint8)
    labels[:5], labels[50, 7] = 0, 2
    pyramid = Pyramid(composite(truth))
    present, shares = SoftLabels(pyramid, labels, 4).coverage(pyramid.whole)
    assert list(present) == [1, 2, 3]
    np.testing.assert_allclose(shares.sum(axis=0), labels > 0, atol=1e-6)
    assert (present[shares.argmax(axis=0)] == labels)[5:].all()
    assert np.abs(shares[2] - truth).sum() < 0.5 * np.abs((truth > 0.5) - truth).sum()
