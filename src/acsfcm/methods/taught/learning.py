"""Read the marks of some images, tell what kind they are, and learn their classes."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.image import Image
from acsfcm.core.settings import Settings
from acsfcm.features.bands import in_bands
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.sampling import scattered
from acsfcm.io.masks.marks import ExampleMarks, find_marks, read_marks
from acsfcm.io.tiles import ArraySource
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import Fitted, check_values
from acsfcm.methods.taught.fitting import check_classes, fit_examples
from acsfcm.methods.taught.sampling import PIXELS_OF_A_CLASS, sample_marks

_LEAST_BLANK = 0.6  # strokes leave more than this share of a sheet blank
_STEPS = np.array([-1, 2, 5])  # from an outline: just inside it, just outside, and as far again
_MOST_CROSSINGS, _LEAST_CROSSINGS = 2000, 12
_LEAST_CROSSING_SHARE = 0.2  # of the longest outline; a class that barely touches the blank says little
_EDGE_RATIO, _EDGE_SHIFT = 1.6, 0.5
LEAST_OBJECTS, _MOST_PIECES = 12, 1.2  # in one image; pieces for each number

_FULLY_DRAWN_IMAGES = 30  # more images share as many drawn pixels as these would have


def _crossings(
    image: Image, marks: NDArray[Any], filler: int, bank: FilterBank
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Steps from a mark into the blank: the class marked, and (bands, steps, count) colours on the way."""
    numbers, colours = [], []
    for axis, flip in ((-1, 1), (-1, -1), (-2, 1), (-2, -1)):
        lines = np.moveaxis(marks, axis, -1)[..., ::flip]
        values = np.moveaxis(image.pixels, axis - 1, -2)[..., ::flip, :]
        is_blank = lines == filler
        found = np.flatnonzero(~is_blank[..., :-1] & is_blank[..., 1:])
        *line, last = np.unravel_index(found[scattered(len(found), _MOST_CROSSINGS)], is_blank[..., 1:].shape)
        numbers.append(lines[(*line, last)])
        steps = (last + _STEPS[:, None]).clip(0, lines.shape[-1] - 1)
        steps[0] = np.where(is_blank[(*line, steps[0])], last, steps[0])  # the mark is one pixel wide
        colours.append(bank.colours(values[(*line, steps)], image).reshape(bank.colour_count, *steps.shape))
    return np.concatenate(numbers), np.concatenate(colours, axis=2)


def _follows_edges(colours: NDArray[np.float32]) -> bool:
    across, beyond = np.moveaxis(np.diff(colours, axis=1), 1, 0)
    usual = np.linalg.norm(beyond, axis=0).mean()
    # In noise the steps across an edge are hardly larger than others, but they all go the same way.
    shift = np.linalg.norm(across.mean(axis=1))
    return bool(np.linalg.norm(across, axis=0).mean() > _EDGE_RATIO * usual or shift > _EDGE_SHIFT * usual)


def may_be_strokes(
    images: Sequence[Image], marks: Sequence[NDArray[Any]], filler: int, bank: FilterBank
) -> bool:
    """Whether `filler` may mean "not marked" rather than a class.

    A mask's outlines lie where the picture changes. A stroke's outline crosses even ground.
    """
    if sum(np.count_nonzero(part == filler) for part in marks) <= _LEAST_BLANK * sum(
        part.size for part in marks
    ):
        return False
    crossings = [_crossings(image, part, filler, bank) for image, part in zip(images, marks, strict=True)]
    numbers, colours = (np.concatenate(parts, axis=-1) for parts in zip(*crossings, strict=True))
    classes, counts = np.unique(numbers[numbers >= 0], return_counts=True)
    judged = classes[counts >= max(_LEAST_CROSSINGS, _LEAST_CROSSING_SHARE * counts.max(initial=0))]
    return not all(_follows_edges(colours[..., numbers == number]) for number in judged)


def are_numbered_objects(marks: Sequence[NDArray[Any]]) -> bool:
    """Whether each number above 0 is one piece of its image, as in a mask of many separate nuclei."""
    objects = [part.clip(0) for part in marks]
    counts = [np.count_nonzero(np.unique(part)) for part in objects]
    if max(counts) < LEAST_OBJECTS:
        return False
    from skimage.measure import label

    return sum(label(part, return_num=True)[1] for part in objects) <= _MOST_PIECES * sum(counts)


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


def _check_one_scale(images: list[Image]) -> None:
    """Each is compared with one of them, since a range measured on all would span every scale."""
    lead = next((image for image in images if image.is_color), images[0])
    bank = replace(FilterBank.for_images([lead]), dimensions=2)
    for number, image in enumerate(images, start=1):
        try:
            check_values(bank, ArraySource(image))
        except AcsfcmError as error:
            name = image.path or f"Image {number}"
            raise AcsfcmError(f"{name} cannot teach along with the other images. {error}") from error


def _objects_as_one_class(marks: ExampleMarks) -> ExampleMarks:
    """Unchanged unless each object has a number of its own."""
    is_many = marks.filler == 0 and len(marks.names) > LEAST_OBJECTS and not any(marks.names.values())
    if not (is_many and are_numbered_objects(marks.labels)):
        return marks
    note = "Each number is one object, so all are one class; --unmarked none keeps them as classes."
    labels = [np.minimum(part, 1) for part in marks.labels]
    return ExampleMarks(labels, {0: "background", 1: "object"}, (*marks.notes, note), marks.filler)


def learn_classes(analyses: Iterable[ImageAnalysis], examples: Sequence[Any], settings: Settings) -> Fitted:
    """`examples` holds each image's marks, in any form that `read_marks` takes."""
    analyses = _within_limit(analyses, settings)
    images = [in_bands(analysis.image, settings.bands) for analysis in analyses]
    if len(bands := {image.bands for image in images}) > 1 and not all(
        image.is_color or image.bands == 1 for image in images
    ):
        raise AcsfcmError(
            f"The images with marks have {min(bands)} and {max(bands)} bands: teach each kind apart."
        )
    if len(images) > 1:
        _check_one_scale(images)
    marks, bank = read_marks(examples, images, settings.unmarked), FilterBank.for_images(images)
    bank = replace(bank, selection=settings.bands or ())
    if settings.deep:
        bank = replace(bank, dimensions=2)  # the pretrained model sees one page at a time
    marks = _objects_as_one_class(marks)
    check_classes(list(marks.names), marks.names)
    if marks.filler is not None and may_be_strokes(images, marks.labels, marks.filler, bank):
        raise AcsfcmError(
            f"The marks look like strokes, so the rest ({marks.filler}) could be either unmarked or a class. "
            f"Add --unmarked {marks.filler} if it is unmarked, or --unmarked none if it is a class."
        )
    most = math.ceil(PIXELS_OF_A_CLASS * min(_FULLY_DRAWN_IMAGES / len(images), 1))
    samples = [
        sample_marks(analysis, labels, bank, settings, most=most)
        for analysis, labels in zip(analyses, marks.labels, strict=True)
    ]
    model = fit_examples(samples, marks.names, settings)
    assert model.taught
    share = sum(sample.weights.sum() for sample in samples) / sum(labels.size for labels in marks.labels)
    sources = "1 image" if len(images) == 1 else f"{len(images)} images"
    notes = (
        f"Marks: {' '.join(marks.notes)}",
        f"Learned {model.count} classes from {sources}, with {share:.1%} of the pixels marked.",
        *model.taught.notes,
    )
    return Fitted(replace(model, classifier=replace(model.taught, notes=notes)), notes)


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
