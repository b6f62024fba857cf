"""Any mix of options, number types and shapes gives a valid result or a clear error."""

import numpy as np
import pytest
from scenes import photo

import acsfcm
from acsfcm.core.output_table import OUTPUTS

SHARED = {
    "search": ["guided", "paper", "none"],
    "m": [1.01, 1.5, 3, 40],
    "nests": [3, 9],
    "iterations": [1, 5],
    "sample_size": [16, 300],
    "seed": [1, 99],
    "threads": [1, 3],
}
CLASSES = {
    "classes": [1, 2, 6, 20, "auto"],
    "color": ["lab", "ab", "rgb", "hsv", "gray", "bands"],
    "spatial": [0, 0.5, 20],
    "smooth": [0, 1, "auto"],
    "texture": [0, 0.3, 2],
    "distance": ["euclidean", "adaptive"],
    "shading": [True],
}
MEASURING = {"objects": [1, 2], "pixel_size": ["0.5um", "1,1,3mm"]}
REGIONS = {"regions": [1, 3, 50, "auto"], "detail": [0.1, 5]}
TYPES = [
    bool,
    np.uint8,
    np.int8,
    np.uint16,
    np.int16,
    np.uint32,
    np.int64,
    np.float16,
    np.float32,
    np.float64,
]
PHOTO = photo()


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_hints(rng, shape):
    def point():
        return int(rng.integers(shape[1])), int(rng.integers(shape[0]))

    hints = {
        "points": [point(), point()],
        "exclude": [point()],
        "box": (0, 0, *(at + 1 for at in point())),
        "trimap": rng.choice(np.uint8([0, 128, 255]), shape, p=[0.05, 0.9, 0.05]),
        "objects": 1,
    }
    return {"subject": True, "deep": False} | {
        name: hint for name, hint in hints.items() if rng.random() < 0.4
    }


def draw_case(seed):
    rng = np.random.default_rng(seed)
    shape = (pick(rng, [1, 2, 9, 40, 70]), pick(rng, [1, 3, 31, 90]), pick(rng, [1, 2, 3, 3, 3, 5]))
    image = pick(
        rng,
        [
            rng.random(shape),
            np.full(shape, 0.5),
            rng.integers(2, size=shape) / 2,
            np.resize(PHOTO[::5, ::7], shape) / 255,
        ],
    )
    dtype = pick(rng, TYPES)
    if np.dtype(dtype).kind == "f":
        scale = pick(rng, [1, 255, -3] + [1e-20, 1e25] * (dtype != np.float16))
        image = (image * scale + pick(rng, [0, 0, 100]) * scale).astype(dtype)
        image[rng.random(shape[:2]) < pick(rng, [0, 0.1])] = pick(rng, [np.nan, np.inf])
    else:
        image = (
            image > 0.4
            if dtype is bool
            else (image * pick(rng, [1, 0.05]) * (np.iinfo(dtype).max // 2)).astype(dtype)
        )
    offered = SHARED | pick(rng, [CLASSES, CLASSES | MEASURING, REGIONS])
    options = {
        name: pick(rng, values)
        for name, values in offered.items()
        if rng.random() < (0.2 if name in SHARED else 0.5)
    }
    if (question := rng.random()) < 0.12:
        options = draw_hints(rng, shape[:2])
    elif question < 0.2:
        options = {
            "examples": np.ma.masked_equal(rng.integers(3, size=shape[:2]), 0),
            "shading": question < 0.15,
        }
    if rng.random() < 0.25:
        options["mask"] = rng.random(shape[:2]) < pick(rng, [0.05, 0.9])
    return np.stack([image, image[::-1]]) if rng.random() < 0.1 else image, options


def can_save(output, result):
    fits_the_shape = output.is_for_stacks or result.labels.ndim == 2
    return fits_the_shape and not output.obstacle(result.findings.settings)


def check_case(seed, folder):
    """Whether the case gave a result."""
    image, options = draw_case(seed)
    try:
        result = acsfcm.segment(image, channel_axis=-1, **options)
    except acsfcm.AcsfcmError:
        return False
    labels, memberships, summary = result.labels, result.memberships(), result.summary()
    inside = labels > 0
    assert np.array_equal(inside, np.isfinite(image).all(axis=-1) & options.get("mask", True)), seed
    assert labels.max() <= result.count and np.isfinite(result.centers).all(), seed
    np.testing.assert_allclose(memberships.sum(axis=-1), inside, atol=1e-4, err_msg=str(seed))
    own = np.take_along_axis(memberships[inside], labels[inside, None].astype(int) - 1, axis=1)[:, 0]
    assert np.array_equal(own, memberships[inside].max(axis=1)), seed
    assert sum(entry["fraction"] for entry in summary["labels"]) == pytest.approx(1), seed
    wanted = options.get("classes", options.get("regions"))
    assert not isinstance(wanted, int) or result.count == wanted or result.notes, seed
    if seed % 5 == 0 and result.count < 30:
        kinds = [
            kind
            for kind in OUTPUTS
            if can_save(OUTPUTS[kind], result) and (kind != "panel" or seed % 100 == 0)
        ]
        written = result.save(folder / str(seed), kinds)
        # A picture without objects has no lines of YOLO labels.
        assert all(path.stat().st_size for path in written if path.parent.name != "labels")
    if result.objects:
        assert result.objects.count == len(np.unique(np.append(result.objects.numbers, 0))) - 1, seed
    if result.model:
        reading = {name: options.get(name) for name in ("mask", "pixel_size")}
        applied = acsfcm.segment(image, channel_axis=-1, model=result.model, **reading)
        assert np.array_equal(applied.labels, labels), seed
    return True


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("first", range(0, 500, 100))
def test_any_mix_is_valid_or_refused(first, tmp_path):
    assert sum(check_case(seed, tmp_path) for seed in range(first, first + 100)) > 65


ENGINE = [
    ("search", "paper"),
    ("search", "none"),
    ("m", 1.3),
    ("nests", 5),
    ("iterations", 9),
    ("sample_size", 40),
    ("seed", 1),
]
FEATURES = [("color", "rgb"), ("spatial", 0.5), ("smooth", 1), ("texture", 0.5), ("distance", "adaptive")]


@pytest.mark.parametrize(
    ("base", "name", "value"),
    [({"classes": 9}, *change) for change in ENGINE + FEATURES]
    + [({}, *change) for change in [*ENGINE, ("detail", 3)]],
)
def test_no_option_is_ignored(base, name, value):
    plain, changed = (acsfcm.segment(PHOTO[::2, ::2], **base, **more) for more in ({}, {name: value}))
    assert (
        not np.array_equal(plain.centers, changed.centers)
        or plain.findings.history != changed.findings.history
    )


def test_an_unknown_option_is_refused():
    with pytest.raises(acsfcm.AcsfcmError, match="no option 'k'"):
        acsfcm.segment(PHOTO, k=3)
