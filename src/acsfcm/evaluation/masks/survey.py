"""Decide the encoding of a set of masks: number its colours and names, and find what is void."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from acsfcm.errors import UsageError
from acsfcm.evaluation.annotations.class_list import ClassList
from acsfcm.evaluation.masks.census import File, take_census
from acsfcm.evaluation.masks.colors import NO_DATA, TRANSPARENT, distances, parse_color, voc_table
from acsfcm.evaluation.masks.conventions import VOID, stray_refusals, with_conventions
from acsfcm.evaluation.masks.encoding import Encoding
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import BACKGROUND, class_name
from acsfcm.evaluation.options import Options
from acsfcm.text import some_of

_VOID_NAMES = {"__ignore__", "ignore", "ignored", "void", "unlabeled", "unlabelled"}
_JPEG_DRIFT = 12  # levels; JPEG moves a flat area no further


def _numbered_names(files: list[File], listed: dict[int, str]) -> dict[int, str]:
    """Listed names keep their numbers, then the files' own; the rest count up in alphabetical order."""
    names = dict(listed)
    for name, number in dict(item for file in files for item in file.stored.numbers.items()).items():
        if name not in names.values():
            names.setdefault(number, name)
    used = {name for file in files for value, name in file.stored.names.items() if value in file.pixels}
    if BACKGROUND in used - set(names.values()):  # it takes 0, and categories that start there move up
        shift = 1 if 0 in names else 0
        names = {0: BACKGROUND} | {number + shift: name for number, name in names.items()}
    free = (number for number in count(max(names, default=0) + 1) if number != VOID)
    return names | dict(zip(free, sorted(used - set(names.values())), strict=False))


def _with_colors(encoding: Encoding, files: list[File], listed: dict[int, int]) -> Encoding:
    """A colour has the number that the class list gives it, or else most palettes, or else PASCAL VOC."""
    colors = {color: number for color, number in listed.items() if color != TRANSPARENT}
    painted = [file for file in files if file.stored.colored]
    indexed = [(file.stored.palette, file.pixels) for file in files if file.stored.palette is not None]
    pairs = Counter((int(palette[index]), index) for palette, indices in indexed for index in indices)
    if 2 * (len(painted) + len(indexed)) >= len(files):
        for (color, index), _ in pairs.most_common():
            if color not in colors and index not in colors.values():
                colors[color] = index
        like_voc = sum(file.pixels.keys() <= voc_table().keys() for file in painted)
        if 2 * like_voc > len(painted) and colors.items() <= voc_table().items():
            colors = dict(voc_table())
    is_background_last = len(encoding.names) == 2 and encoding.background == 1
    if is_background_last and not colors and {value for file in files for value in file.pixels} == {0, 255}:
        colors = {0: 1, 255: 0}  # black is the background all the same
    if not encoding.options.is_scoring:
        colors[TRANSPARENT] = NO_DATA
    elif not any({0, TRANSPARENT} <= file.pixels.keys() for file in files):
        colors.setdefault(TRANSPARENT, encoding.background)
    is_shuffled = len(pairs) > max(len({color for color, _ in pairs}), len({index for _, index in pairs}))
    spellings = {} if encoding.options.as_stored else _spellings(files, colors)
    return replace(encoding, colors=colors, by_color=is_shuffled, spellings=spellings)


def _spellings(files: list[File], colors: Iterable[int]) -> dict[int, int]:
    exact = {value for file in files if not file.stored.lossy for value in file.pixels}
    known, spellings = [0, 255, *colors, *sorted(exact)], {}
    for value in dict.fromkeys(value for file in files if file.stored.lossy for value in file.pixels):
        apart = distances([value], known)[0]
        spellings[value] = known[apart.argmin()] if apart.min() <= _JPEG_DRIFT else value
        known.append(spellings[value])
    return spellings


def _classes_named(text: str, encoding: Encoding) -> set[int]:
    if named := {number for number, name in encoding.names.items() if name == class_name(text)}:
        return named
    if (color := TRANSPARENT if text == "transparent" else parse_color(text)) is not None:
        return {encoding.colors.get(color, color)}
    numbers = set[int]()
    for part in text.split(","):
        if not (span := re.fullmatch(r"(-?\d{1,18})(?:-(\d{1,5}))?", part.strip())):
            known = some_of(encoding.names.values(), 12) or "the masks have no names"
            raise UsageError(f"{text!r} is not a number, a range, a colour, a class name ({known}) or none.")
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return numbers


def _void(encoding: Encoding, files: list[File]) -> frozenset[int]:
    ignored = encoding.options.ignored
    void = {NO_DATA}.union(*(_classes_named(text, encoding) for text in ignored if text != "none"))
    if ignored != ["none"]:
        void |= {number for number, name in encoding.names.items() if name.casefold() in _VOID_NAMES}
        found = {label for file in files for label in file.pixels}
        if min(found, default=0) == -1 and found != {-1, 1}:  # labelme's number for __ignore__
            void.add(-1)
    return frozenset(void)


def _described(encoding: Encoding, files: list[File], listed: ClassList) -> Iterator[str]:
    kinds = Counter(file.stored.kind for file in files)
    yield f"{', '.join(f'{kind} ({number})' for kind, number in kinds.items()) or 'Nothing could be read'}."
    void = encoding.found & encoding.void.union(*(encoding.declared_void(file.stored) for file in files))
    if (layers := max((1 + len(file.stored.others) for file in files), default=1)) > 1:
        yield f"Up to {layers} segmentations in a file."
    elif not encoding.options.instances and (labels := sorted(encoding.found - void)):
        shown = [f"{n} {encoding.names[n]}" if n in encoding.names else encoding.name_of(n) for n in labels]
        yield f"Labels: {some_of(shown, 12)}."
    if void:
        yield f"Void: {some_of(list(map(encoding.name_of, sorted(void))), 12)}."
    if listed.path:
        yield f"Class list: {listed.path.name}."
    if encoding.has_samples:
        yield "The polygons are samples: what lies between them is left out."
    if encoding.by_color:
        yield "The palettes are ordered differently, and were read by colour."
    for note in dict.fromkeys(note for file in files for note in file.stored.notes):
        yield f"{some_of([Path(file.name).name for file in files if note in file.stored.notes], 2)}: {note}."


def _are_samples(sources: Sequence[MaskSource], files: list[File], options: Options) -> bool:
    """Polygons of a single class can only be scored against what lies between them."""
    if options.instances or not any(source.needs_grid for source in sources):
        return False
    if not options.is_scoring:
        return options.ignore is None
    drawn = {name for file in files for value, name in file.stored.names.items() if value}
    return len(drawn) > 1 and options.ignored != ["none"]


def survey(sources: Sequence[MaskSource], start: Encoding, listed: ClassList, is_truth: bool) -> Encoding:
    options, census = start.options, take_census(sources, start)
    if is_truth and _are_samples(sources, census, options):
        start = replace(start, has_samples=True)
        census = take_census(sources, start)
    named = {name for file in census for name in file.stored.names.values()} - {BACKGROUND}
    if named and named.isdisjoint(listed.names.values()):  # the list of another project
        listed = ClassList(colors=listed.colors)
    encoding = _with_colors(
        replace(start, names=_numbered_names(census, listed.names)), census, listed.colors
    )
    files = [file.in_classes(encoding) for file in census]
    if is_truth:
        encoding = replace(encoding, void=_void(encoding, files))
    encoding = with_conventions(encoding, files, is_truth)
    if is_truth and options.is_scoring and not (options.instances or options.as_stored):
        encoding = replace(encoding, refused=encoding.refused | stray_refusals(encoding, files))
    files = [file.in_classes(encoding) for file in census if file.name not in encoding.refused]
    encoding = replace(encoding, found=frozenset(label for file in files for label in file.pixels))
    return replace(encoding, notes=tuple(_described(encoding, files, listed)))
