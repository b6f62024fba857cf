"""Write an evaluation's tables, and a picture of each image's truth, prediction and errors."""

import colorsys
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from acsfcm.io.atomic import write_csv
from acsfcm.io.manifest import OutputManifest, Writer
from acsfcm.io.masks.stored import Labels
from acsfcm.io.names import suffix_of
from acsfcm.scores.classes import NO_CLASS, classes_of, without
from acsfcm.scores.evaluation import ClassScore, Evaluation
from acsfcm.scores.job import EvaluationJob, Pair
from acsfcm.scores.record import Comparison

_SMALLEST, _LARGEST = 420, 900  # a panel's longer side
_MARGIN, _LINE = 10, 28
_INK = (30, 30, 30)
_RIGHT, _WRONG, _NO_CLASS, _IGNORED = (232, 232, 232), (213, 62, 20), (245, 170, 50), (90, 90, 90)
_KEY = {"right": _RIGHT, "wrong class": _WRONG, "no class": _NO_CLASS, "ignored": _IGNORED}
# Green to violet: red and orange are kept for errors.
_CLASS_COLORS = np.array(
    [
        colorsys.hsv_to_rgb(0.2 + 0.65 * (n * 0.618 % 1), (0.3, 0.7)[n % 2], (0.95, 0.8, 0.6)[n % 3])
        for n in range(60)
    ]
)

OVERALL = "(overall)"
_TABLES = ("scores.csv", "class_scores.csv", "confusion.csv")
_LONGEST_NAME = 200  # bytes; file systems allow 255
_DRAWING_THREADS = 4  # each holds a pair of masks


def _resized(labels: NDArray[Any]) -> NDArray[Any]:
    longer = max(labels.shape)
    zoom = min(max(longer, _SMALLEST), _LARGEST) / longer
    sides = ((size, max(1, round(size * zoom))) for size in labels.shape)
    return labels[np.ix_(*(np.arange(shown) * size // shown for size, shown in sides))]


def _outlined(colors: NDArray[Any], labels: Labels) -> Image.Image:
    edge = np.zeros(labels.shape, bool)
    edge[1:] = labels[1:] != labels[:-1]
    edge[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return Image.fromarray(np.where(edge[..., None], colors * 0.6, colors).astype(np.uint8))


def _sheet(panels: Mapping[str, Image.Image]) -> Image.Image:
    width, height = next(iter(panels.values())).size
    step = max(width, 180) + _MARGIN
    sheet = Image.new("RGB", (len(panels) * step + _MARGIN, height + 2 * _LINE + _MARGIN), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for index, (title, panel) in enumerate(panels.items()):
        draw.text((_MARGIN + index * step, 6), title, _INK, font)
        sheet.paste(panel, (_MARGIN + index * step, _LINE))
    left, top = float(sheet.width), height + _LINE + _MARGIN
    for meaning, color in reversed(_KEY.items()):
        left -= draw.textlength(meaning, font) + 36
        draw.rectangle((left, top + 2, left + 14, top + 16), color, _INK)
        draw.text((left + 20, top), meaning, _INK, font)
    return sheet


def draw_errors(comparison: Comparison, matches: Mapping[int, int]) -> Image.Image:
    """The first person's truth is shown, and a stack's worst page."""
    truth, table = comparison.truths[0], comparison.tables[0]
    lookup = classes_of(table.predicted, matches)

    def compared(predicted: Labels, true: Labels) -> tuple[Labels, NDArray[np.bool_]]:
        # A label that lies wholly under void is not in the table; it is painted over as ignored.
        return lookup[np.searchsorted(table.predicted[:-1], predicted)], np.isin(true, list(truth.void))

    def errors(page: int) -> int:
        classes, void = compared(comparison.predicted.labels[page], truth.labels[page])
        return int(np.count_nonzero((classes != truth.labels[page]) & ~void))

    pages = len(truth.labels)
    page = max(range(pages), key=errors) if pages > 1 else 0
    predicted, true = _resized(comparison.predicted.labels[page]), _resized(truth.labels[page])
    classes, void = compared(predicted, true)

    def colored(labels: Labels) -> NDArray[Any]:
        shown = np.union1d(table.truth, lookup[lookup != NO_CLASS])
        colors = _CLASS_COLORS[np.searchsorted(shown, labels) % len(_CLASS_COLORS)]
        return np.where((labels == NO_CLASS)[..., None], _NO_CLASS, colors * 255)

    verdicts = np.where((classes == true)[..., None], _RIGHT, _WRONG)
    verdicts[classes == NO_CLASS] = _NO_CLASS
    title = "Truth"
    if comparison.people > 1:
        title += f", person 1 of {comparison.people}"
    if pages > 1:
        title += f", page {page + 1} of {pages}"
    panels = {
        title: (colored(true), true),
        "Predicted": (colored(classes), predicted),
        "Errors": (verdicts, true),
    }
    return _sheet(
        {
            name: _outlined(np.where(void[..., None], _IGNORED, colors), labels)
            for name, (colors, labels) in panels.items()
        }
    )


def _picture_names(pairs: list[Pair]) -> list[str]:
    """One flat folder: a name from a COCO file must not choose where we write."""
    names: dict[str, str] = {}
    for pair in pairs:
        name = pair.predicted.name
        stem = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "-", name.removesuffix(suffix_of(name)))
        stem = stem.removesuffix("_mask").lstrip(".-")
        stem = stem.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
        free, number = f"{stem}_errors.png", 1
        while free.casefold() in names:
            number += 1
            free = f"{stem} ({number})_errors.png"
        names[free.casefold()] = free
    return list(names.values())


def _tables(evaluation: Evaluation) -> dict[str, Writer]:
    everything = [*((image.name, image) for image in evaluation.images), (OVERALL, evaluation)]
    scores = ([name, *(getattr(each, key) for key in evaluation.keys)] for name, each in everything)
    tables: list[Writer] = [partial(write_csv, header=["name", *evaluation.keys], rows=scores)]
    if evaluation.classes:
        classes = ([name, *score] for name, each in everything for score in each.classes)
        tables.append(partial(write_csv, header=["image", *ClassScore._fields], rows=classes))
    if (confusion := evaluation.confusion) is not None:
        names = [score.name for score in evaluation.classes]
        rows = ([name, *row] for name, row in zip(names, confusion.tolist(), strict=True))
        tables.append(partial(write_csv, header=["true \\ predicted", *names, "(no class)"], rows=rows))
    return dict(zip(_TABLES, tables, strict=False))


class EvaluationFiles:
    """Made before the job runs, so that a file of the user's in the way stops it at once."""

    def __init__(self, job: EvaluationJob, folder: Path, source: Path, overwrite: bool = False) -> None:
        self._job = job
        read = {each.path for pair in job.pairs for each in (pair.predicted, *pair.truths) if each.path}
        self._files = OutputManifest(folder, "/evaluation", source, overwrite, inputs=read)
        self._files.check([*_TABLES, *_picture_names(job.pairs)])

    @property
    def remaining_note(self) -> str | None:
        return self._files.remaining_note()

    def write(self, evaluation: Evaluation) -> list[Path]:
        job = self._job
        shared = job.scorer.shared_matches(job.records) if job.options.matches_once else None

        def draw(pair: Pair, path: Path) -> None:
            comparison = job.compare(pair)  # read again, so that no pixels are held in between
            matches = comparison.matches[0] if shared is None else without(shared, comparison.unlabelled)
            draw_errors(comparison, matches).save(path, "PNG", compress_level=3)

        pictures = zip(_picture_names(job.pairs), job.pairs, strict=True)
        writers = _tables(evaluation) | {name: partial(draw, pair) for name, pair in pictures}
        return self._files.write(writers, threads=_DRAWING_THREADS)
