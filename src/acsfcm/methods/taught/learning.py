"""Read the marks of some images, tell what kind they are, and learn their classes."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.image import Image, voxel_steps
from acsfcm.core.settings import Settings
from acsfcm.core.text import counted
from acsfcm.features.bands import in_bands
from acsfcm.features.sampling import scattered
from acsfcm.features.value_range import display_levels
from acsfcm.io.masks.marks import UNMARKED, ExampleMarks, find_marks, read_marks
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import Fitted
from acsfcm.methods.taught.fitting import check_classes
from acsfcm.methods.taught.lesson import Example, Lesson

_LEAST_BLANK = 0.6  # strokes leave more than this share of a sheet blank
_STEPS = np.array([-1, 2, 5])  # from an outline: just inside it, just outside, and as far again
_MOST_CROSSINGS, _LEAST_CROSSINGS = 2000, 12
_LEAST_CROSSING_SHARE = 0.2  # of the longest outline; a class that barely touches the blank says little
_EDGE_RATIO, _EDGE_SHIFT = 1.6, 0.5
LEAST_OBJECTS, _MOST_PIECES = 12, 1.2  # in one image; pieces for each number


def _crossings(image: Image, marks: NDArray[Any], filler: int) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Steps from a mark into the blank: the class marked, and (bands, steps, count) colours on the way."""
    numbers, colours, levels = [], [], display_levels([image])
    for axis, flip in ((-1, 1), (-1, -1), (-2, 1), (-2, -1)):
        lines = np.moveaxis(marks, axis, -1)[..., ::flip]
        values = np.moveaxis(image.pixels, axis - 1, -2)[..., ::flip, :]
        is_blank = lines == filler
        found = np.flatnonzero(~is_blank[..., :-1] & is_blank[..., 1:])
        *line, last = np.unravel_index(found[scattered(len(found), _MOST_CROSSINGS)], is_blank[..., 1:].shape)
        numbers.append(lines[(*line, last)])
        steps = (last + _STEPS[:, None]).clip(0, lines.shape[-1] - 1)
        steps[0] = np.where(is_blank[(*line, steps[0])], last, steps[0])  # the mark is one pixel wide
        colours.append(levels.planes(values[(*line, steps)]).reshape(image.bands, *steps.shape))
    return np.concatenate(numbers), np.concatenate(colours, axis=2)


def _follows_edges(colours: NDArray[np.float32]) -> bool:
    across, beyond = np.moveaxis(np.diff(colours, axis=1), 1, 0)
    usual = np.linalg.norm(beyond, axis=0).mean()
    # In noise the steps across an edge are hardly larger than others, but they all go the same way.
    shift = np.linalg.norm(across.mean(axis=1))
    return bool(np.linalg.norm(across, axis=0).mean() > _EDGE_RATIO * usual or shift > _EDGE_SHIFT * usual)


def may_be_strokes(images: Sequence[Image], marks: Sequence[NDArray[Any]], filler: int) -> bool:
    """Whether `filler` may mean "not marked" rather than a class.

    A mask's outlines lie where the picture changes. A stroke's outline crosses even ground.
    """
    if sum(np.count_nonzero(part == filler) for part in marks) <= _LEAST_BLANK * sum(
        part.size for part in marks
    ):
        return False
    crossings = [_crossings(image, part, filler) for image, part in zip(images, marks, strict=True)]
    numbers = np.concatenate([own for own, _ in crossings])
    bands = max(image.bands for image in images)  # grey pictures may teach beside colour ones
    colours = np.dstack([np.broadcast_to(own, (bands, *own.shape[1:])) for _, own in crossings])
    classes, counts = np.unique(numbers[numbers >= 0], return_counts=True)
    judged = classes[counts >= max(_LEAST_CROSSINGS, _LEAST_CROSSING_SHARE * counts.max(initial=0))]
    return not all(_follows_edges(colours[..., numbers == number]) for number in judged)


def _object_diameter(marks: ExampleMarks, images: Sequence[Image]) -> float | None:
    """The median, in pixels, if each number above 0 is one piece of its image, as in a mask of nuclei."""
    if marks.filler != 0 or len(marks.names) <= LEAST_OBJECTS or any(marks.names.values()):
        return None
    from skimage.measure import label

    sizes = [np.unique(part[part > 0], return_counts=True)[1] for part in marks.labels]
    pieces = sum(label(part.clip(0), return_num=True)[1] for part in marks.labels)
    if max(map(len, sizes)) < LEAST_OBJECTS or pieces > _MOST_PIECES * sum(map(len, sizes)):
        return None
    size = np.median(np.concatenate(sizes)) * math.prod(voxel_steps(images[0]))
    return round(
        float((6 * size / np.pi) ** (1 / 3) if images[0].depth > 1 else (4 * size / np.pi) ** 0.5), 2
    )


def _within_limit(analyses: Iterable[ImageAnalysis], settings: Settings) -> list[ImageAnalysis]:
    """The examples are in memory together, so the limit for one image holds for all of them."""
    kept, pixels = [], 0
    for analysis in analyses:
        kept.append(analysis)
        pixels += math.prod(analysis.image.shape)
        if pixels > settings.max_megapixels * 1e6:
            raise AcsfcmError(
                f"The images with marks have more than {settings.max_megapixels:g} megapixels in all. "
                "A few are enough to learn from: give the marks of fewer, or raise --max-megapixels."
            )
    return kept


def learn_classes(analyses: Iterable[ImageAnalysis], examples: Sequence[Any], settings: Settings) -> Fitted:
    """`examples` holds each image's marks, in any form that `read_marks` takes."""
    analyses = _within_limit(analyses, settings)
    images = [in_bands(analysis.image, settings.bands) for analysis in analyses]
    marks = read_marks(examples, images, settings.unmarked, settings.class_field)
    if diameter := _object_diameter(marks, images):
        note = "Each number is one object, so all are one class; --unmarked none keeps them as classes."
        labels = [np.minimum(part, 1) for part in marks.labels]
        marks = ExampleMarks(labels, {0: "background", 1: "object"}, (*marks.notes, note), marks.filler)
    check_classes(list(marks.names), marks.names)
    pairs = zip(analyses, marks.labels, strict=True)
    lesson = Lesson([Example(partial(lambda pair: pair, pair), settings) for pair in pairs], settings)
    if marks.filler is not None and may_be_strokes(images, marks.labels, marks.filler):
        raise AcsfcmError(
            f"The marks look like strokes, so the rest ({marks.filler}) could be either unmarked or a class. "
            f"Add --unmarked {marks.filler} if it is unmarked, or --unmarked none if it is a class."
        )
    model = lesson.learn(marks.names)
    assert model.taught
    marked = sum(np.count_nonzero(labels != UNMARKED) for labels in marks.labels)
    notes = (
        f"Marks: {' '.join(marks.notes)}",
        f"Learned {model.count} classes from {counted(len(images), 'image')}, "
        f"with {marked / sum(labels.size for labels in marks.labels):.1%} of the pixels marked.",
        *model.taught.notes,
    )
    return Fitted(replace(model, classifier=replace(model.taught, notes=notes, diameter=diameter)), notes)


def learn_from(
    images: Any, examples: Any, analysis_of: Callable[[Any], ImageAnalysis], settings: Settings
) -> Fitted:
    """From a list of images, and either a list of their marks or a folder or file with marks for some."""
    images = list(images) if isinstance(images, list | tuple | Iterator) else [images]
    if not images:
        raise UsageError("learn needs at least one image.")
    if isinstance(examples, str | os.PathLike):
        found = _marks_by_name(images, Path(examples))
        images, examples = [images[index] for index in found], list(found.values())
    examples = list(examples) if isinstance(examples, list | tuple | Iterator) else [examples]
    if len(images) != len(examples):
        raise UsageError(f"learn needs marks for each image, and has {len(examples)} for {len(images)}.")
    return learn_classes(map(analysis_of, images), examples, settings)


def _marks_by_name(images: list[Any], marks: Path) -> dict[int, Any]:
    """By position in `images`, in order."""
    if all(isinstance(image, str | os.PathLike) for image in images):
        paths = [Path(image).absolute() for image in images]
        if paths[0].is_dir():
            raise UsageError(f"{images[0]} is a folder: give a list of the images in it.")
        folder = Path(os.path.commonpath([path.parent for path in paths]))
        names = [path.relative_to(folder).as_posix() for path in paths]
        return dict(sorted(find_marks(names, marks, folder).items()))
    if len(images) > 1:
        raise UsageError(
            "Arrays have no names to pair marks by: give the marks as a list, in the same order."
        )
    return find_marks(["image"], marks)


def learn_for_image(analysis: ImageAnalysis, settings: Settings) -> Fitted:
    """From the image's own marks, which `settings.examples` gives."""
    examples = settings.examples
    if isinstance(examples, str | os.PathLike):
        try:
            (examples,) = _marks_by_name([analysis.image.path], Path(examples)).values()
        except AcsfcmError as error:
            if not Path(examples).is_dir():
                raise
            raise AcsfcmError(
                f"{error} To learn from other images' marks, use batch or acsfcm.learn."
            ) from None
    return learn_classes([analysis], [examples], settings)
