"""The labelled pictures that the region weights are fitted on: python training/pictures.py DATA WORK.

Writes them to the folder WORK, each at the working size, with its labels as (people, height, width).
The set "taught" needs the deep weights, so a second run, with --taught, labels it once those are fitted.
"""

import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from documents import draw_document
from drawings import draw_shapes

from acsfcm.core.image import Image
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.networks.boundaries import network_shape

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import bsds

DETAILS = (0.45, 0.7, 1, 1.5, 2.5)  # the deep pipeline's cuts stand in for five people
DOCUMENTS, DRAWINGS = 300, 150
CONTEXT = 32


class Picture(NamedTuple):
    rgb: np.ndarray
    truths: np.ndarray
    context: np.ndarray | None = None
    """DINOv2's features less the picture's mean, as (rows, columns, principal components)."""


def load(work, name):
    """One of the sets "people", "tuning", "taught", "documents" and "drawings"."""
    return [Picture(*parts) for parts in pickle.loads((Path(work) / f"{name}.pickle").read_bytes())]


def save(work, name, pictures):
    (Path(work) / f"{name}.pickle").write_bytes(pickle.dumps([tuple(picture) for picture in pictures]))


def thumbnail(rgb):
    small = np.asarray(PIL.Image.fromarray(rgb).convert("L").resize((16, 16)), float).ravel()
    return (small - small.mean()) / np.linalg.norm(small - small.mean())


def unlabelled_photos(data):
    """ECSSD's photos, less those that it shares with the parts of BSDS that we tune and report on."""
    held_out = bsds.photo_paths(data, "val") + bsds.fitting_and_tuning(data)[1]
    known = np.stack([thumbnail(np.asarray(PIL.Image.open(path))) for path in held_out])
    for path in sorted((Path(data) / "subjects/train/images").iterdir()):
        photo = PIL.Image.open(path).convert("RGB")
        if (known @ thumbnail(np.asarray(photo))).max() < 0.95:
            yield np.asarray(
                photo.resize(network_shape(photo.size[::-1])[::-1], PIL.Image.Resampling.BICUBIC)
            )


def model_labelled(picture):
    hierarchy = ImageAnalysis(Image(picture.rgb, is_color=True), threads=1).hierarchy(deep=True)
    cuts = [hierarchy.cut(hierarchy.count_at(detail))[hierarchy.superpixels.basins] for detail in DETAILS]
    return picture._replace(truths=np.stack(cuts).astype(np.int16))


def with_context(rgb, truths):
    parts = ImageAnalysis(Image(rgb, is_color=True), threads=1).patches.parts
    return Picture(rgb, truths.astype(np.int16), (parts - parts.mean(axis=(0, 1))).astype(np.float16))


def save_photos(data, work):
    fitting, tuning = bsds.fitting_and_tuning(data)
    sets = {
        "people": [with_context(*bsds.load(path)) for path in fitting],
        "unlabelled": [with_context(rgb, np.empty(0)) for rgb in unlabelled_photos(data)],
    }
    vectors = np.vstack([picture.context[::3, ::3].reshape(-1, 384) for picture in sets["unlabelled"]])
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    axes = (axes[:, -CONTEXT:] / variances[-CONTEXT:].mean() ** 0.5).astype(np.float32)
    for name, pictures in sets.items():
        save(work, name, [picture._replace(context=picture.context @ axes) for picture in pictures])
    save(work, "tuning", [Picture(*bsds.load(path)) for path in tuning])


def save_drawn(data, work):
    rng = np.random.default_rng(0)
    photos = [bsds.load(path)[0] for path in bsds.fitting_and_tuning(data)[0]]
    documents = (draw_document(rng, photos) for _ in range(DOCUMENTS))
    reduced = ((np.asarray(PIL.Image.fromarray(rgb).reduce(3)), truths) for rgb, truths in documents)
    save(work, "documents", [Picture(rgb, truths.astype(np.int16)) for rgb, truths in reduced])
    save(work, "drawings", [Picture(*draw_shapes(rng)) for _ in range(DRAWINGS)])


if __name__ == "__main__":
    data, work = sys.argv[1:3]
    if "--taught" in sys.argv:
        save(work, "taught", map(model_labelled, load(work, "unlabelled")))
    else:
        Path(work).mkdir(parents=True, exist_ok=True)
        save_photos(data, work)
        save_drawn(data, work)
