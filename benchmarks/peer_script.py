"""What a user would write with faiss and Pillow for a mask and an outlined overlay: PHOTO FOLDER."""

import sys

import faiss
import numpy as np
from PIL import Image

COLOURS = [47, 111, 223, 242, 142, 28, 44, 179, 74, 224, 53, 63, 155, 89, 232]


def faiss_model(photo, k):
    points = photo.reshape(photo.shape[0] * photo.shape[1], -1).astype(np.float32)
    kmeans = faiss.Kmeans(points.shape[1], k, niter=20)
    kmeans.train(points)
    return kmeans, points


def faiss_labels(photo, k=5):
    kmeans, points = faiss_model(photo, k)
    return kmeans.index.search(points, 1)[1].reshape(photo.shape[:2])


if __name__ == "__main__":
    photo = Image.open(sys.argv[1]).convert("RGB")
    labels = faiss_labels(np.asarray(photo)).astype(np.uint8)
    mask = Image.fromarray(labels)
    mask.putpalette(COLOURS)
    mask.save(f"{sys.argv[2]}/mask.png", compress_level=1)
    outline = np.zeros(labels.shape, bool)
    outline[:-4] = labels[:-4] != labels[4:]
    outline[:, :-4] |= labels[:, :-4] != labels[:, 4:]
    tint = mask.convert("RGB")
    overlay = Image.blend(photo, tint, 0.42)
    overlay.paste(tint, mask=Image.fromarray(outline))
    overlay.save(f"{sys.argv[2]}/overlay.jpg", quality=88)
