import base64
import io

import numpy as np
import pytest
from mask_makers import PERFECT, blobs, coco, headline, labelme, rle, save, save_json
from PIL import Image

from acsfcm import AcsfcmError, evaluate

CATEGORIES = {1: "cat", 2: "dog", 3: "ant"}


def plain_runs(flags):
    changes = np.flatnonzero(np.diff(flags.ravel("F"), prepend=False))
    return {"size": list(flags.shape), "counts": np.diff([0, *changes, flags.size]).tolist()}


@pytest.mark.parametrize("encode", [rle, plain_runs])
def test_coco_runs(tmp_path, encode):
    labels = blobs(0)
    annotations = [{"category_id": n, "segmentation": encode(labels == n)} for n in CATEGORIES]
    scores = evaluate(labels, save_json(tmp_path / "a.json", coco(annotations, CATEGORIES)), match="none")
    assert headline(scores) == PERFECT
    assert [each.name for each in scores.classes] == ["background", "cat", "dog", "ant"]


def test_later_coco_polygons_cover_earlier_ones(tmp_path):
    def box(left, category):
        return {"category_id": category, "segmentation": [[left, 5, left + 20, 5, left + 20, 15, left, 15]]}

    objects = np.zeros((48, 64), int)
    objects[5:15, :20], objects[5:15, 10:30], objects[5:15, 40:60] = 1, 2, 3
    path = save_json(tmp_path / "a.json", coco([box(0, 0), box(10, 2), box(40, 0)], {0: "cat", 2: "dog"}))
    assert headline(evaluate(np.array([0, 1, 2, 1])[objects], path)) == PERFECT
    assert headline(evaluate(objects, path, instances=True)) == PERFECT


def test_coco_panoptic(tmp_path):
    ids, objects = np.array([0, 7, 0x030201, 0x050505]), blobs(0)
    save(tmp_path / "panoptic" / "a.png", (ids[objects, None] >> [0, 8, 16] & 255).astype(np.uint8))
    segments = [{"id": int(each), "category_id": n} for each, n in zip(ids[1:], [2, 2, 3], strict=True)]
    path = save_json(
        tmp_path / "panoptic.json", coco([{"file_name": "a.png", "segments_info": segments}], CATEGORIES)
    )
    classes = np.array([0, 2, 2, 3])[objects]
    for truth in path, tmp_path, tmp_path / "panoptic":
        assert headline(evaluate(classes, truth, match="none", name="a")) == PERFECT
    assert headline(evaluate(objects, path, instances=True)) == PERFECT


def test_one_image_of_a_coco_file_is_picked_by_name(tmp_path):
    annotation = {"category_id": 1, "segmentation": rle(blobs(0) == 1)}
    path = save_json(tmp_path / "all.json", coco([annotation], CATEGORIES, names=["images\\a.jpg", "b.jpg"]))
    assert evaluate(save(tmp_path / "a_mask.png", blobs(0) == 1), path).mean_iou == 1
    assert evaluate(blobs(0) * 0, path, name="b.jpg").mean_iou == 1
    with pytest.raises(AcsfcmError, match="name="):
        evaluate(blobs(0), path)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"bbox": [1, 1, 5, 5]}, "not boxes"),
        ({"segmentation": {"size": [48, 64], "counts": [5, 5]}}, "do not add up"),
        ({"segmentation": {"size": [64, 48], "counts": [3072]}}, "size"),
        ({"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "far outside"),
        ({"segmentation": [["x"] * 6]}, "not valid COCO"),
        ({"category_id": 9}, "category_id 9"),
        ({"image_id": 9}, "image_id 9"),
    ],
)
def test_bad_coco_names_the_cause(tmp_path, annotation, message):
    path = save_json(tmp_path / "a.json", coco([{"category_id": 1} | annotation], CATEGORIES))
    with pytest.raises(AcsfcmError, match=message):
        evaluate(blobs(0), path)


def test_labelme_by_category_and_by_instance(tmp_path):
    patch = io.BytesIO()
    Image.new("L", (3, 2), 1).save(patch, "PNG")
    document = labelme(
        ("dog", "rectangle", [[9, 9], [0, 0]], 1),
        ("cat", "polygon", [[5, 5], [14, 5], [14, 14], [5, 14]]),
        ("dog", "rectangle", [[20, 0], [24, 4]], 1),
        ("dog", "mask", [[20, 10], [22, 11]]),
        ("__ignore__", "rectangle", [[0, 18], [29, 19]]),
    )
    document["shapes"][3]["mask"] = base64.b64encode(patch.getvalue()).decode()
    path = save_json(tmp_path / "a.json", document)
    objects = np.zeros((20, 30), int)
    objects[:10, :10], objects[5:15, 5:15], objects[:5, 20:25], objects[10:12, 20:23] = 2, 1, 2, 3
    for scores in (
        evaluate(np.minimum(objects, 2), path, match="none"),
        evaluate(objects, path, instances=True),
    ):
        assert headline(scores) == PERFECT
        assert scores.ignored == pytest.approx(0.1)


def test_labelme_circles_and_lines_have_their_areas(tmp_path):
    shapes = (
        ("a", "circle", [[50, 50], [50, 90]]),
        ("b", "line", [[120, 0], [120, 99]]),
        ("c", "point", [[140, 50]]),
    )
    path = save_json(tmp_path / "a.json", labelme(*shapes, size=(100, 160)))
    areas = [each.true_pixels for each in evaluate(path, path).classes[1:]]
    assert areas == pytest.approx([np.pi * 40.5**2, 1000, np.pi * 5.5**2], rel=0.03)


def test_categories_are_matched_by_name_across_files_and_formats(tmp_path):
    box = [[0, 0], [9, 9]]
    for name in "cat", "dog":
        save_json(tmp_path / "t" / f"{name}.json", labelme((name, "rectangle", box)))
        flags = np.pad(np.ones((10, 10), bool), [(0, 10), (0, 20)])
        document = coco(
            [{"category_id": 1, "segmentation": rle(flags)}], {1: name}, (20, 30), [f"{name}.jpg"]
        )
        save_json(tmp_path / "p" / f"{name}.json", document)
    scores = evaluate(tmp_path / "p", tmp_path / "t", match="none")
    assert [(each.name, each.iou) for each in scores.classes] == [("background", 1), ("cat", 1), ("dog", 1)]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"shapes": []}, "imageHeight"),
        (labelme(("a", "cuboid", [[0, 0], [5, 5]])), "cuboid"),
        (labelme(("a", "point", [[np.nan, 1]])), "not a number"),
        (labelme((None, "point", [[1, 1]])), "no name"),
        ([], "neither labelme"),
    ],
)
def test_bad_labelme_names_the_cause(tmp_path, document, message):
    with pytest.raises(AcsfcmError, match=message):
        evaluate(blobs(0), save_json(tmp_path / "a.json", document))


@pytest.mark.parametrize(
    ("mask", "annotations", "options"),
    [
        ("labelme/2011_000003.png", "labelme/2011_000003.json", {"match": "none"}),
        ("labelme/apc2016_obj3_label.png", "labelme/apc2016_obj3.json", {"match": "none"}),
        ("coco/000000439180.png", "coco/panoptic_examples.json", {"instances": True}),
        ("coco/000000439180.png", "coco/rle.json", {"instances": True}),
    ],
)
def test_annotations_equal_their_tools_own_export(data, mask, annotations, options):
    scores = evaluate(data / "masks" / mask, data / "masks" / annotations, **options)
    assert scores.accuracy > 0.9999  # Pillow's polygon edges have moved by a few pixels between releases


BOX = [10, 5, 30, 5, 30, 15, 10, 15]
IN_BOX = np.pad(np.ones((10, 20), np.uint8), [(5, 33), (10, 34)])


@pytest.mark.parametrize("polygon", [[BOX], BOX, np.reshape(BOX, (4, 2)).tolist()])
@pytest.mark.parametrize("empty", [[], [[]], [[1, 1, 2, 2]], None])
def test_polygons_are_read_in_any_nesting_and_an_empty_one_is_named(tmp_path, polygon, empty):
    shapes = [{"category_id": 1, "segmentation": each} for each in (polygon, empty)]
    scores = evaluate(IN_BOX, save_json(tmp_path / "a.json", coco(shapes, CATEGORIES)), match="none")
    assert headline(scores) == PERFECT
    assert "a shape has no area" in scores.reading["truth"][-1]


def test_a_crowd_is_void_for_objects_only(tmp_path):
    crowd = np.indices(IN_BOX.shape)[0] >= 12
    shapes = [
        {"category_id": 1, "segmentation": [BOX]},
        {"category_id": 1, "segmentation": rle(crowd), "iscrowd": 1},
    ]
    path, predicted = save_json(tmp_path / "a.json", coco(shapes, CATEGORIES)), IN_BOX.copy()
    predicted[11:30, 40:50] = 2
    assert evaluate(predicted, path, instances=True).object_f1 == 1
    assert evaluate(predicted, path).ignored == 0


@pytest.mark.parametrize(
    ("categories", "labels"),
    [({0: "cat"}, [0, 1]), ({0: "unused", 1: "cat"}, [0, 1]), ({0: "cat", 1: "Background"}, [0, 255])],
)
def test_categories_may_start_at_zero(tmp_path, categories, labels):
    number = next(number for number, name in categories.items() if name == "cat")
    path = save_json(tmp_path / "a.json", coco([{"category_id": number, "segmentation": [BOX]}], categories))
    assert evaluate(np.array(labels)[IN_BOX], path, match="none").mean_iou == 1


@pytest.mark.parametrize(
    ("listed", "labels"),
    [
        ("__ignore__\n_background_\ndog\ncat\n", [0, 2]),
        ("cat\ndog\nbackground", [2, 0]),
        ("3 dog\n7\tcat", [0, 7]),
    ],
)
def test_a_class_list_numbers_the_names(tmp_path, listed, labels):
    (tmp_path / "labels.txt").write_text(listed)
    path = save_json(tmp_path / "a.json", labelme(("cat", "rectangle", [[10, 5], [29, 14]]), size=(48, 64)))
    assert evaluate(np.array(labels)[IN_BOX], path, match="none").mean_iou == 1


def test_geojson_is_painted_on_the_earth(tmp_path):
    import rasterio.warp

    transform = rasterio.Affine(10, 0, 500_000, 0, -10, 4e6)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 64, 48, 1, "EPSG:32633", transform, "uint8") as file:
        file.write(IN_BOX, 1)
    ring = [(500_000 + 10 * x, 4e6 - 10 * y) for x, y in np.reshape(BOX + BOX[:2], (5, 2))]
    shape = rasterio.warp.transform_geom(
        "EPSG:32633", "EPSG:4326", {"type": "Polygon", "coordinates": [ring]}
    )
    feature = {"type": "Feature", "geometry": shape, "properties": {"class": "field"}}
    path = save_json(tmp_path / "a.geojson", {"type": "FeatureCollection", "features": [feature]})
    assert [(each.name, each.iou) for each in evaluate(tmp_path / "a.tif", path).classes] == [
        ("background", 1),
        ("field", 1),
    ]


@pytest.mark.parametrize(("gap", "names"), [(1, ["left", "right"]), (3, ["background", "left", "right"])])
def test_slivers_between_shapes_are_no_background(tmp_path, gap, names):
    predicted = np.kron([[1, 2]], np.ones((100, 50), int))
    truth = predicted.copy()
    truth[10 : 10 + gap, 49 : 49 + gap] = 0
    shapes = [{"category_id": label, "segmentation": rle(truth == label)} for label in (1, 2)]
    path = save_json(tmp_path / "a.json", coco(shapes, {1: "left", 2: "right"}, truth.shape))
    assert [each.name for each in evaluate(predicted, path).classes] == names
