"""Small masks, and the files that people keep them in."""

import json

import numpy as np
from PIL import Image, PngImagePlugin
from pycocotools import mask as coco_mask
from scipy import ndimage

from acsfcm.io.masks import HasMask
from acsfcm.io.masks.given import result_mask

COLORS = np.array([(0, 0, 0), (250, 50, 83), (51, 221, 255), (255, 255, 255), (90, 200, 20)], np.uint8)
VOC_COLORS = np.zeros((256, 3), np.uint8)
VOC_COLORS[[1, 2, 3, 4, 255]] = (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (224, 224, 192)


def blobs(seed, labels=4, shape=(48, 64), smoothness=4):
    """Labels 0..labels-1 in rounded patches."""
    noise = np.random.default_rng(seed).normal(size=(labels, *shape))
    return ndimage.gaussian_filter(noise, (0, smoothness, smoothness)).argmax(axis=0).astype(np.uint8)


def cell(shift=0):
    """0 outside, 1 in a disc and 2 in its middle."""
    y, x = np.ogrid[:96, :112]
    radius = np.hypot(y - 45, x - 52 - shift)
    return (radius < 36).astype(np.uint8) + (radius < 15)


class result(HasMask):
    """Stands for a result of ours with these labels."""

    def __init__(self, labels):
        self.labels = np.asarray(labels, np.uint8)

    def as_mask(self, role, instances):
        return result_mask(role, self.labels, instances, {}, {})


def save(path, array, palette=None, ours=False, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(array)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    if ours:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_text("Software", "acsfcm")
    image.save(path, **options)
    return path


def save_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def labelme(*shapes, size=(20, 30)):
    """Shapes are (label, type, points, group)."""
    keys = "label", "shape_type", "points", "group_id"
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"shapes": listed, "imagePath": "a.png", "imageHeight": size[0], "imageWidth": size[1]}


def rle(flags):
    encoded = coco_mask.encode(np.asfortranarray(flags, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def coco(annotations, categories, size=(48, 64), names=("a.jpg",)):
    images = [
        {"id": n, "file_name": name, "height": size[0], "width": size[1]} for n, name in enumerate(names)
    ]
    return {
        "images": images,
        "annotations": [{"id": n, "image_id": 0} | each for n, each in enumerate(annotations)],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
    }


def headline(scores):
    keys = "pri", "vi", "covering", "boundary_f", "mean_iou", "dice", "accuracy", "ari"
    return [getattr(scores, key) for key in keys]


PERFECT = [1, 0, 1, 1, 1, 1, 1, 1]
