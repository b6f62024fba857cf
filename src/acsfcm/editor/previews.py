"""Small pictures of a result: its card in the strip, and the finished cut-out."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image

from acsfcm.batch.thumbnail import overlaid
from acsfcm.core.finish import Finish
from acsfcm.core.image import Image
from acsfcm.editor.answers import Question, subject
from acsfcm.editor.pictures import Picture
from acsfcm.features.levels import BYTES
from acsfcm.methods.corrections import corrected
from acsfcm.outputs.cutout import finished_cutout
from acsfcm.outputs.summary import summary_of
from acsfcm.web.pictures import screen_photo, step_for

_CARD_SIDE, _CUTOUT_SIDE = 240, 640


def _address(picture: PIL.Image.Image) -> str:
    picture.save(encoded := io.BytesIO(), "WEBP", quality=85, method=0)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()


def card(picture: Picture, question: Question | None) -> dict[str, Any]:
    """Without a question, the photo alone."""
    step = step_for(picture.image.shape, _CARD_SIDE)
    photo = screen_photo(picture.image, picture.levels, step)
    if not question:
        return {"picture": _address(photo)}
    settings = replace(question.settings, threads=1)  # the other cores are for the next click
    result = corrected(picture.cut(settings, question.marks), question.marks.corrections)
    summary = summary_of(result)
    if question.marks.kind == "subject":
        photo.putalpha(
            PIL.Image.fromarray(np.where(result.labels[::step, ::step] == 1, 255, 40).astype(np.uint8))
        )
    else:
        photo = overlaid(photo, result, step)
    return {
        "picture": _address(photo),
        "doubt": summary["uncertainty"] + result.is_unlike_examples,
        "isUnlike": result.is_unlike_examples,
        "objects": result.objects and result.objects.count,
    }


def cutout(picture: Picture, question: Question, finish: Finish) -> str:
    """Finished as the export is, at a smaller size."""
    photo = screen_photo(picture.image, picture.levels, step_for(picture.image.shape, _CUTOUT_SIDE))
    alpha = PIL.Image.fromarray(subject(picture, question).planes["alpha"]).resize(photo.size)
    if finish.canvas:
        width, height = (max(side // step_for(finish.canvas, _CUTOUT_SIDE), 1) for side in finish.canvas)
        finish = finish._replace(canvas=(width, height))
    raster = finished_cutout(Image(np.array(photo), is_color=True), np.array(alpha), BYTES, finish)
    return _address(PIL.Image.fromarray(next(iter(raster.pages))))
