"""Read the marks of `--examples`: anything that `evaluate` reads as truth, with void as unmarked."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.grid import Grid, check_same_grid
from acsfcm.evaluation.masks.class_list import class_list_for
from acsfcm.evaluation.masks.colors import FIRST_COLOR, NO_DATA, color_name
from acsfcm.evaluation.masks.encoding import Encoding
from acsfcm.evaluation.masks.sources import MaskSource, is_path
from acsfcm.evaluation.masks.stored import BACKGROUND, relabel
from acsfcm.evaluation.masks.survey import survey
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.pairing.listing import list_masks
from acsfcm.evaluation.pairing.pairs import pair_with
from acsfcm.evaluation.results import source_of
from acsfcm.image import Image
from acsfcm.text import some_of

UNMARKED = -1


@dataclass(frozen=True)
class Marks:
    labels: list[NDArray[np.int32]]
    """One for each image, and of its shape: class numbers, or `UNMARKED`."""
    names: dict[int, str | None]
    """For every class that is marked, in the order of their numbers."""
    notes: tuple[str, ...]
    """How the marks were read, in sentences."""
    filler: int | None
    """The class of whatever was left blank, unless the files or the user say what is unmarked."""


def find_marks(names: Sequence[str], path: Path) -> dict[int, MaskSource]:
    """The marks of those images that have some, by position in `names`, which are paths with `/`."""
    listing = list_masks(path, Options())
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


def _source(marks: Any, position: int, options: Options) -> MaskSource:
    if isinstance(marks, MaskSource):
        return marks
    if not is_path(marks):
        return source_of(marks, f"example {position + 1}", options)
    listing = list_masks(Path(marks), options)
    if not listing.is_single:
        raise AcsfcmError(f"{os.fsdecode(marks)} holds the marks of several images, where one is expected")
    return listing.sources[0]


def read_marks(marks: Sequence[Any], images: Sequence[Image], unmarked: int | str | None = None) -> Marks:
    """`marks` has one source, path, PIL image or array for each image."""
    is_stack = any(image.is_stack and (image.nifti or len(image.pages) in (3, 4)) for image in images)
    options = Options(ignore=unmarked, channel_axis="none" if is_stack else "auto", is_scoring=False)
    sources = [
        find_marks([image.path.name], Path(each))[0]
        if is_path(each) and image.path and Path(each).suffix.lower() == ".json"
        else _source(each, position, options)
        for position, (each, image) in enumerate(zip(marks, images, strict=True))
    ]
    encoding = survey(sources, Encoding(options), class_list_for([s.path for s in sources], options), True)
    background = next((number for number, name in encoding.names.items() if name == BACKGROUND), 0)
    pages, present, is_declared = [], set[int](), unmarked is not None
    for source, image in zip(sources, images, strict=True):
        grid = Grid.of(image)
        mask = encoding.read(source, grid)[0]
        labels = mask.labels if mask.grid.nifti else grid.in_page_order(mask.labels)
        check_same_grid(
            mask.grid._replace(shape=labels.shape), str(source), grid, str(image.path or "its image")
        )
        values = set(np.unique(labels).tolist())
        void = mask.void | {background} if source.needs_grid and unmarked is None else mask.void
        is_declared |= NO_DATA in values or source.needs_grid or not values.isdisjoint(void - encoding.void)
        present |= values - void
        pages.append((labels.reshape(image.shape), void))
    # Colours that no class list numbers take the next free numbers.
    plain = [label for label in present if 0 <= label < FIRST_COLOR]
    others = sorted(present.difference(plain))
    numbers = {label: label for label in plain}
    numbers |= {label: number for number, label in enumerate(others, start=max(plain, default=-1) + 1)}
    names = {
        number: encoding.names.get(label)
        for label, number in sorted(numbers.items(), key=lambda pair: pair[1])
    }
    notes = encoding.notes
    if others:
        notes += (
            f"Numbered as {some_of([f'{numbers[label]} {color_name(label)}' for label in others], 12)}.",
        )
    return Marks(
        [relabel(labels, numbers | dict.fromkeys(void, UNMARKED)).astype(np.int32) for labels, void in pages],
        names,
        notes,
        background if background in present and not is_declared else None,
    )
