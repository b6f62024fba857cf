"""A truth in any encoding, lightly damaged, scores as the clean one does, or is refused."""

import nibabel
import numpy as np
import pytest
import tifffile
from mask_makers import COLORS, VOC_COLORS, blobs, coco, rle, save, save_json
from PIL import Image

from acsfcm import AcsfcmError, evaluate

IMAGES, SHAPE = 5, (96, 128)
SCORES = "mean_iou", "dice", "accuracy", "pri", "covering"


def levels(labels, classes):
    return np.linspace(0, 255, classes).round().astype(np.uint8)[labels]


# Each gives the samples to store, and the file's suffix or its palette.
ENCODINGS = {
    "numbers": lambda labels, classes: (labels, ".png"),
    "levels": lambda labels, classes: (levels(labels, classes), ".png"),
    "levels as RGB": lambda labels, classes: (np.dstack([levels(labels, classes)] * 3), ".bmp"),
    "GIF": lambda labels, classes: (levels(labels, classes), ".gif"),
    "JPEG": lambda labels, classes: (levels(labels, classes), ".jpg"),
    "16-bit": lambda labels, classes: (levels(labels, classes).astype(np.uint16) * 257, ".png"),
    "colours": lambda labels, classes: (COLORS[labels], ".png"),
    "colour JPEG": lambda labels, classes: (COLORS[labels], ".jpg"),
    "transparent": lambda labels, classes: (
        np.dstack([COLORS[labels], (labels > 0) * np.uint8(255)]),
        ".png",
    ),
    "VOC colours": lambda labels, classes: (VOC_COLORS[labels], ".png"),
    "palette": lambda labels, classes: (labels, COLORS),
    "VOC palette": lambda labels, classes: (labels, VOC_COLORS),
    "TIFF": lambda labels, classes: (labels.astype(np.float32), ".tif"),
    "npy": lambda labels, classes: (labels.astype(np.int64), ".npy"),
    "NIfTI": lambda labels, classes: (labels, ".nii.gz"),
    "COCO": lambda labels, classes: (labels, ".json"),
}


def write(stem, samples, form):
    stem.parent.mkdir(exist_ok=True)
    if not isinstance(form, str):
        save(stem.with_suffix(".png"), samples, form)
    elif form == ".npy":
        np.save(stem.with_suffix(form), samples)
    elif form == ".tif":
        tifffile.imwrite(stem.with_suffix(form), samples)
    elif form == ".nii.gz":
        nibabel.save(nibabel.Nifti1Image(samples, np.eye(4)), stem.with_suffix(form))
    elif form == ".json":
        present = np.unique(samples[samples > 0]).tolist()
        shapes = [{"category_id": n, "segmentation": rle(samples == n)} for n in present]
        names = {n: f"class {n}" for n in present}
        save_json(stem.with_suffix(form), coco(shapes, names, SHAPE, [f"{stem.name}.jpg"]))
    else:
        Image.fromarray(samples).save(stem.with_suffix(form), quality=85)


def with_stray_pixel(samples, rng):
    samples = samples.copy()
    samples[rng.integers(SHAPE[0]), rng.integers(SHAPE[1])] = rng.integers(1, 256, samples.shape[2:])
    return samples


def with_soft_brush(samples, rng):
    """A dab in the colour of one of the classes, as a retoucher would paint it."""
    paint = samples[rng.integers(SHAPE[0]), rng.integers(SHAPE[1])]
    y, x = np.indices(SHAPE) - rng.uniform(15, 80, (2, 1, 1))
    opacity = np.clip(1.5 - np.hypot(y, x) / rng.uniform(2, 4), 0, 1).reshape(
        *SHAPE, *[1] * (samples.ndim - 2)
    )
    return np.rint(samples * (1 - opacity) + paint * opacity).astype(samples.dtype)


def trial(folder, seed):
    """The clean and the damaged scores, or None if the truth is refused; and whether it may be."""
    rng = np.random.default_rng(seed)
    classes = int(rng.choice([2, 2, 3, 5]))
    encoding = list(ENCODINGS)[seed % len(ENCODINGS)]
    damage = ["none", "stray", "brush", "other"][seed // len(ENCODINGS) % 4]
    for index in range(IMAGES):
        truth = blobs(100 * seed + index, classes, SHAPE, smoothness=9)
        save(folder / "predicted" / f"{index}.png", np.roll(truth, 2, axis=1))
        save(folder / "clean" / f"{index}.png", truth)
        is_damaged = index == seed % IMAGES
        own = rng.choice(list(ENCODINGS)) if is_damaged and damage == "other" else encoding
        samples, form = ENCODINGS[own](truth, classes)
        if is_damaged and damage in ("stray", "brush") and own not in ("COCO", "npy"):  # nobody paints these
            samples = (with_stray_pixel if damage == "stray" else with_soft_brush)(samples, rng)
        write(folder / "truth" / str(index), samples, form)

    may_refuse = damage != "none" or ("JPEG" in encoding and classes > 3)

    def scores(truth):
        found = evaluate(folder / "predicted", folder / truth, boundaries=False)
        return [getattr(found, key) for key in SCORES]

    try:
        return scores("clean"), scores("truth"), may_refuse
    except AcsfcmError:
        return None, None, may_refuse


@pytest.mark.parametrize("seed", range(8 * len(ENCODINGS)))
def test_a_damaged_truth_scores_as_the_clean_one_or_is_refused(tmp_path, seed):
    clean, damaged, may_refuse = trial(tmp_path, seed)
    if damaged is None:
        assert may_refuse
    else:
        assert damaged == pytest.approx(clean, abs=0.02)
