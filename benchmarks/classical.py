"""The classical segmenters that quality is compared with."""

import numpy as np
from PIL import Image
from skimage import color, graph, segmentation
from sklearn.cluster import KMeans

from acsfcm.features.working_image import working_scale


def felzenszwalb(photo):
    return segmentation.felzenszwalb(photo, scale=400, sigma=0.8, min_size=1000)


def felzenszwalb_at_working_size(photo):
    """Reduce the photo as we do, and enlarge the labels in the cheapest way, which leaves them blocky."""
    height, width = photo.shape[:2]
    factor = max(round(working_scale(height, width)), 1)
    if factor == 1:
        return felzenszwalb(photo)
    labels = felzenszwalb(np.asarray(Image.fromarray(photo).reduce(factor))).astype(np.uint8)
    return labels.repeat(factor, axis=1).repeat(factor, axis=0)[:height, :width]


def slic_merged(photo):
    """As in scikit-image's gallery example of thresholding a region adjacency graph."""
    superpixels = segmentation.slic(photo, compactness=30, n_segments=400, start_label=1)
    return graph.cut_threshold(superpixels, graph.rag_mean_color(photo, superpixels), 29).astype(int)


def kmeans(picture, k=4):
    values = color.rgb2lab(picture) if picture.ndim == 3 else picture[..., None].astype(float)
    return (
        KMeans(k, random_state=0).fit_predict(values.reshape(-1, values.shape[2])).reshape(picture.shape[:2])
    )


PEERS = {"felzenszwalb": felzenszwalb, "SLIC with graph merging": slic_merged}
