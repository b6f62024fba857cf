"""Read the marks of `--examples`: anything that `evaluate` reads as truth, with void as unmarked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Image
from acsfcm.core.text import some_of
from acsfcm.io.masks.class_list import class_list_for
from acsfcm.io.masks.encoding import Encoding
from acsfcm.io.masks.given import source_of
from acsfcm.io.masks.listing import list_for_images, pair_with
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import Grid, check_same_grid, histogram, relabel
from acsfcm.io.masks.survey import survey
from acsfcm.io.palette import FIRST_COLOR, NO_DATA

UNMARKED = -1


@dataclass(frozen=True)
class ExampleMarks:
    labels: list[NDArray[np.int32]]
    """One for each image, and of its shape: class numbers, or `UNMARKED`."""
    names: dict[int, str | None]
    """For every class that is marked, in the order of their numbers. An unlisted colour is its own name."""
    notes: tuple[str, ...]
    """How the marks were read, in sentences."""
    filler: int | None
    """The class of whatever was left blank, unless the files or the user say what is unmarked."""


def mark_files(path: Path, folder: Path) -> list[Path]:
    """What must not be read as an image of `folder`."""
    return list_for_images(path, folder)[1]


def find_marks(names: Sequence[str], path: Path, folder: Path | None = None) -> dict[int, MaskSource]:
    """The marks of those images that have some, by position in `names`, which are paths below `folder`."""
    listing = list_for_images(path, folder)[0]
    if listing.is_single and len(names) == 1:
        return {0: listing.sources[0]}
    paired = pair_with(names, listing.sources)
    if problems := listing.problems + paired.ambiguous:
        raise AcsfcmError(f"The marks cannot be used. {problems[0]}")
    # A COCO file may describe more images than are being segmented.
    if unused := [str(source) for source in paired.unused if not (source.coco and paired.truths)]:
        raise AcsfcmError(
            f"No image is named like the marks {some_of(unused)}. Name marks after their image, "
            f"as {Path(names[0]).stem}.png or {Path(names[0]).stem}_mask.png would be, or remove them."
        )
    return paired.truths


def _numbered(labels: set[int]) -> dict[int, int]:
    """Colours that no class list numbers take the next free numbers."""
    plain = sorted(label for label in labels if 0 <= label < FIRST_COLOR)
    others = enumerate(sorted(labels.difference(plain)), start=max(plain, default=-1) + 1)
    return {label: label for label in plain} | {label: number for number, label in others}


def _is_shapes(source: MaskSource) -> bool:
    return bool(source.path and source.path.suffix.lower().endswith("json"))


def read_marks(
    marks: Sequence[Any],
    images: Sequence[Image],
    unmarked: int | str | None = None,
    class_field: str | None = None,
) -> ExampleMarks:
    """`marks` has one source, path, PIL image or array for each image."""
    is_stack = any(image.is_stack and (image.nifti or len(image.pages) in (3, 4)) for image in images)
    options = MaskOptions(
        ignore=unmarked,
        channel_axis="none" if is_stack else "auto",
        class_field=class_field,
        is_scoring=False,
    )
    sources = [
        each if isinstance(each, MaskSource) else source_of(each, f"example {number}", options, image.path)
        for number, (each, image) in enumerate(zip(marks, images, strict=True), start=1)
    ]
    listed = class_list_for(sources, options)
    encoding = survey(sources, Encoding(options), listed, is_truth=True)
    # Shapes leave the rest blank whatever a list calls it, but a raster's listed value is meant.
    is_listed = encoding.background in listed.names and not any(map(_is_shapes, sources))
    masks, marked, is_declared = [], set[int](), unmarked is not None or is_listed
    for source, image in zip(sources, images, strict=True):
        grid = Grid.of(image)
        mask = encoding.read(source, grid)[0]
        mask = mask._replace(labels=mask.grid.for_image(mask.labels, grid))
        own = mask.grid._replace(shape=mask.labels.shape)
        check_same_grid(own, str(source), grid, str(image.path or "its image"))
        values = set(histogram(mask.labels)[0].tolist())
        is_declared |= NO_DATA in values or not values.isdisjoint(mask.void - encoding.void)
        marked |= values - mask.void
        masks.append(mask)
    numbers = _numbered(marked)
    return ExampleMarks(
        [
            relabel(mask.labels, numbers | dict.fromkeys(mask.void, UNMARKED))
            .astype(np.int32)
            .reshape(image.shape)
            for mask, image in zip(masks, images, strict=True)
        ],
        {
            number: encoding.name_of(label) if label >= FIRST_COLOR else encoding.names.get(label)
            for label, number in numbers.items()
        },
        encoding.notes,
        encoding.background if encoding.background in marked and not is_declared else None,
    )
