"""Decide, once for a set, what the values in its masks mean."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from acsfcm.evaluation.masks.annotations import IGNORE
from acsfcm.evaluation.masks.census import Census, take_census
from acsfcm.evaluation.masks.colors import FIRST_COLOR, GREY_STEP, TRANSPARENT, color_name, voc_table
from acsfcm.evaluation.masks.labelmap import Labelmap
from acsfcm.evaluation.masks.noise import nearest_level
from acsfcm.evaluation.masks.reading import IGNORED_INSTANCE, Reading
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import BACKGROUND
from acsfcm.evaluation.masks.void import VOID, with_void

_VOC_VOID_COLOR = FIRST_COLOR | 0xE0E0C0
_WHITES = ({0, 1}, {0, 255}, {0, 65535})


def _some(texts: Sequence[str]) -> str:
    return ", ".join(texts[:8]) + (f" and {len(texts) - 8} more" if len(texts) > 8 else "")


def _levels(census: Census, known: Iterable[int]) -> list[int]:
    """One spelling for each real value of the noisy masks; clean masks and class lists know it best."""
    trusted = [label for label in known if 0 <= label <= VOID or FIRST_COLOR <= label <= TRANSPARENT]
    levels: list[int] = []
    for value, _ in census.recovered.most_common():
        level = nearest_level(value, trusted)
        level = level if level in trusted else nearest_level(value, [0, 255, *levels])
        levels += [level] * (level not in levels)
    return levels


def _palettes_by_color(census: Census, table: dict[int, int]) -> bool:
    """Indices are the labels, unless something shows that the colours are: optimisers renumber them."""
    colors = {color for _, color in census.palette}
    if not colors or census.palette_repeats:
        return False
    is_shuffled = len(colors) < len(census.palette) and len(dict(census.palette)) < len(census.palette)
    return census.colored or census.noisy > 0 or is_shuffled or colors <= table.keys()


def _color_classes(values: set[int], table: dict[int, int]) -> dict[int, int]:
    """The class of each colour, or nothing if the values are not colours."""
    if max(values, default=0) < FIRST_COLOR and not values <= table.keys():
        return {}
    classes = {value: table[value] for value in values & table.keys()}
    # A grey that the table lacks must not fall in with the class that has its level for a number.
    taken = set(table.values())
    return classes | {grey: FIRST_COLOR | grey * GREY_STEP for grey in (values - table.keys()) & taken}


def _color_table(given: dict[int, int], own_palette: dict[int, int], values: set[int]) -> dict[int, int]:
    table, voc = given or own_palette, voc_table()
    if max(values, default=0) >= FIRST_COLOR and values <= voc.keys() and table.items() <= voc.items():
        return voc
    return {_VOC_VOID_COLOR: VOID} | table if table and VOID not in table.values() else table


def _number_categories(census: Census, known: dict[int, str]) -> dict[int, str]:
    """Known names keep their numbers, then the file's own; the rest count up in alphabetical order."""
    names = dict(known)
    new = sorted(census.categories - set(names.values()), key=lambda name: (name not in census.numbers, name))
    wishes = {BACKGROUND: 0, IGNORE: VOID} | census.numbers
    for name in new:
        if name in wishes:
            names.setdefault(wishes[name], name)
    for name in new:
        if name not in names.values():
            taken = names.keys() | census.numbers.values()
            names[max(taken - {VOID}, default=0) + 1 if VOID - 1 not in taken else max(*taken, VOID) + 1] = (
                name
            )
    return names


def _decide(census: Census, labelmap: Labelmap, instances: bool, known: Iterable[int] = ()) -> Reading:
    levels = _levels(census, [*census.values, *labelmap.colors, *known]) if census.noisy else []
    by_color = _palettes_by_color(census, labelmap.colors)
    own_palette = {color: index for index, color in census.palette}
    values = census.values | set(levels) | {pair[by_color] for pair in census.palette}
    white = max(values) if values in _WHITES else 1
    values |= {0, white} if census.bilevel else set()

    colored = census.colored or (by_color and max(own_palette) >= FIRST_COLOR)
    is_one_palette = len(own_palette) == len(dict(census.palette)) == len(census.palette)
    table = _color_table(labelmap.colors, own_palette if is_one_palette else {}, values if colored else set())
    are_indices = bool(census.palette) and not by_color
    classes = (
        _color_classes(values, table) if not are_indices and (colored or max(values, default=0) < 256) else {}
    )
    if TRANSPARENT in values and 0 not in {classes.get(value, value) for value in values}:
        classes[TRANSPARENT] = 0
    found = {classes.get(value, value) for value in values}

    if instances:
        names = {IGNORED_INSTANCE: IGNORE, 0: BACKGROUND} if census.categories else {}
    else:
        names = _number_categories(census, labelmap.names)
    found |= {number for number, name in names.items() if name in census.categories}
    colors = table | {value: classes.get(value, value) for value in values if colored}
    denoise = census.noisy > 0
    return Reading(
        instances, denoise, tuple(levels), by_color, white, classes, names, colors, frozenset(found), colored
    )


def _describe(census: Census, reading: Reading) -> list[str]:
    kinds = ", ".join(f"{kind} ({count})" for kind, count in census.kinds.items())
    notes = [f"{kinds or 'Nothing could be read'}."]
    if reading.found and not reading.instances and census.most_layers == 1:
        notes.append(f"Labels: {_some([reading.name_of(label) for label in sorted(reading.found)])}.")
    if reading.by_color and any(reading.classes.get(color) != index for index, color in census.palette):
        notes.append("Palette masks were read by colour, not by index.")
    if not reading.by_color and len(dict(census.palette)) < len(census.palette):
        notes.append("The palettes differ; the masks were read by index.")
    if census.colored and reading.colors.keys() == voc_table().keys():
        notes.append("The colours are PASCAL VOC's, and were read as its class numbers.")
    if census.ours:
        notes.append("Written by acsfcm, so 0 is left out.")
    if reading.levels:
        notes.append(
            f"{census.noisy} had the false values of JPEG or smooth resizing; "
            f"the classes {_some([color_name(level) for level in sorted(reading.levels)])} were recovered."
        )
    return notes


def survey_truths(
    sources: Iterable[MaskSource],
    labelmap: Labelmap,
    ignore: Sequence[int | str] | None,
    instances: bool,
    as_stored: bool,
) -> Reading:
    census = take_census(sources, instances, as_stored)
    categories = census.categories - {BACKGROUND, IGNORE}
    if categories and categories.isdisjoint(labelmap.names.values()):  # the list of another project
        labelmap = Labelmap()
    reading = _decide(census, labelmap, instances)
    notes = _describe(census, reading)
    notes += [f"Up to {census.most_layers} people an image."] * (census.most_layers > 1)
    if labelmap.path:
        notes.append(f"Class list: {labelmap.path}.")
        if unlisted := sorted(reading.found - labelmap.names.keys() - {VOID}):
            notes.append(
                f"Not in it, and scored as classes too: {_some(list(map(reading.name_of, unlisted)))}."
            )
    is_voc = reading.colors.get(_VOC_VOID_COLOR) == VOID and (
        (VOID, _VOC_VOID_COLOR) in census.palette or _VOC_VOID_COLOR in reading.classes
    )
    return with_void(replace(reading, notes=tuple(notes)), ignore, is_voc)


def survey_predictions(sources: Iterable[MaskSource], truth: Reading, as_stored: bool) -> tuple[Reading, int]:
    """Read names and colours as the truth does. Also gives the most segmentations in one file."""
    census = take_census(sources, truth.instances, as_stored)
    reading = _decide(census, Labelmap(None, truth.names, truth.colors), truth.instances, truth.found)
    # Until they are matched, a mask's numbers are not the truth's classes, and must not get their names.
    unnamed = reading if census.categories else replace(reading, names={})
    reading = replace(reading, notes=tuple(_describe(census, unnamed)))
    true_classes = truth.found - truth.void
    if true_classes in _WHITES and reading.found in _WHITES and not census.categories:
        # Two-class masks agree on which class is which, whatever number they store for white.
        white = max(reading.found)
        classes = {white: white} | reading.classes
        classes |= {value: max(true_classes) for value, label in classes.items() if label == white}
        reading = replace(reading, classes=classes, found=true_classes)
    return reading, census.most_layers
