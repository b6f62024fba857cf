"""The report's picture of one image: one JPEG, with the photo above its overlay."""

import hashlib
import os
from pathlib import Path

import numpy as np
from PIL import Image

from acsfcm.batch.finding import REPORT_FILES
from acsfcm.export.overlay import draw_overlay, save_jpeg
from acsfcm.features.display import to_screen
from acsfcm.io.atomic import replacing
from acsfcm.methods.result import Segmentation

_SIDE = 300


def thumbnail_name(image_name: str) -> str:
    """Below the output folder. A digest is safe in any URL, and is no name of the user's."""
    return f"{REPORT_FILES}/{hashlib.sha256(os.fsencode(image_name)).hexdigest()[:20]}.jpg"


def write_thumbnail(result: Segmentation, path: Path) -> None:
    page = result.pages[len(result.pages) // 2]
    step = -(-max(page.labels.shape) // _SIDE)
    # Averaging hides the grain that taking every nth pixel gives a large photo.
    averaged = 2 if step > 3 else 1
    taken = np.s_[:: step // averaged, :: step // averaged]
    pixels, labels = np.ascontiguousarray(page.picture.pixels[taken]), page.labels[taken]
    photo = Image.fromarray(to_screen(pixels, result.levels))
    overlay = draw_overlay(pixels, labels, result.levels, result.count, result.findings.kind)
    both = Image.new("RGBX", (photo.width, 2 * photo.height))
    both.paste(photo)
    both.paste(overlay, (0, photo.height))
    with replacing(path) as partial:
        save_jpeg(both.reduce(averaged) if averaged > 1 else both, partial)
