"""Draw where a prediction went wrong: the truth, the prediction in its colours, and the errors."""

import colorsys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from acsfcm.evaluation.classes import NO_CLASS, classes_of
from acsfcm.evaluation.overlap import Labels
from acsfcm.evaluation.record import Comparison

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
