import json

import numpy as np
import pytest
from scenes import COLOURS, ROOT, noisy, photo, shapes

import acsfcm

FIXTURE = ROOT / "tests/fixtures/model-v1.json"


@pytest.fixture
def edited(tmp_path):
    def edit(change, encoding="utf-8"):
        document = json.loads(FIXTURE.read_text())
        change(document)
        path = tmp_path / "edited.json"
        path.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
        return path

    return edit


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"color": "rgb", "distance": "adaptive"},
        {"color": "hsv", "spatial": 0.4, "m": 1.4},
        {"smooth": "auto", "texture": 0.5},
    ],
)
def test_a_saved_model_repeats_its_masks(tmp_path, options):
    image = noisy(photo(step=3), 8)
    fitted = acsfcm.segment(image, classes=4, **options)
    fitted.model.save(tmp_path / "model.json")
    applied = acsfcm.segment(image, model=tmp_path / "model.json")
    assert np.array_equal(applied.labels, fitted.labels)
    assert np.array_equal(applied.memberships(), fitted.memberships())


def test_version_1_files_open_and_mean_the_same():
    result = acsfcm.segment(noisy(COLOURS[shapes()], 10), model=FIXTURE)
    stored = json.loads((FIXTURE.parent / "summary-v1.json").read_text())
    for entry, old in zip(result.summary()["labels"], stored["labels"], strict=True):
        assert entry.keys() >= old.keys()
        assert entry["center"] == old["center"]
        assert entry["pixels"] == pytest.approx(old["pixels"], abs=3)
        assert entry["mean_membership"] == pytest.approx(old["mean_membership"], abs=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_classes_can_be_named_and_merged(edited, encoding):
    def change(document):
        document["classes"][0]["name"] = "=größe"
        document["classes"][1]["label"] = 1

    image = noisy(COLOURS[shapes()], 10)
    plain, merged = (acsfcm.segment(image, model=model) for model in (FIXTURE, edited(change, encoding)))
    assert np.array_equal(merged.labels, np.where(plain.labels == 2, 1, plain.labels))
    assert np.array_equal(merged.memberships().argmax(axis=2) + 1, merged.labels)
    assert [(entry["label"], entry["name"]) for entry in merged.summary()["labels"]] == [
        (1, "=größe"),
        (3, None),
        (4, None),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: model.update(format_version=4), "upgrade"),
        (lambda model: model.pop("format"), "not an acsfcm model"),
        (lambda model: model.pop("m"), '"m" is missing'),
        (lambda model: model.update(classes=[]), '"classes"'),
        (lambda model: model["classes"][0]["center"].pop(), '"center"'),
        (lambda model: model["classes"][0].update(label=0), '"label"'),
        (lambda model: model["classes"][0].update(Name="sky"), '"Name"'),
        (lambda model: [entry.update(label=1, name=str(entry)) for entry in model["classes"]], "named both"),
        (lambda model: model["features"].update(color="xyz"), '"color"'),
        (lambda model: model["features"]["levels"].update(high=float("nan")), '"high"'),
    ],
)
def test_a_malformed_model_says_why(edited, change, cause):
    with pytest.raises(acsfcm.AcsfcmError, match=cause):
        acsfcm.Model.load(edited(change))


def test_a_model_that_does_not_fit_says_why():
    image = noisy(COLOURS[shapes()], 10)
    with pytest.raises(acsfcm.AcsfcmError, match="3 band"):
        acsfcm.segment(np.dstack([image, image]), model=FIXTURE)
    with pytest.raises(acsfcm.AcsfcmError, match="8-bit"):
        acsfcm.segment(image / 255, model=FIXTURE)
    deeper = acsfcm.segment(image.astype(np.uint16) * 257, model=FIXTURE)
    assert np.array_equal(deeper.labels, acsfcm.segment(image, model=FIXTURE).labels)


def test_saving_never_replaces_an_edited_model(tmp_path):
    model, path = acsfcm.Model.load(FIXTURE), tmp_path / "model.json"
    model.save(path)
    model.save(path)
    path.write_text(path.read_text().replace('"name": ""', '"name": "sky"', 1))
    with pytest.raises(acsfcm.AcsfcmError, match="stays"):
        model.save(path)
    assert acsfcm.Model.load(path).names == {1: "sky"}
